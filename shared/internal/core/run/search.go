package run

import "slices"

// Searchable returns the slots whose launch repeating cannot settle: its token
// may have expired, or ECS refuses the call before it looks at the token.
func (r *Run) Searchable(now Instant) []int {
	var slots []int
	for i, s := range r.Slots {
		if !s.abandoned(now) {
			continue
		}
		rejected := s.Call.RetryRejected && s.Call.Holder == "" && now.Since(s.Call.UnknownAt) >= visibleAfter
		if rejected || now.Since(s.Intent.At) >= tokenLife {
			slots = append(slots, i)
		}
	}
	return slots
}

// NotFound records that a search of ECS showed no task for a launch.
type NotFound struct {
	Launch Launch
	// UnknownAt is the slot's when the search began. If it has moved since, the
	// search was too early for that call.
	UnknownAt Instant
	// Thorough is set if every stopped task that could be it was looked at.
	Thorough bool
}

func (n NotFound) apply(m *machine) {
	slot := m.slotOf(n.Launch)
	if slot == nil || !slices.Contains(m.run.Searchable(m.now), n.Launch.Slot) {
		return
	}
	if slot.Call.UnknownAt != n.UnknownAt {
		return
	}
	switch {
	case m.now.Since(slot.Intent.At) >= tokenLife:
		m.lose(n.Launch.Slot, "RunTask never gave a clear answer and ECS shows no task for it")
	case n.Thorough:
		// ECS would still remember a task, so there never was one.
		slot.vacate()
	}
}
