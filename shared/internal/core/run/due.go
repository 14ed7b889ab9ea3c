package run

import (
	"slices"
	"time"
)

const (
	// A task is asked about after firstRecheck, which lets a short one end
	// unasked, then less and less often. ECS forgets it an hour after it stops.
	firstRecheck = 2 * time.Minute
	// LastRecheck is also how soon every run with a task is due.
	LastRecheck = 20 * time.Minute
	// queueRecheck is only a net under a run whose queue has been forgotten.
	queueRecheck = 6 * time.Hour
	// SweepHorizon is how soon every run is due that the sweep must count or hold to a lease.
	SweepHorizon = queueRecheck + time.Hour
	// wakeHorizon is how close a deadline must be to deserve a message of its
	// own. Against a longer span, the sweep's minute hardly matters.
	wakeHorizon = 10 * time.Minute
)

// NextDeadline returns the next moment at which a deadline or a pause of the run ends.
func (r *Run) NextDeadline(p *Plan) Instant {
	d := r.deadlines(p)
	deadline := earliest(d.wait, d.fallback, d.start, d.belowMin, d.run)
	for _, slot := range r.Slots {
		if slot.Phase == SlotLaunching || r.Ending == nil && !r.Status.Final() {
			deadline = earliest(deadline, slot.Backoff.NotBefore)
		}
	}
	return deadline
}

// schedule sets when the sweep next looks at the run. Moving that time costs
// two index writes, so only a check moves it later.
func (m *machine) schedule() {
	due := earliest(m.NextDeadline(m.plan), m.recheckAt())
	if due == 0 || m.checked {
		m.DueAt = due
	} else {
		m.DueAt = earliest(m.DueAt, due)
	}
}

func (m *machine) recheckAt() Instant {
	missing := slices.ContainsFunc(m.Slots, func(s Slot) bool { return s.missing() })
	switch {
	case m.Kind() == KindNone:
		return 0
	case m.Status.Final() && !m.NeedsCleanup():
		return 0
	case m.Status.Final() && !m.checked && !m.NeedsClusterDeleted():
		return m.now.Add(firstRecheck) // it is about to be published
	case m.Blocked() && m.lease(m.plan).Key != "":
		return earliest(m.RecheckAt, m.now.Add(queueRecheck))
	case m.Blocked():
		return earliest(m.RecheckAt, m.now.Add(dependencyRecheck))
	case m.Status.Final(), m.Ending != nil, m.Kind() == KindArray, missing, len(m.ToStop()) > 0, m.checked && m.Unsettled():
		return m.now.Add(time.Second) // every sweep
	case slices.ContainsFunc(m.Slots, func(s Slot) bool { return s.outlivesMain() }):
		return m.now.Add(time.Second) // its task is about to stop
	case m.checked && m.Status == Running && !m.missedNews && m.now.Since(m.lastIntent()) >= firstRecheck:
		return m.now.Add(LastRecheck) // its events have been arriving
	case m.anyLive():
		return m.now.Add(min(max(m.now.Since(m.lastIntent()), firstRecheck), LastRecheck))
	}
	return m.now.Add(queueRecheck)
}

func (r *Run) lastIntent() Instant {
	var last Instant
	for _, slot := range r.Slots {
		last = max(last, slot.Intent.At)
	}
	return last
}

// wakeAt returns when the submitter should look at the run, if that is news.
func (m *machine) wakeAt(before *Run) Instant {
	if m.StopAt != before.StopAt && m.StopAt != 0 && m.StopAt.Since(m.now) <= wakeHorizon {
		return m.StopAt
	}
	deadline := m.NextDeadline(m.plan)
	isNews := deadline != before.NextDeadline(m.plan) || before.DueAt == 0 || m.checked && deadline > m.now
	if deadline != 0 && isNews && deadline.Since(m.now) <= wakeHorizon {
		return max(deadline, m.now)
	}
	return 0
}
