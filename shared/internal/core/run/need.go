package run

import "slices"

// Need is the equal tasks that a run waits for: what each takes, and where it may go. It is stored.
type Need struct {
	// Role is the place of their role in the plan, if they are of a gang.
	Role    int     `json:"role,omitempty"`
	Count   int     `json:"count"`
	Size    Size    `json:"size"`
	GPUKind GPUKind `json:"gpuKind,omitempty"`

	LaunchType string   `json:"launchType,omitempty"`
	Providers  []string `json:"providers,omitempty"`
	// Constraints and Exclusive are the Option's.
	Constraints []string `json:"constraints,omitempty"`
	Exclusive   string   `json:"exclusive,omitempty"`
}

// SizeOn returns what one of the tasks would take of an instance that has so much in all.
func (n *Need) SizeOn(registered Size) Size { return n.GPUKind.SizeOn(n.Size, registered) }

// Need returns what one task launched this way needs.
func (o *Option) Need() Need {
	need := Need{
		Count:       1,
		Size:        o.Size,
		GPUKind:     o.GPUKind,
		LaunchType:  o.LaunchType,
		Constraints: o.Constraints,
	}
	for _, item := range o.Placement().Providers {
		need.Providers = append(need.Providers, item.CapacityProvider)
	}
	return need
}

// MinNeeds returns the tasks on instances that must fit at once for a run to
// start, with so many fallbacks in force.
func (p *Plan) MinNeeds(fallbacks int) []Need {
	counts := make([]int, len(p.Roles))
	for i, role := range p.Roles {
		counts[i] = role.Min
	}
	counts[0] = 1
	return p.needsOnInstances(counts, fallbacks)
}

// needsOnInstances returns the needs of so many tasks of each role, less those on Fargate.
func (p *Plan) needsOnInstances(counts []int, fallbacks int) []Need {
	var needs []Need
	for i, role := range p.Roles {
		option := &role.Options[fallbacks]
		if option.Fargate || counts[i] == 0 {
			continue
		}
		need := option.Need()
		need.Role = i
		need.Count = counts[i]
		need.Exclusive = option.Exclusive
		needs = append(needs, need)
	}
	return needs
}

// gang returns the tasks on instances that a multi-role run must get together, or
// nil if it takes the wanted ones as they come.
func (r *Run) gang(p *Plan, wanted []int) []Need {
	if !p.MultiRole || r.Cluster != nil {
		return nil
	}
	if wanted[0] == 0 {
		needs := p.MinNeeds(r.Fallbacks)
		hasWorkers := slices.ContainsFunc(needs, func(n Need) bool { return n.Role > 0 })
		if !hasWorkers {
			return nil
		}
		return needs
	}
	if !r.Assembling() {
		return nil
	}
	counts := r.shortOfMin(p)
	ready := make([]int, len(counts))
	for _, slot := range wanted {
		role := p.roleOf(slot)
		ready[role] = min(ready[role]+1, counts[role])
	}
	return p.needsOnInstances(ready, r.Fallbacks)
}

// shortOfMin returns how many more tasks each role must launch to have its min.
func (r *Run) shortOfMin(p *Plan) []int {
	counts := make([]int, len(p.Roles))
	for i, role := range r.roles(p) {
		counts[i] = max(role.Min-role.covered(), 0)
	}
	return counts
}

// Assembling reports whether a run that found room for all its roles has yet to get their min running.
func (r *Run) Assembling() bool {
	return r.StartsWhole && r.underWay() && r.StartedAt == 0 && r.Slots[0].live()
}

// WaitsInECS reports whether a task of the run waits for a capacity provider to place it,
// or is being taken back from there.
func (r *Run) WaitsInECS() bool {
	return r.Slots.some(func(slot *Slot) bool { return slot.waitsInECS() || slot.Phase == SlotUnplaced })
}

// Needs returns the tasks that each of a queue's runs must have room for on
// instances. That is none on Fargate.
func (q *Queue) Needs() []Need {
	switch {
	case q.Gang != nil:
		return q.Gang
	case q.Fargate:
		return nil
	}
	return []Need{{
		Count:       1,
		Size:        q.Size,
		GPUKind:     q.GPUKind,
		LaunchType:  q.LaunchType,
		Providers:   q.Providers,
		Constraints: q.Constraints,
	}}
}

// LeaderNeeds returns the need of a gang's leader, unless that is on Fargate.
func (q *Queue) LeaderNeeds() []Need {
	if len(q.Gang) == 0 || q.Gang[0].Role != 0 {
		return nil
	}
	return q.Gang[:1]
}
