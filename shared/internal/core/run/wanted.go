package run

// Wanted returns the slots that need a new task now, those that a role needs
// for its min first.
func (r *Run) Wanted(p *Plan, now Instant) []int {
	return r.wanted(p, func(b SlotBackoff) bool { return b.NotBefore <= now })
}

// WantedAlike returns the first of the Wanted slots, and those after it that are of its role.
func (r *Run) WantedAlike(p *Plan, now Instant) []int {
	return p.ofFirstRole(r.Wanted(p, now))
}

// unpaused needs no clock, because a decision clears every pause that is over.
func unpaused(b SlotBackoff) bool { return b.NotBefore == 0 }

func pausedOrNot(SlotBackoff) bool { return true }

// wanted returns the slots that need a new task, of those whose backoff mayLaunch accepts.
func (r *Run) wanted(p *Plan, mayLaunch func(SlotBackoff) bool) []int {
	if !r.underWay() {
		return nil
	}
	ready := func(slot int) bool {
		return r.Slots[slot].Phase == SlotIdle && mayLaunch(r.Slots[slot].Backoff)
	}
	if ready(0) {
		return []int{0}
	}
	if r.Slots[0].Phase != SlotRunning {
		return nil
	}
	var needed, spare []int
	for _, role := range r.roles(p)[1:] {
		covered := role.covered()
		for _, slot := range role.numbers[:role.size()] {
			if !ready(slot) {
				continue
			}
			if covered < role.Min {
				covered++
				needed = append(needed, slot)
			} else {
				spare = append(spare, slot)
			}
		}
	}
	return append(needed, spare...)
}

// ofFirstRole returns the slots up to the first one that is of another role.
func (p *Plan) ofFirstRole(slots []int) []int {
	for i, slot := range slots {
		if p.roleOf(slot) != p.roleOf(slots[0]) {
			return slots[:i]
		}
	}
	return slots
}
