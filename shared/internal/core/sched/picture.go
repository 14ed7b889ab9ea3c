package sched

import "cmp"

// InstanceState is an instance as ECS described it once, in a reply or an event. It is stored.
type InstanceState struct {
	Instance
	// Version orders what is said of one instance.
	Version int64 `json:"version"`
	// Unusable is set if it takes no task: it is draining, disconnected or gone.
	Unusable bool `json:"unusable,omitempty"`
}

// Picture is the latest that is known of each of a cluster's instances.
type Picture struct {
	states []InstanceState
	byID   map[string]int
}

// Add takes in what was said of some instances, which may be old or said before.
func (p *Picture) Add(states []InstanceState) {
	if p.byID == nil {
		p.byID = map[string]int{}
	}
	for _, state := range states {
		at, known := p.byID[state.ID]
		switch {
		case !known:
			p.byID[state.ID] = len(p.states)
			p.states = append(p.states, state)
		case state.Version > p.states[at].Version:
			// AWS does not promise that an event names it.
			state.Provider = cmp.Or(state.Provider, p.states[at].Provider)
			p.states[at] = state
		}
	}
}

// Usable returns the instances that can take a task.
func (p *Picture) Usable() []Instance { return Usable(p.states) }

// Usable returns those of some instances that can take a task.
func Usable(states []InstanceState) []Instance {
	instances := make([]Instance, 0, len(states))
	for _, state := range states {
		if !state.Unusable {
			instances = append(instances, state.Instance)
		}
	}
	return instances
}
