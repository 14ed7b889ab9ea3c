package run

import "time"

// ToStop returns the tasks that must be stopped and are not yet stopping.
func (r *Run) ToStop() []string {
	var tasks []string
	for i, slot := range r.Slots {
		if r.StopReason(i) != NoStop && !slot.Task.StopRequested {
			tasks = append(tasks, slot.Task.ARN)
		}
	}
	return tasks
}

// Withdraw takes back the tasks that a capacity provider has not placed yet.
type Withdraw struct{}

func (Withdraw) apply(m *machine) {
	for _, slot := range m.run.Slots {
		if slot.Phase == SlotUnplaced {
			slot.Task.Withdrawn = true
		}
	}
}

// DeferStop puts off stopping the run's tasks until the rate limit allows it.
// Of two, the first to be stored holds.
type DeferStop struct{ Until Instant }

func (d DeferStop) apply(m *machine) {
	if m.run.NeedsStopTime(m.now) {
		m.run.StopWasLate = m.run.StopAt != 0
		m.run.StopAt = d.Until
	}
}

// NeedsStopTime reports whether the rate limit must be asked when to stop the run's
// tasks. Wakes that were held up arrive together, so a missed time is replaced, though only once.
func (r *Run) NeedsStopTime(now Instant) bool {
	const late = 3 * time.Second // ECS's burst makes up for this much
	return r.StopAt == 0 || !r.StopWasLate && now.Since(r.StopAt) > late
}
