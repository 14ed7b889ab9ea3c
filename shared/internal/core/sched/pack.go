package sched

import (
	"cmp"
	"math"
	"slices"

	"ecsq/shared/internal/core/run"
)

// placement is some of a role's tasks on one host.
type placement struct {
	host  *host
	role  *role
	tasks int
}

func (p placement) taskSize() run.Size { return p.role.sizeOn(p.host) }

// rank says how good a host is. The lower is the better, and the first number counts most.
type rank [7]float64

// packer places all of a run's tasks, or none.
type packer struct {
	// hosts returns those that may do for a role, and room how much one of them offers.
	hosts func(*role) []*host
	room  func(*host) run.Size
	// rank, if set, judges a host for an amount, beside what the run has taken there.
	rank func(h *host, taken, amount run.Size) rank
	// places, if set, bounds the tasks that a host takes.
	places func(*host) int
}

// pack tries the hardest role first: the one with the fewest places to spare.
// No order is always right, so it then tries the opposite one.
func (k packer) pack(n *need) ([]placement, bool) {
	if len(n.roles) == 1 {
		return k.packInOrder(n.roles)
	}
	spare := map[*role]int{}
	for _, r := range n.roles {
		for _, h := range k.hosts(r) {
			spare[r] += k.copies(h, r, nil)
		}
		spare[r] -= r.Count
		if spare[r] < 0 {
			return nil, false
		}
	}
	roles := slices.Clone(n.roles)
	slices.SortStableFunc(roles, func(a, b *role) int { return cmp.Compare(spare[a], spare[b]) })
	if placed, fits := k.packInOrder(roles); fits {
		return placed, true
	}
	slices.Reverse(roles)
	return k.packInOrder(roles)
}

func (k packer) packInOrder(roles []*role) ([]placement, bool) {
	var placed []placement
	for _, r := range roles {
		hosts := k.hosts(r)
		for left := r.Count; left > 0; {
			next, found := k.best(hosts, r, left, placed)
			if !found {
				return nil, false
			}
			placed = append(placed, next)
			left -= next.tasks
		}
	}
	return placed, true
}

// best returns the host that takes the next of a role's tasks, and how many.
func (k packer) best(hosts []*host, r *role, left int, placed []placement) (placement, bool) {
	byHost := map[*host][]placement{}
	for _, earlier := range placed {
		byHost[earlier.host] = append(byHost[earlier.host], earlier)
	}
	var best placement
	var bestRank rank
	for _, h := range hosts {
		here := byHost[h]
		tasks := min(k.copies(h, r, here), left)
		if tasks <= 0 {
			continue
		}
		candidate := placement{host: h, role: r, tasks: tasks}
		if k.rank == nil {
			return candidate, true
		}
		hostRank := k.rank(h, sizeOf(here), run.Size{}.Plus(r.sizeOn(h), tasks))
		if best.host == nil || slices.Compare(hostRank[:], bestRank[:]) < 0 {
			best = candidate
			bestRank = hostRank
		}
	}
	return best, best.host != nil
}

// copies returns how many more of a role's tasks a host takes, beside those that the run has there.
func (k packer) copies(h *host, r *role, here []placement) int {
	copies := k.room(h).Plus(sizeOf(here), -1).Fits(r.sizeOn(h))
	places := math.MaxInt
	if k.places != nil {
		places = k.places(h)
	}
	for _, earlier := range here {
		places -= earlier.tasks
		if r.Exclusive != "" && r.Exclusive == earlier.role.Exclusive {
			return 0
		}
	}
	if r.Exclusive != "" {
		places = min(places, 1)
	}
	return max(min(copies, places), 0)
}

func sizeOf(placed []placement) run.Size {
	var total run.Size
	for _, p := range placed {
		total = total.Plus(p.taskSize(), p.tasks)
	}
	return total
}

// placesOf returns placements as they are stored.
func placesOf(placed []placement) []Place {
	places := make([]Place, len(placed))
	for i, p := range placed {
		places[i] = Place{Instance: p.host.EC2ID, Role: p.role.Role, Size: p.taskSize(), Tasks: p.tasks}
	}
	return places
}

// placementsOf returns stored places as placements, unless they no longer match a need.
func (c *cluster) placementsOf(places []Place, n *need) ([]placement, bool) {
	var placed []placement
	for _, r := range n.roles {
		left := r.Count
		for _, place := range places {
			h := c.byEC2ID[place.Instance]
			if place.Role != r.Role || h == nil || r.filter.excluded[h] || left == 0 {
				continue
			}
			tasks := min(place.Tasks, left)
			placed = append(placed, placement{host: h, role: r, tasks: tasks})
			left -= tasks
		}
		if left > 0 {
			return nil, false
		}
	}
	return placed, true
}

// amounts returns what placements take of each host.
func amounts(placed []placement) map[*host]run.Size {
	byHost := map[*host]run.Size{}
	for _, p := range placed {
		byHost[p.host] = byHost[p.host].Plus(p.taskSize(), p.tasks)
	}
	return byHost
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
