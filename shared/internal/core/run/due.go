package run

import (
	"slices"
	"time"
)

const (
	// A task is asked about after firstRecheck, which lets a short one end
	// unasked, then less and less often. ECS forgets it an hour after it stops.
	firstRecheck = 2 * time.Minute
	lastRecheck  = 20 * time.Minute
	// queueRecheck is only a net under a run whose line has gone missing.
	queueRecheck = 6 * time.Hour
	// wakeHorizon is how close an alarm must be to deserve a message of its
	// own. Against a longer span, the sweep's minute hardly matters.
	wakeHorizon = 10 * time.Minute
)

// NextDeadline returns the next moment at which a deadline or a pause of the run ends.
func (r *Run) NextDeadline(p *Plan) Instant {
	d := r.deadlines(p)
	alarm := earliest(d.wait, d.fallback, d.start, d.belowMin, d.run)
	for _, slot := range r.Slots {
		if slot.Phase == SlotLaunching || r.Ending == nil && !r.Status.Final() {
			alarm = earliest(alarm, slot.Backoff.NotBefore)
		}
	}
	return alarm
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
	case m.Status.Final(), m.Ending != nil, m.Kind() == KindArray, missing, len(m.ToStop()) > 0, m.checked && m.Unsettled():
		return m.now.Add(time.Second) // every sweep
	case m.anyLive():
		return m.now.Add(min(max(m.now.Since(m.lastIntent()), firstRecheck), lastRecheck))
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
	// An event may beat RunTask's reply, so the launcher can learn that the
	// leader runs, but it looks for more work after every answer anyway.
	if m.Queue != "" && m.Queue != before.Queue && !m.launcher {
		return m.now
	}
	alarm := m.NextDeadline(m.plan)
	isNews := alarm != before.NextDeadline(m.plan) || before.DueAt == 0 || m.checked && alarm > m.now
	if alarm != 0 && isNews && alarm.Since(m.now) <= wakeHorizon {
		return max(alarm, m.now)
	}
	return 0
}
