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

// KnownInstances is the latest that is known of each of a cluster's instances.
type KnownInstances struct {
	states []InstanceState
	byID   map[string]int
}

// Add takes in what was said of some instances, which may be old or said before.
func (k *KnownInstances) Add(states []InstanceState) {
	if k.byID == nil {
		k.byID = map[string]int{}
	}
	for _, state := range states {
		at, known := k.byID[state.ID]
		switch {
		case !known:
			k.byID[state.ID] = len(k.states)
			k.states = append(k.states, state)
		case state.Version > k.states[at].Version:
			// AWS does not promise that an event names it.
			state.Provider = cmp.Or(state.Provider, k.states[at].Provider)
			k.states[at] = state
		}
	}
}

// Usable returns the instances that can take a task.
func (k *KnownInstances) Usable() []Instance { return Usable(k.states) }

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
