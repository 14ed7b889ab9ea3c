package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

// usageHalfLife is how soon a share's past use counts half.
const usageHalfLife = time.Hour

// Usage is a share's use of the pool, as a fraction of its scarcest resource.
type Usage struct {
	// Average is over the recent past, and Last as of the last decision.
	Average float64 `json:"average,omitempty"`
	Last    float64 `json:"last,omitempty"`
}

// share is the part of a cycle that belongs to one share.
type share struct {
	name    string
	use     run.Size
	average float64
	// queues are those still in the cycle, in the order of their next runs.
	queues []*cursor
}

// cursor is how far a cycle has got in one queue.
type cursor struct {
	*Queue
	share *share
	// position is that of the next run, of which so many tasks have been launched.
	position, tasks int
	probes          int
}

// entry returns the queue's next run. If that has not been read, it returns the
// earliest that it could be.
func (q *cursor) entry() (entry run.QueueEntry, known bool) {
	switch {
	case q.position < len(q.Runs):
		return q.Runs[q.position], true
	case len(q.Runs) > 0:
		return q.Runs[len(q.Runs)-1], false
	}
	return q.Head, false
}

func byNextRun(a, b *cursor) int {
	first, _ := a.entry()
	second, _ := b.entry()
	return cmp.Or(first.Compare(second), cmp.Compare(a.ID, b.ID))
}

// advance counts one task of the next run as launched.
func (q *cursor) advance() {
	if q.tasks++; q.tasks >= q.Runs[q.position].Tasks {
		q.skip()
	}
}

// skip moves on to the queue's next run.
func (q *cursor) skip() {
	q.share.drop(q)
	q.position, q.tasks = q.position+1, 0
	q.share.add(q)
}

func (s *share) add(q *cursor) {
	if q.position < len(q.Runs) || !q.Complete {
		at, _ := slices.BinarySearchFunc(s.queues, q, byNextRun)
		s.queues = slices.Insert(s.queues, at, q)
	}
}

// drop takes a queue out of the cycle. Only a share's first is ever in question.
func (s *share) drop(q *cursor) {
	if len(s.queues) > 0 && s.queues[0] == q {
		s.queues = s.queues[1:]
	}
}

func (c *cycle) shareNamed(name string) *share {
	if at := slices.IndexFunc(c.shares, func(s *share) bool { return s.name == name }); at >= 0 {
		return c.shares[at]
	}
	return nil
}

func (c *cycle) sortIntoShares() {
	for _, queue := range c.Queues {
		s := c.shareNamed(queue.Share)
		if s == nil {
			s = &share{name: queue.Share}
			c.shares = append(c.shares, s)
		}
		s.add(&cursor{Queue: queue, share: s})
	}
}

// next returns the queue whose run goes next: of the share that has used least
// for its weight, by priority, and then by age.
func (c *cycle) next() *cursor {
	if c.resuming != nil && len(c.resuming.queues) > 0 {
		return c.resuming.queues[0]
	}
	c.resuming = nil
	var first *cursor
	for _, s := range c.shares {
		if len(s.queues) > 0 && (first == nil || cmp.Or(cmp.Compare(c.score(s), c.score(first.share)), byNextRun(s.queues[0], first)) < 0) {
			first = s.queues[0]
		}
	}
	return first
}

// score adds present use to past use. The first divides the room at once, and
// the second makes up for runs that are few and long.
func (c *cycle) score(s *share) float64 {
	return (c.fraction(s.use) + s.average) / float64(c.Shares.Of(s.name).Weight)
}

// fraction returns how much of the pool's scarcest resource a size is. A pool
// with no instances to go by is taken to have 4 GiB to a vCPU.
func (c *cycle) fraction(size run.Size) float64 {
	part := func(amount, total, otherwise int) float64 { return float64(amount) / float64(cmp.Or(total, otherwise)) }
	return max(part(size.CPU, c.total.CPU, 1024), part(size.Memory, c.total.Memory, 4096), part(size.GPU, c.total.GPU, 1))
}

// countUsage brings each share's past use up to now, and counts its present use.
func (c *cycle) countUsage() {
	for _, instance := range c.Instances {
		c.total = c.total.Plus(instance.Registered, 1)
	}
	kept := math.Exp2(-float64(c.Now.Since(c.Memory.UsageAt)) / float64(usageHalfLife))
	c.out.Memory.Usage, c.out.Memory.UsageAt = nil, 0
	for name, past := range c.Memory.Usage {
		average := past.Average*kept + past.Last*(1-kept)
		if s := c.shareNamed(name); s != nil {
			s.average = average
		}
		c.setUsage(name, Usage{Average: average})
	}
	if len(c.shares) < 2 {
		return
	}
	for _, active := range *c.Active {
		if s := c.shareNamed(active.Share); s != nil {
			s.use = s.use.Plus(active.Size, 1)
		}
	}
}

func (c *cycle) rememberUsage() {
	if len(c.shares) > 1 { // use that nobody else wanted is not held against a share
		for _, s := range c.shares {
			c.setUsage(s.name, Usage{Average: s.average, Last: c.fraction(s.use)})
		}
	}
}

func (c *cycle) setUsage(name string, usage Usage) {
	const negligible = 1e-4
	if usage.Last == 0 && usage.Average < negligible {
		return // so that shares that have gone are forgotten
	}
	if c.out.Memory.Usage == nil {
		c.out.Memory.Usage, c.out.Memory.UsageAt = map[string]Usage{}, c.Now
	}
	c.out.Memory.Usage[name] = usage
}
