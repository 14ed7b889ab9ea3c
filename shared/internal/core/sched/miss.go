package sched

import (
	"maps"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

const (
	// longestBackoff is short of a minute, so that every sweep finds it over.
	longestBackoff = 45 * time.Second
	// lateBackoff is how long a task gets to show that it is doomed.
	lateBackoff = 30 * time.Second
	// provenAfter is the round of probes after which a miss is forgotten.
	provenAfter = 16
)

// Miss is what ECS last refused a queue, which no snapshot would have shown:
// a quota, a constraint, a port, a network interface or a throttle. It is stored.
type Miss struct {
	run.Wait
	// Count is of the misses in a row, and sets the pause until RetryAt. Then the
	// queue may launch Probes tasks, and more each time that all of them start.
	Count   int         `json:"count"`
	RetryAt run.Instant `json:"retryAt"`
	Probes  int         `json:"probes"`
	// Late is set if RunTask made a task, which then stopped for the shortage.
	Late bool `json:"late,omitempty"`
	// MaxTasks, if not nil, confines the miss to some instances. Each had room and
	// still refused the queue, with so many tasks on it; with fewer it may not.
	MaxTasks map[string]int `json:"maxTasks,omitzero"`
}

// LateMiss returns the miss of a queue whose task stopped for a shortage.
func LateMiss(why run.Wait, now run.Instant) *Miss {
	return &Miss{Wait: why, Count: 1, RetryAt: now.Add(lateBackoff), Probes: 1, Late: true}
}

// Again returns the miss that follows m, which may be nil. With many queues
// missing, each waits longer, so that their probes stay few.
func (m *Miss) Again(why run.Wait, missingQueues int, now run.Instant) *Miss {
	next := &Miss{Wait: why, Count: 1, Probes: 1}
	if m != nil {
		next.Count, next.MaxTasks = m.Count+1, m.MaxTasks
	}
	if why.Reason != run.NoCapacity {
		next.MaxTasks = nil
	}
	next.RetryAt = now.Add(run.Backoff(next.Count, max(longestBackoff, time.Duration(missingQueues)*2*time.Second)))
	return next
}

// Confine limits a miss to those of the instances tried that, described again,
// still have room for a task of the queue. The others were simply full. With no instances
// named, ECS was free to try all.
func (m *Miss) Confine(queue *run.Queue, tried []string, fresh []Instance) {
	limits := map[string]int{}
	maps.Copy(limits, m.MaxTasks)
	maps.DeleteFunc(limits, func(id string, _ int) bool {
		return !slices.ContainsFunc(fresh, func(i Instance) bool { return i.ID == id })
	})
	for _, instance := range fresh {
		if instance.Free.Covers(queue.SizeOn(instance.Registered)) && (tried == nil || slices.Contains(tried, instance.ID)) {
			limits[instance.ID] = instance.Tasks
		}
	}
	m.MaxTasks = limits
}

// Probed returns what is left of a miss after its probes have all made tasks, or nil.
func (m *Miss) Probed(now run.Instant) *Miss {
	if m.Probes >= provenAfter {
		return nil
	}
	next := *m
	if next.Probes *= 4; m.Late {
		next.RetryAt = now.Add(lateBackoff)
	}
	return &next
}

// Matters reports whether a miss, which may be nil, still holds its queue back.
func (m *Miss) Matters() bool { return m != nil && (m.MaxTasks == nil || len(m.MaxTasks) > 0) }

func (m *Miss) maxTasks(instance string) (limit int, hasRefused bool) {
	if m == nil {
		return 0, false
	}
	limit, hasRefused = m.MaxTasks[instance]
	return limit, hasRefused
}

// probing reports whether the queue's next launch may try its luck against its miss.
func (q *cursor) probing(now run.Instant) bool {
	return q.Miss != nil && q.Miss.RetryAt <= now && q.probes < q.Miss.Probes
}

// backsOff reports whether a miss keeps the whole queue from launching.
func (q *cursor) backsOff(now run.Instant) bool {
	return q.Miss != nil && (q.Miss.MaxTasks == nil || q.Capacity == Unseen) && !q.probing(now)
}
