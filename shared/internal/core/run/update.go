package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// The limits of a multi-role run.
const (
	MaxRoles     = 20
	MaxRoleTasks = 100
)

// Setting is a value that an update gave. Of two, the one sent later holds, so
// the order in which they arrive makes no difference.
type Setting struct {
	Value  int     `json:"value"`
	SentAt Instant `json:"sentAt"`
}

func latest(a, b Setting) Setting {
	if cmp.Or(cmp.Compare(a.SentAt, b.SentAt), cmp.Compare(a.Value, b.Value)) < 0 {
		return b
	}
	return a
}

// Updates are what a run has in place of its plan's values.
type Updates struct {
	Priority Setting `json:"priority,omitzero"`
	// Roles has the counts that were asked for, by name.
	Roles map[string]Setting `json:"roles,omitempty"`
}

// lastSent returns when the newest of them was sent, or zero if there is none.
func (u Updates) lastSent() Instant {
	last := u.Priority.SentAt
	for _, count := range u.Roles {
		last = max(last, count.SentAt)
	}
	return last
}

// Priority returns the priority in force.
func (r *Run) Priority(p *Plan) int {
	if r.Updates.Priority.SentAt != 0 {
		return r.Updates.Priority.Value
	}
	return p.Priority
}

// Update changes a live run, or the run that arrives under its id soon after.
type Update struct {
	Updates
	// Share is the settings of the run's share, whose caps bound its growth.
	Share Share
}

func (u Update) apply(m *machine) {
	if m.TakesID() && m.Status.Final() {
		return
	}
	if priority := latest(m.Updates.Priority, u.Priority); priority != m.Updates.Priority {
		m.Updates.Priority = priority
		m.note(Note{Event: Updated, Message: fmt.Sprintf("Its priority is %d", priority.Value)})
		if m.Array != nil {
			m.Array.Outdated = m.Array.Opened
		} else if m.Queue != "" && m.Member == nil { // it may no longer deserve an instance that is held for it
			m.effects = append(m.effects, WakePool{Pool: m.CurrentQueue(m.plan).Pool()})
		}
	}
	before := m.plan
	for _, name := range slices.Sorted(maps.Keys(u.Roles)) {
		earlier, known := m.Updates.Roles[name]
		if m.plan.CheckRole(name) == nil || !m.TakesID() && (known || len(m.Updates.Roles) < MaxRoles) {
			m.setRole(name, latest(earlier, u.Roles[name]))
		}
	}
	m.plan = m.addSlots(m.plan)
	for i, role := range m.plan.Roles {
		if count := m.plan.CountOf(i); count != before.CountOf(i) {
			m.note(Note{Event: Updated, Message: fmt.Sprintf("The count of role %q is %d", role.Name, count)})
		}
	}
	if m.Counted != nil && m.plan.runSize(m.Fallbacks) != before.runSize(m.Fallbacks) {
		if size := m.Counted.Size.atLeast(m.sizeTaken()); size != m.Counted.Size {
			m.Counted = new(u.Share.Semaphore(m.Counted.Key, size))
		}
	}
}

func (r *Run) setRole(name string, count Setting) {
	roles := map[string]Setting{} // a new map, as the earlier state shares the old one
	maps.Copy(roles, r.Updates.Roles)
	roles[name], r.Updates.Roles = count, roles
}

// earlyUpdates returns the updates that a record keeps for a run that has yet to come.
func (r *Run) earlyUpdates() Updates {
	if r.TakesID() {
		return Updates{}
	}
	return r.Updates
}

// inherit gives a new run the updates that overtook its request, and its array's priority.
func (r *Run) inherit(early Updates, ofArray Setting, p *Plan) {
	remembered := func(s Setting) bool { return r.SubmittedAt <= s.SentAt.Add(cancelMemory) }
	if r.Updates.Priority = ofArray; remembered(early.Priority) {
		r.Updates.Priority = latest(ofArray, early.Priority)
	}
	for name, count := range early.Roles {
		if remembered(count) && p.CheckRole(name) == nil {
			r.setRole(name, count)
		}
	}
	r.addSlots(p)
}

// CheckRole returns why an update cannot resize the role of this name, if it cannot.
func (p *Plan) CheckRole(name string) error {
	var others []string
	for _, role := range p.Roles[min(1, len(p.Roles)):] {
		others = append(others, role.Name)
	}
	switch {
	case !p.MultiRole:
		return fmt.Errorf("the run has no roles, so it has no role %q", name)
	case name == p.Roles[0].Name:
		return fmt.Errorf("%q is the leader, which is one task", name)
	case !slices.Contains(others, name):
		return fmt.Errorf("the run has no role %q; beside its leader it has %q", name, others)
	}
	return nil
}

// Resized returns the count of each role, given what updates have asked for. No
// role goes below its min, and roles grow in their order until the run is full.
func (p *Plan) Resized(asked map[string]Setting) []int {
	counts, room := make([]int, len(p.Roles)), MaxRoleTasks
	for i, role := range p.Roles {
		if counts[i] = role.Count; asked[role.Name].SentAt != 0 {
			counts[i] = max(asked[role.Name].Value, role.Min)
		}
		room -= min(counts[i], role.Count)
	}
	for i, role := range p.Roles {
		if counts[i] > role.Count {
			counts[i] = min(counts[i], role.Count+room)
			room -= counts[i] - role.Count
		}
	}
	return counts
}

// addSlots gives each role the slots that its count calls for, and returns the
// plan with them. They go at the end, since a task's token has its slot's number.
func (r *Run) addSlots(p *Plan) *Plan {
	if r.Kind() != KindTasks || r.Updates.Roles == nil {
		return p
	}
	for i, role := range r.roles(p.For(r)) {
		for range role.wanted - len(role.slots) {
			r.Slots, r.AddedSlots = append(r.Slots, Slot{}), append(slices.Clip(r.AddedSlots), i)
		}
	}
	return p.For(r)
}

// shrink marks the tasks beyond each role's count to be stopped, but for the
// lowest of them while the role would be below its min without those.
func (m *machine) shrink() {
	works := func(s Slot) bool { return s.Phase == SlotDone || s.Phase == SlotRunning && !s.Task.StopRequested }
	for _, role := range m.roles(m.plan) {
		working, size := 0, role.size()
		for index, slot := range role.slots {
			kept := index < size || works(slot) && working < role.Min
			if kept && works(slot) {
				working++
			}
			if slot.hasTask() {
				slot.Task.Surplus = !kept
			}
		}
	}
	if m.Counted != nil {
		m.Counted = copyOf(m.Counted)
		m.Counted.Size = m.Counted.Size.atMost(m.sizeTaken())
	}
}

// sizeTaken returns the room that the run's roles may take, with the tasks beyond their counts.
func (m *machine) sizeTaken() Size {
	total := m.plan.runSize(m.Fallbacks)
	for _, role := range m.roles(m.plan) {
		for _, slot := range role.slots[role.wanted:] {
			if slot.live() {
				total = total.Plus(role.Options[m.Fallbacks].Size, 1)
			}
		}
	}
	return total
}

// PassedOn records that an array's members from a position up have its priority.
type PassedOn struct {
	Priority Setting
	From     int
}

func (p PassedOn) apply(m *machine) {
	if m.Array != nil && m.Live() && p.Priority == m.Updates.Priority {
		m.Array.Outdated = min(m.Array.Outdated, p.From)
	}
}
