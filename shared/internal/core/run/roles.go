package run

import (
	"slices"
	"time"
)

// giveBackAfter is how long a half-assembled run holds room that others could
// use while ECS refuses it the rest.
const giveBackAfter = 3 * time.Minute

// roleSlots is a role together with its part of a run's slots.
type roleSlots struct {
	*Role
	first int
	slots []Slot
}

func (r *Run) roles(p *Plan) []roleSlots {
	roles := make([]roleSlots, len(p.Roles))
	first := 0
	for i := range p.Roles {
		role := &p.Roles[i]
		roles[i] = roleSlots{Role: role, first: first, slots: r.Slots[first : first+role.Count]}
		first += role.Count
	}
	return roles
}

func (r roleSlots) count(phases ...Phase) int {
	n := 0
	for _, slot := range r.slots {
		if slices.Contains(phases, slot.Phase) {
			n++
		}
	}
	return n
}

// short reports whether the role is below min. A worker that exited 0 has
// done its part and still counts.
func (r roleSlots) short() bool { return r.count(SlotRunning, SlotDone) < r.Min }

// starved reports whether the role is below min for want of room, rather than
// because its tasks are slow to start or keep failing.
func (r roleSlots) starved() bool {
	failing := slices.ContainsFunc(r.slots, func(s Slot) bool { return s.Phase == SlotIdle && s.NotBefore != 0 && s.Failures+s.Doubts > 0 })
	return !failing && r.count(SlotStarting, SlotRunning, SlotDone) < r.Min
}

// assemble starts the attempt's clock once every role has its min, and keeps
// track of how long one has been below it.
func (m *machine) assemble() {
	switch {
	case m.Slots[0].Phase != SlotRunning:
	case !slices.ContainsFunc(m.roles(m.plan), roleSlots.short):
		m.ShortSince = 0
		if m.StartedAt == 0 {
			m.StartedAt = m.now
		}
	case m.ShortSince == 0:
		m.ShortSince = m.now
	}
}

// starving reports whether the run is still assembling and lacks only room.
func (r *Run) starving(p *Plan) bool {
	return r.ShortSince != 0 && r.StartedAt == 0 && slices.ContainsFunc(r.roles(p), roleSlots.starved)
}

// shortUntil returns when a role has been below min for too long.
func (r *Run) shortUntil(p *Plan) Instant {
	if r.ShortSince == 0 {
		return 0
	}
	scalingOut := slices.ContainsFunc(r.Slots, func(s Slot) bool { return s.Phase == SlotUnplaced })
	switch starving := r.starving(p); {
	case starving && !scalingOut:
		return r.ShortSince.Add(min(p.LaunchTimeout, giveBackAfter))
	case !starving && slices.ContainsFunc(r.Slots, func(s Slot) bool { return s.Phase == SlotStarting }):
		return 0 // that task has a launchTimeout of its own, and relaunches
	}
	return r.ShortSince.Add(p.LaunchTimeout)
}
