package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

// Decide takes the pool's runs in order, and gives each a launch or a reason to
// wait. It does not change the snapshot.
func Decide(s Snapshot) Decision {
	c := &cycle{Snapshot: s, out: Decision{Waits: map[run.QueueID]run.Wait{}, Memory: s.Memory}}
	c.Instances, c.Held = slices.Clone(s.Instances), maps.Clone(s.Held)
	c.sortIntoShares()
	scales := slices.ContainsFunc(s.Queues, func(q *Queue) bool { return q.Capacity == Scaling })
	if (scales || len(c.shares) > 1) && !c.knowsActive() {
		return c.out
	}
	c.countUsage()
	c.countDemand()
	c.resuming = c.shareNamed(s.Memory.Hold.share())

	for q := c.next(); q != nil; q = c.next() {
		c.consider(q)
	}

	c.doubtTheInstances()
	c.rememberHold()
	c.rememberUsage()
	c.rememberDemand()
	c.out.WakeFor = smallest(c.out.WakeFor)
	return c.out
}

// cycle is a decision under way. Its Instances and Held lose what it gives out.
type cycle struct {
	Snapshot
	out    Decision
	shares []*share
	// total is what the instances have in all.
	total run.Size
	hold  *holding
	// resuming is the share of the last decision's hold, until its first run is reached.
	resuming *share
	demand   demand
	// outOfRoom are the queues for which the instances showed no room.
	outOfRoom []*cursor
}

// consider launches one task of a queue's next run, or drops the queue from the
// cycle with the reason why it waits.
func (c *cycle) consider(q *cursor) {
	// The cheap tests come first, so that a full pool needs no reading.
	if c.Pauses.Stops(run.Scope{Cluster: q.Cluster, Share: q.Share}) {
		c.wait(q, run.WaitForResume)
		return
	}
	// No room would help a run that is over a cap by itself, so that reason outranks a shortage.
	if q.RunSize != nil {
		if why, tooLarge := c.Shares.TooLarge(q.Share, *q.RunSize); tooLarge {
			c.wait(q, why)
			return
		}
	}
	if q.backsOff(c.Now) && (c.Freed == 0 || q.Miss.Reason != run.NoCapacity) {
		c.waitOutMiss(q)
		return
	}
	room := c.roomFor(q)
	viable := q.Capacity == Unseen || len(room.large) > 0
	mayHold := viable && c.hold == nil && c.ReserveAfter > 0
	// A limit that still binds stays the reason when the pool fills up, since room would not help.
	if (q.Capacity != Fixed || len(room.fits) > 0 || mayHold || q.WasAtLimit) && !c.admitted(q) {
		return
	}
	if viable && !c.resume(q) {
		return
	}

	switch launch := (Launch{Queue: q.Queue, Instances: room.fits, Restricted: room.restricted}); {
	case q.Capacity == Unseen, len(room.fits) > 0:
		c.launch(q, launch)
	case room.onlyHeld && c.seeksBackfill(q):
	default:
		if mayHold {
			c.holdFor(q, room.large)
		}
		if launch.Demand = q.Capacity == Scaling && c.addsToDemand(q, room); launch.Demand {
			c.launch(q, launch)
		} else {
			c.waitForRoom(q, room)
		}
	}
}

// semaphores returns all that a queue's runs must acquire, their share's caps included.
func (c *cycle) semaphores(q *cursor) []run.Semaphore {
	if settings := c.Shares.Of(q.Share); settings.Capped() && q.RunSize != nil {
		return append(slices.Clip(q.Semaphores), settings.Semaphore(q.Share, *q.RunSize))
	}
	return q.Semaphores
}

// admitted reports whether every semaphore has a place for the queue's next run.
func (c *cycle) admitted(q *cursor) bool {
	for _, semaphore := range c.semaphores(q) {
		held, known := c.Held[semaphore.ID()]
		switch {
		case !known && len(c.out.Needs.Semaphores) < c.MaxLaunches:
			c.out.Needs.Semaphores = addSemaphore(c.out.Needs.Semaphores, semaphore)
			fallthrough
		case !known:
			q.share.drop(q)
			return false
		case !semaphore.Admits(held):
			c.out.WakeOnRelease = addSemaphore(c.out.WakeOnRelease, semaphore)
			c.wait(q, semaphore.Wait())
			return false
		}
	}
	return true
}

func addSemaphore(list []run.Semaphore, s run.Semaphore) []run.Semaphore {
	if slices.ContainsFunc(list, func(other run.Semaphore) bool { return other.ID() == s.ID() }) {
		return list
	}
	return append(list, s)
}

// launch gives the queue's next run one task, and takes what that uses.
func (c *cycle) launch(q *cursor, launch Launch) {
	if len(c.out.Launches) == c.MaxLaunches {
		c.out.More = true
		c.out.WakeFor = append(c.out.WakeFor, q.Size)
		c.wait(q, run.WaitForRateLimit)
		return
	}
	entry, known := q.entry()
	if q.backsOff(c.Now) {
		c.Freed--
	} else if launch.Probe = q.probing(c.Now); launch.Probe {
		q.probes++
	}
	launch.Run = entry
	c.out.Launches = append(c.out.Launches, launch)

	size := q.Size
	if len(launch.Instances) > 0 {
		size = q.SizeOn(launch.Instances[0].Registered)
		c.take(launch.Instances[0].ID, size)
	}
	for _, semaphore := range c.semaphores(q) {
		c.Held[semaphore.ID()] = c.Held[semaphore.ID()].Plus(semaphore)
	}
	q.share.use = q.share.use.Plus(size, 1)
	if c.hold != nil && c.hold.Run == entry && !launch.Demand {
		c.hold = nil
	}
	if !known {
		// The room stays taken, so that only the queues likely to get some are read.
		c.read(q)
		q.share.drop(q)
		return
	}
	q.advance()
}

func (c *cycle) read(q *cursor) {
	if !slices.Contains(c.out.Needs.MoreRuns, q.Queue) {
		c.out.Needs.MoreRuns = append(c.out.Needs.MoreRuns, q.Queue)
	}
}

func (c *cycle) knowsActive() bool {
	c.out.Needs.Active = c.Active == nil
	return c.Active != nil
}

func (c *cycle) wait(q *cursor, why run.Wait) {
	c.out.Waits[q.ID] = why
	q.share.drop(q)
}

func (c *cycle) waitOutMiss(q *cursor) {
	c.out.WakeOnStop = c.out.WakeOnStop || q.Miss.Reason == run.NoCapacity
	c.lookAt(q.Miss.RetryAt)
	c.wait(q, q.Miss.Wait)
}

func (c *cycle) lookAt(at run.Instant) {
	if at > c.Now && (c.out.NextLook == 0 || at < c.out.NextLook) {
		c.out.NextLook = at
	}
}

// waitForRoom tells a run that must wait from one that can never fit.
func (c *cycle) waitForRoom(q *cursor, room room) {
	c.out.WakeFor = append(c.out.WakeFor, q.Size)
	why := run.Wait{Reason: run.NoCapacity}
	switch {
	case room.onlyHeld:
		c.turnAway(q)
		return
	case room.refused:
		c.lookAt(q.Miss.RetryAt)
		c.wait(q, q.Miss.Wait)
		return
	case room.instances == 0:
		why.Cause, why.Message = run.CauseNoInstances, "The cluster has no instances that can take it"
	case len(room.large) == 0:
		why.Cause, why.Message = run.CauseTooLarge, fmt.Sprintf("No instance is large enough for %s, even when empty; ask for less, or add a larger one", q.GPUKind.Spell(q.Size))
	default:
		why.Cause, why.Message = run.CauseFull, fmt.Sprintf("No instance has %s free", q.GPUKind.Spell(q.Size))
	}
	if q.BypassesScaling {
		why.Message += "; " + run.LaunchTypeAdvice
	}
	if q.Capacity == Fixed {
		c.outOfRoom = append(c.outOfRoom, q)
	}
	c.wait(q, why)
}

// doubtEvery is rare enough to cost next to nothing, and bounds the harm of
// misreading what a task takes or an instance has.
const doubtEvery = 15 * time.Minute

// doubtTheInstances now and then has ECS judge one run for which the instances
// show no room. The queues take turns.
func (c *cycle) doubtTheInstances() {
	memory := &c.out.Memory
	switch {
	case len(c.outOfRoom) == 0:
		memory.DoubtedAt = 0
		return
	case memory.DoubtedAt == 0:
		memory.DoubtedAt = c.Now
	}
	if c.Now.Since(memory.DoubtedAt) < doubtEvery || len(c.out.Launches) > 0 || c.hold != nil && c.hold.inForce {
		return
	}
	slices.SortFunc(c.outOfRoom, func(a, b *cursor) int { return cmp.Compare(a.ID, b.ID) })
	q := c.outOfRoom[max(slices.IndexFunc(c.outOfRoom, func(q *cursor) bool { return q.ID > memory.Doubted }), 0)]
	memory.Doubted, memory.DoubtedAt = q.ID, c.Now
	if !c.admitted(q) {
		return
	}
	if entry, known := q.entry(); known {
		c.out.Launches = append(c.out.Launches, Launch{Queue: q.Queue, Run: entry})
	} else {
		c.read(q)
	}
}
