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
	// mostRefusals bounds the instances that a miss names, since each pass reads it.
	mostRefusals = 200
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
		next.Count = m.Count + 1
		next.MaxTasks = m.MaxTasks
	}
	if why.Reason != run.NoCapacity {
		next.MaxTasks = nil
	}
	next.RetryAt = now.Add(run.Backoff(next.Count, max(longestBackoff, time.Duration(missingQueues)*2*time.Second)))
	return next
}

// Confine limits a miss to those of the instances tried that, described again,
// still have room for the task. The others were simply full. With no instances
// named, ECS was free to try all.
func (m *Miss) Confine(task run.Need, tried []string, fresh []Instance) {
	limits := map[string]int{}
	maps.Copy(limits, m.MaxTasks)
	maps.DeleteFunc(limits, func(id string, _ int) bool {
		return !slices.ContainsFunc(fresh, func(i Instance) bool { return i.ID == id })
	})
	for _, instance := range fresh {
		if instance.Free.Covers(task.SizeOn(instance.Registered)) && (tried == nil || slices.Contains(tried, instance.ID)) {
			limits[instance.ID] = instance.Tasks
		}
	}
	m.MaxTasks = limits
	if len(limits) > mostRefusals { // it is then about the whole queue
		m.MaxTasks = nil
	}
}

// Probed returns what is left of a miss after its probes have all made tasks, or nil.
func (m *Miss) Probed(now run.Instant) *Miss {
	if m.Probes >= provenAfter {
		return nil
	}
	next := *m
	next.Probes *= 4
	if m.Late {
		next.RetryAt = now.Add(lateBackoff)
	}
	return &next
}

// Matters reports whether a miss, which may be nil, still holds its queue back.
func (m *Miss) Matters() bool { return m != nil && (m.MaxTasks == nil || len(m.MaxTasks) > 0) }

// refusalBy returns with how many tasks a host has refused a run's queue, if it has.
func (w *waiter) refusalBy(h *host) (tasks int, hasRefused bool) {
	if w.queue.Miss == nil {
		return 0, false
	}
	tasks, hasRefused = w.queue.Miss.MaxTasks[h.ID]
	// Under managed scaling the window's task stands in for probes, and ECS may have placed it there.
	isDisproved := w.window != nil && h.Tasks > tasks
	return tasks, hasRefused && !isDisproved
}

func (w *waiter) isRefusedBy(h *host) bool {
	_, hasRefused := w.refusalBy(h)
	return hasRefused
}

// mayProbe reports whether a queue's next launch may try its luck against its miss.
func (p *plan) mayProbe(w *waiter) bool {
	miss := w.queue.Miss
	if miss == nil || w.window != nil && miss.MaxTasks != nil { // such a probe would not fail, but wait
		return false
	}
	return miss.RetryAt <= p.Now && *w.probes < miss.Probes
}

// missHolds reports whether a miss is about the whole queue, and not just some instances.
func (p *plan) missHolds(w *waiter) bool {
	miss := w.queue.Miss
	return miss != nil && (miss.MaxTasks == nil || w.need == nil) && !p.mayProbe(w)
}

// backsOff reports whether a miss keeps a run from launching. Each task that has
// stopped lets one try against a shortage.
func (p *plan) backsOff(w *waiter) bool {
	return p.missHolds(w) && (p.freed == 0 || w.queue.Miss.Reason != run.NoCapacity)
}

// spendProbe counts a launch against its queue's miss, and reports whether it is a probe.
func (p *plan) spendProbe(w *waiter) bool {
	if p.missHolds(w) {
		p.freed--
		return false
	}
	isProbe := p.mayProbe(w)
	if isProbe {
		*w.probes++
	}
	return isProbe
}

func (p *plan) waitOutMiss(w *waiter) {
	miss := w.queue.Miss
	if miss.Reason == run.NoCapacity {
		p.out.WakeOnStop = true
	}
	p.lookAt(miss.RetryAt)
	p.wait(w, miss.Wait)
}
