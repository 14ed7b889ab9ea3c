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
	// wanted is its count, as updated. A role that has shrunk has more slots than that.
	wanted int
	// slots are in the order of their indexes, and numbers are their places in the run.
	slots   Slots
	numbers []int
}

func (r *Run) roles(p *Plan) []roleSlots {
	roles := make([]roleSlots, len(p.Roles))
	for i := range roles {
		roles[i] = roleSlots{Role: &p.Roles[i], wanted: p.CountOf(i)}
	}
	for number, slot := range r.Slots {
		role := &roles[p.roleOf(number)]
		role.slots = append(role.slots, slot)
		role.numbers = append(role.numbers, number)
	}
	return roles
}

// size returns how many of the role's slots should have a task: as many as are
// wanted, and more if so many of those have failed that min needs them.
func (r roleSlots) size() int {
	usable := 0
	for index, slot := range r.slots {
		if index >= r.wanted && usable >= r.Min {
			return index
		}
		if slot.Phase != SlotFailed {
			usable++
		}
	}
	return len(r.slots)
}

func (r roleSlots) count(phases ...Phase) int { return r.slots.count(phases...) }

// covered counts the slots that need no launch for the role to have its min.
func (r roleSlots) covered() int {
	return r.count(SlotLaunching, SlotUnplaced, SlotStarting, SlotRunning, SlotDone)
}

// belowMin reports whether the role is below min. A worker that exited 0 has
// done its part and still counts.
func (r roleSlots) belowMin() bool { return r.count(SlotRunning, SlotDone) < r.Min }

// lacksCapacity reports whether the role is below min for want of room, rather than
// because its tasks are slow to start or keep failing.
func (r roleSlots) lacksCapacity() bool {
	failing := slices.ContainsFunc(r.slots, func(s Slot) bool {
		return s.Phase == SlotIdle && s.Backoff.NotBefore != 0 && s.Backoff.Failures+s.Backoff.RetryableErrors > 0
	})
	return !failing && r.count(SlotStarting, SlotRunning, SlotDone) < r.Min
}

// assemble starts the attempt's clock once every role has its min, and keeps
// track of how long one has been below it.
func (m *machine) assemble() {
	if m.run.Slots[0].Phase != SlotRunning {
		return
	}
	switch {
	case !slices.ContainsFunc(m.run.roles(m.plan), roleSlots.belowMin):
		m.run.BelowMinSince = 0
		if m.run.StartedAt == 0 {
			m.run.StartedAt = m.now
		}
	case m.run.BelowMinSince == 0:
		m.run.BelowMinSince = m.now
	}
}

// waitsForWorkers reports whether the run is still assembling and lacks only room.
func (r *Run) waitsForWorkers(p *Plan) bool {
	return r.BelowMinSince != 0 && r.StartedAt == 0 && slices.ContainsFunc(r.roles(p), roleSlots.lacksCapacity)
}

// belowMinDeadline returns when a role has been below min for too long.
func (r *Run) belowMinDeadline(p *Plan) Instant {
	if r.BelowMinSince == 0 {
		return 0
	}
	scalingOut := r.Slots.count(SlotUnplaced) > 0
	starving := r.waitsForWorkers(p)
	switch {
	case starving && !scalingOut:
		return r.BelowMinSince.Add(min(p.LaunchTimeout, giveBackAfter))
	case !starving && r.Slots.count(SlotStarting) > 0:
		return 0 // that task has a launchTimeout of its own, and relaunches
	}
	return r.BelowMinSince.Add(p.LaunchTimeout)
}
