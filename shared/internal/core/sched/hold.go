package sched

import (
	"cmp"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

const (
	// drainPatience is how long a hold stays on one instance at first. It may have
	// a service's task, which never ends. The time doubles with each move, so that
	// long runs are waited out in the end.
	drainPatience = 2 * time.Hour
	// backfillDepth is how far into a queue a run short enough is looked for.
	backfillDepth = 64
)

// Hold is an instance that is kept free of new runs until one large run fits.
type Hold struct {
	Run   run.QueueEntry `json:"run"`
	Share string         `json:"share"`
	// Instance has been held Since then, and has so much Idle.
	Instance string      `json:"instance"`
	Since    run.Instant `json:"since"`
	Idle     run.Size    `json:"idle,omitzero"`
	// Tried are the instances that did not drain in time.
	Tried []string `json:"tried,omitempty"`
}

func (h *Hold) share() string {
	if h == nil {
		return ""
	}
	return h.Share
}

// holding is the hold of a cycle. The first run that lacks only room gets one,
// but it is in force, and outlives the cycle, only once it has turned a run away or
// is sure to. Until then it has cost nothing, and whoever is first next time gets it.
type holding struct {
	Hold
	queue    *cursor
	instance *Instance
	known    bool
	inForce  bool
}

// resume lets the run of the last decision's hold go before other shares, or
// their use of the drained instance would undo the wait. It reports whether the
// queue keeps its turn: not if its run has overtaken that run, which ends the hold.
func (c *cycle) resume(q *cursor) bool {
	if c.resuming == nil {
		return true
	}
	c.resuming = nil
	entry, known := q.entry()
	if !known {
		c.read(q)
	}
	return entry == c.Memory.Hold.Run
}

// holdFor picks the instance that is closest to having room for the queue's next run.
func (c *cycle) holdFor(q *cursor, large []*Instance) {
	entry, known := q.entry()
	if !known && len(q.Runs) > 0 { // the entry is of a run that has just been launched
		c.read(q)
	}
	hold := &holding{Hold: Hold{Run: entry, Share: q.Share, Since: c.Now}, queue: q, known: known}
	if last := c.Memory.Hold; last != nil && last.Run == entry {
		hold.inForce, hold.Tried = true, last.Tried
		at := slices.IndexFunc(large, func(i *Instance) bool { return i.ID == last.Instance })
		if at >= 0 && c.Now.Since(last.Since) < drainPatience<<len(last.Tried) {
			large, hold.Since = large[at:at+1], last.Since
		} else if at >= 0 {
			hold.Tried = append(slices.Clip(last.Tried), last.Instance)
		}
	}
	// The one tried longest ago comes after those never tried.
	lastTry := func(i *Instance) int {
		for at, id := range slices.Backward(hold.Tried) {
			if id == i.ID {
				return at
			}
		}
		return -1
	}
	hold.instance = slices.MinFunc(large, func(a, b *Instance) int {
		return cmp.Or(cmp.Compare(lastTry(a), lastTry(b)), cmp.Compare(a.shortfall(q.SizeOn(a.Registered)), b.shortfall(q.SizeOn(b.Registered))))
	})
	hold.Instance, hold.Idle = hold.instance.ID, hold.instance.Free
	c.hold = hold

	// Chosen anew each time, the hold would fall on whichever instance had just
	// freed the most, and so keep the most room idle.
	if c.overdue() && slices.ContainsFunc(c.Queues, func(other *Queue) bool { return !other.Size.Covers(q.Size) }) {
		c.enforceHold()
	}
}

func (c *cycle) enforceHold() {
	if c.hold.inForce = true; !c.hold.known {
		c.read(c.hold.queue)
	}
}

// keepsOff reports whether the hold keeps a queue's next run off an instance.
func (c *cycle) keepsOff(q *cursor, instance *Instance) bool {
	if c.hold == nil || c.hold.instance != instance {
		return false
	}
	entry, known := q.entry()
	if known && entry.Timeout > 0 && c.Active != nil && c.Now.Add(entry.Timeout) <= c.readyAt() {
		return false
	}
	// What has not been read may have a lower priority than it could at best.
	if !known && !c.overdue() {
		c.read(q)
	}
	return c.overdue() || c.hold.Run.Priority > entry.Priority
}

func (c *cycle) overdue() bool { return c.Now.Since(c.hold.Run.WaitingSince) >= c.ReserveAfter }

// readyAt returns when the timeouts of its runs will have made enough room on
// the held instance, or zero if they never will.
func (c *cycle) readyAt() run.Instant {
	ending := slices.DeleteFunc(slices.Clone(*c.Active), func(a Active) bool { return a.Instance != c.hold.instance.ID || a.EndsBy == 0 })
	slices.SortFunc(ending, func(a, b Active) int { return cmp.Compare(a.EndsBy, b.EndsBy) })
	free := c.hold.Idle // before this cycle's backfill, which is gone again by then
	for _, active := range ending {
		if free = free.Plus(active.Size, 1); free.Covers(c.hold.queue.SizeOn(c.hold.instance.Registered)) {
			return active.EndsBy
		}
	}
	return 0
}

// seeksBackfill goes past a run that only the hold keeps waiting, if a later one
// of its queue may end soon enough to use the held instance.
func (c *cycle) seeksBackfill(q *cursor) bool {
	if !q.HasTimeouts || q.position >= backfillDepth || !c.knowsActive() || c.readyAt() <= c.Now {
		return false
	}
	_, known := q.entry()
	if c.turnAway(q); known {
		q.skip()
	} else {
		c.read(q)
	}
	return true
}

// turnAway has a queue wait because of the hold, which puts that in force.
func (c *cycle) turnAway(q *cursor) {
	c.enforceHold()
	c.out.WakeFor = append(c.out.WakeFor, q.Size)
	c.wait(q, run.Wait{Reason: run.NoCapacity, Cause: run.CauseReserved, Message: "The room that is free is held for a larger run ahead of it"})
}

func (c *cycle) rememberHold() {
	if c.out.Memory.Hold = nil; c.hold != nil && c.hold.inForce {
		c.out.Memory.Hold = &c.hold.Hold
	}
}
