package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// pauseRecheck is how far ahead a pause is assumed to last, so that a paused
// run close to its maxWait is not looked at over and over.
const pauseRecheck = 5 * time.Minute

// Check records what ECS says right now of all the run's tasks, and applies the
// deadlines. No other input does, so a run never times out on stale news.
type Check struct {
	Tasks []Task
	// Missing are the tasks that ECS did not know.
	Missing []string
	Pauses  Pauses
	// Wait is why the run's queue waits.
	Wait Wait
}

func (c Check) apply(m *machine) {
	m.checked = true
	if m.Kind() != KindTasks || m.Status.Final() {
		return
	}
	Observe{Tasks: c.Tasks}.apply(m)
	m.missedNews = len(m.notes) > 0 || m.Status != Running
	m.noteMissing(c.Missing)
	if m.Ending != nil {
		return
	}
	m.assemble()
	scope := Scope{Cluster: m.ClusterName(m.plan), Share: m.plan.ShareName()}
	if m.StartedAt == 0 {
		m.PausedFor = m.pausedUntil(c.Pauses, m.now.Add(pauseRecheck))
	}
	if m.BelowMinSince != 0 && c.Pauses.Stops(scope) {
		m.BelowMinSince = m.now
	}
	if !m.Slots[0].inDoubt(m.now) {
		m.applyDeadlines(c)
	}
}

// MindsPauses reports whether a Check of the run goes by the pauses.
func (r *Run) MindsPauses() bool { return r.Live() && (r.Status != Running || len(r.Slots) > 1) }

// pausedUntil returns for how much of the attempt's wait launching was paused.
func (m *machine) pausedUntil(pauses Pauses, until Instant) time.Duration {
	scope := Scope{Cluster: m.ClusterOf(m.plan.Option(0, m.Fallbacks)), Share: m.plan.ShareName()}
	return m.PausedBefore + pauses.Within(scope, max(m.WaitingSince, m.FellBackAt), until)
}

// inDoubt reports whether the slot's task may have run, or ended, unseen. A
// deadline could then give the wrong verdict, so it waits for the truth.
func (s *Slot) inDoubt(now Instant) bool {
	return s.missing() || s.abandoned(now) || s.Phase == SlotLaunching && s.Call.UnknownAt != 0
}

func (m *machine) noteMissing(missing []string) {
	for i := range m.Slots {
		slot := &m.Slots[i]
		switch {
		case !slot.hasTask() || !slices.Contains(missing, slot.Task.ARN):
		case slot.Task.MissingSince == 0:
			slot.Task.MissingSince = m.now
		case m.now.Since(slot.Task.MissingSince) >= visibleAfter:
			m.lose(i, "ECS no longer knows the task")
		}
	}
}

func (m *machine) applyDeadlines(c Check) {
	passed := func(deadline Instant) bool { return deadline != 0 && deadline <= m.now }
	if m.Reason == c.Wait.Reason && m.Cause == c.Wait.Cause {
		c.Wait.Message = m.Message // it may have ECS's own words
	}
	cause := strings.TrimSuffix(uncapitalise(cmp.Or(c.Wait.Message, m.Message, "its turn never came")), ".")
	switch d := m.deadlines(m.plan); {
	case passed(d.run):
		m.end(failure(Timeout, "Still running after its timeout of "+formatDuration(m.plan.Timeout)))
	case passed(d.start):
		for i := range m.Slots {
			if slot := &m.Slots[i]; passed(slot.startBy(m.plan)) {
				slot.Task.Stuck = true
				m.note(Note{Event: Stuck, Task: slot.Task.ARN, Message: m.launchTimeout(slot).Message})
			}
		}
	case passed(d.wait):
		m.end(failure(WaitTimeout, fmt.Sprintf("Gave up after its maxWait of %s: %s", formatDuration(m.plan.MaxWait), cause)))
	case passed(d.belowMin) && m.waitsForWorkers(m.plan):
		m.end(Ending{Status: Waiting, Message: sentence("Gave its tasks back, since the rest found no room: " + cause)})
	case passed(d.belowMin):
		roles := m.roles(m.plan)
		role := roles[slices.IndexFunc(roles, roleSlots.belowMin)]
		m.end(failure(LaunchTimeout, fmt.Sprintf("Role %q had %d of the %d tasks it needs for longer than its launchTimeout of %s",
			role.Name, role.count(SlotRunning, SlotDone), role.Min, formatDuration(m.plan.LaunchTimeout))))
	case passed(d.fallback) && c.Wait.Reason == AtLimit && c.Wait.Cause != CauseTooLarge: // a fallback may be smaller
		m.AtLimitFor += m.now.Since(d.fallback) + max(m.plan.FallbackAfter[m.Fallbacks], time.Minute)
	case passed(d.fallback):
		m.PausedBefore, m.FellBackAt = m.pausedUntil(c.Pauses, m.now), m.now
		for passed(m.deadlines(m.plan).fallback) {
			m.Fallbacks++
		}
		m.note(Note{Event: FellBack, Message: fmt.Sprintf("Using fallback %d after waiting %s", m.Fallbacks, formatDuration(m.plan.FallbackAfter[m.Fallbacks-1]))})
	}
}

// deadlines are the moments at which a live attempt must change course; those
// that do not apply are zero.
type deadlines struct{ wait, fallback, start, belowMin, run Instant }

func (r *Run) deadlines(p *Plan) deadlines {
	if r.Kind() != KindTasks || r.Ending != nil || r.Status.Final() || r.Blocked() {
		return deadlines{}
	}
	d := deadlines{belowMin: r.belowMinDeadline(p)}
	for i := range r.Slots {
		d.start = earliest(d.start, r.Slots[i].startBy(p))
	}
	switch leader := r.Slots[0]; {
	case r.StartedAt != 0:
		if p.Timeout > 0 {
			d.run = r.StartedAt.Add(p.Timeout)
		}
	case leader.Phase == SlotStarting:
	case leader.Phase != SlotRunning || r.waitsForWorkers(p):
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

// waited returns how long the attempt has been waiting for room.
func (m *machine) waited() time.Duration { return max(m.now.Since(m.WaitingSince)-m.NotWaiting, 0) }
