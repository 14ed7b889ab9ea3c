package run

import (
	"slices"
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
	if !m.run.hasSlots() || m.run.Status.Final() {
		return
	}
	Observe{Tasks: c.Tasks}.apply(m)
	m.missedNews = len(m.notes) > 0 || m.run.Status != Running
	m.noteMissing(c.Missing)
	if m.run.Ending != nil {
		return
	}
	m.assemble()
	scope := Scope{Cluster: m.run.ClusterName(m.plan), Share: m.plan.ShareName()}
	if m.run.StartedAt == 0 {
		m.run.PausedFor = m.pausedUntil(c.Pauses, m.now.Add(pauseRecheck))
	}
	if m.run.BelowMinSince != 0 && c.Pauses.Stops(scope) {
		m.run.BelowMinSince = m.now
	}
	if !m.run.Slots[0].inDoubt(m.now) {
		m.applyDeadlines(c)
	}
}

// MindsPauses reports whether a Check of the run goes by the pauses.
func (r *Run) MindsPauses() bool { return r.Live() && (r.Status != Running || len(r.Slots) > 1) }

// pausedUntil returns for how much of the attempt's wait launching was paused.
func (m *machine) pausedUntil(pauses Pauses, until Instant) time.Duration {
	scope := Scope{Cluster: m.run.ClusterOf(m.plan.Option(0, m.run.Fallbacks)), Share: m.plan.ShareName()}
	return m.run.PausedBefore + pauses.Within(scope, max(m.run.WaitingSince, m.run.FellBackAt), until)
}

// inDoubt reports whether the slot's task may have run, or ended, unseen. A
// deadline could then give the wrong verdict, so it waits for the truth.
func (s *Slot) inDoubt(now Instant) bool {
	unanswered := s.Phase == SlotLaunching && s.Call.UnknownAt != 0
	return s.missing() || s.abandoned(now) || unanswered
}

func (m *machine) noteMissing(missing []string) {
	for i := range m.run.Slots {
		slot := &m.run.Slots[i]
		if !slot.hasTask() || !slices.Contains(missing, slot.Task.ARN) {
			continue
		}
		switch {
		case slot.Task.MissingSince == 0:
			slot.Task.MissingSince = m.now
		case m.now.Since(slot.Task.MissingSince) >= visibleAfter:
			m.lose(i, "ECS no longer knows the task")
		}
	}
}

// waited returns how long the attempt has been waiting for room.
func (m *machine) waited() time.Duration {
	return max(m.now.Since(m.run.WaitingSince)-m.run.NotWaiting, 0)
}
