package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// deadlines are the moments at which a live attempt must change course; those
// that do not apply are zero.
type deadlines struct{ wait, fallback, start, belowMin, run Instant }

func (r *Run) deadlines(p *Plan) deadlines {
	if !r.underWay() {
		return deadlines{}
	}
	d := deadlines{belowMin: r.belowMinDeadline(p)}
	for i := range r.Slots {
		d.start = Earliest(d.start, r.Slots[i].startBy(p))
	}
	if r.StartedAt != 0 {
		if p.Timeout > 0 {
			d.run = r.StartedAt.Add(p.Timeout)
		}
		return d
	}
	leader := r.Slots[0]
	waitsForRoom := !leader.placed() || leader.Phase == SlotRunning && r.waitsForWorkers(p)
	if waitsForRoom {
		origin := r.WaitingSince.Add(r.NotWaiting + r.PausedFor)
		d.wait = origin.Add(p.MaxWait)
		if r.Fallbacks < len(p.FallbackAfter) {
			d.fallback = origin.Add(r.AtLimitFor + p.FallbackAfter[r.Fallbacks])
		}
	}
	return d
}

// startBy returns when a placed task counts as stuck, or zero if that does not apply.
func (s *Slot) startBy(p *Plan) Instant {
	if s.Phase != SlotStarting || s.Task.Stuck || s.Task.MissingSince != 0 {
		return 0
	}
	return s.Task.PlacedAt.Add(p.LaunchTimeout)
}

func (m *machine) launchTimeout(slot *Slot) Ending {
	return failure(LaunchTimeout, fmt.Sprintf("The task was still %s after its launchTimeout of %s; check its image and its network",
		slot.Task.Status, formatDuration(m.plan.LaunchTimeout)))
}

func (m *machine) applyDeadlines(c Check) {
	d := m.run.deadlines(m.plan)
	// A fallback may be smaller, so it can help a run that is too large for its cap.
	atFullLimit := c.Wait.Reason == AtLimit && c.Wait.Cause != CauseTooLarge
	switch {
	case m.passed(d.run):
		m.end(failure(Timeout, "Still running after its timeout of "+formatDuration(m.plan.Timeout)))
	case m.passed(d.start):
		m.markStuck()
	case m.passed(d.wait):
		words := fmt.Sprintf("Gave up after its maxWait of %s: %s", formatDuration(m.plan.MaxWait), m.whyWaiting(c.Wait))
		m.end(failure(WaitTimeout, words))
	case m.passed(d.belowMin) && m.run.waitsForWorkers(m.plan):
		words := "Gave its tasks back, since the rest found no room: " + m.whyWaiting(c.Wait)
		m.end(Ending{Status: Waiting, Message: sentence(words)})
	case m.passed(d.belowMin):
		m.end(m.belowMinTooLong())
	case m.passed(d.fallback) && atFullLimit:
		m.run.AtLimitFor += m.now.Since(d.fallback) + max(m.plan.FallbackAfter[m.run.Fallbacks], time.Minute)
	case m.passed(d.fallback):
		m.fallBack(c.Pauses)
	}
}

func (m *machine) passed(deadline Instant) bool { return deadline != 0 && deadline <= m.now }

// whyWaiting words why the run has no task, to follow a colon.
func (m *machine) whyWaiting(ofQueue Wait) string {
	words := ofQueue.Message
	if m.run.Reason == ofQueue.Reason && m.run.Cause == ofQueue.Cause {
		words = m.run.Message // it may have ECS's own words
	}
	words = cmp.Or(words, m.run.Message, "its turn never came")
	return strings.TrimSuffix(uncapitalise(words), ".")
}

// markStuck gives StopStuck to the tasks that have been starting for too long.
func (m *machine) markStuck() {
	for i := range m.run.Slots {
		slot := &m.run.Slots[i]
		if m.passed(slot.startBy(m.plan)) {
			slot.Task.Stuck = true
			m.note(Note{Event: Stuck, Task: slot.Task.ARN, Message: m.launchTimeout(slot).Message})
		}
	}
}

func (m *machine) belowMinTooLong() Ending {
	roles := m.run.roles(m.plan)
	role := roles[slices.IndexFunc(roles, roleSlots.belowMin)]
	return failure(LaunchTimeout, fmt.Sprintf("Role %q had %d of the %d tasks it needs for longer than its launchTimeout of %s",
		role.Name, role.count(SlotRunning, SlotDone), role.Min, formatDuration(m.plan.LaunchTimeout)))
}

// fallBack puts the last fallback in force whose time has come.
func (m *machine) fallBack(pauses Pauses) {
	m.run.PausedBefore = m.pausedUntil(pauses, m.now)
	m.run.FellBackAt = m.now
	for m.passed(m.run.deadlines(m.plan).fallback) {
		m.run.Fallbacks++
	}
	waited := formatDuration(m.plan.FallbackAfter[m.run.Fallbacks-1])
	m.note(Note{Event: FellBack, Message: fmt.Sprintf("Using fallback %d after waiting %s", m.run.Fallbacks, waited)})
}
