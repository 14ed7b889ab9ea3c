package sched

import (
	"cmp"
	"slices"

	"ecsq/shared/internal/core/run"
)

// room is what the instances have for a queue's next run.
type room struct {
	// instances counts those that its launch type or capacity providers allow.
	instances int
	// large would hold it if they were empty, and have not refused it.
	large []*Instance
	// fits can take it now, the tightest first.
	fits []Instance
	// restricted is set if some other instance has room for it, which is not to be
	// used. With no fits, that is because it is held (onlyHeld) or has refused it.
	restricted, onlyHeld, refused bool
}

func (c *cycle) roomFor(q *cursor) (r room) {
	if q.Capacity == Unseen {
		return r
	}
	probing := q.probing(c.Now)
	for i := range c.Instances {
		instance := &c.Instances[i]
		if len(q.Providers) > 0 && !slices.Contains(q.Providers, instance.Provider) {
			continue
		}
		r.instances++
		size := q.SizeOn(instance.Registered)
		limit, hasRefused := q.Miss.maxTasks(instance.ID)
		if r.refused = r.refused || hasRefused; !hasRefused && instance.Registered.Covers(size) {
			r.large = append(r.large, instance)
		}
		switch {
		case !instance.Free.Covers(size):
		case hasRefused && instance.Tasks >= limit && !probing:
			r.restricted = true
		case c.keepsOff(q, instance):
			r.restricted, r.onlyHeld = true, true
		default:
			r.fits = append(r.fits, *instance)
		}
	}
	// The tightest fit leaves the emptier instances to larger runs.
	slices.SortStableFunc(r.fits, func(a, b Instance) int { return cmp.Compare(a.emptiness(), b.emptiness()) })
	return r
}

// parts returns a size as fractions of what the instance has in all.
func (i *Instance) parts(size run.Size) (cpu, memory, gpu float64) {
	part := func(amount, total int) float64 { return float64(amount) / float64(max(total, 1)) }
	return part(size.CPU, i.Registered.CPU), part(size.Memory, i.Registered.Memory), part(size.GPU, i.Registered.GPU)
}

func (i *Instance) emptiness() float64 {
	cpu, memory, gpu := i.parts(i.Free)
	return cpu + memory + gpu
}

// shortfall returns how much of the instance must come free for a size to fit.
func (i *Instance) shortfall(size run.Size) float64 {
	cpu, memory, gpu := i.parts(size.Plus(i.Free, -1))
	return max(cpu, memory, gpu)
}

func (c *cycle) take(id string, size run.Size) {
	instance := &c.Instances[slices.IndexFunc(c.Instances, func(i Instance) bool { return i.ID == id })]
	instance.Free, instance.Tasks = instance.Free.Plus(size, -1), instance.Tasks+1
}

// smallest returns a few sizes, one of which fits wherever one of the given does.
func smallest(sizes []run.Size) []run.Size {
	const most = 8
	var kept []run.Size
	for _, size := range sizes {
		if !slices.ContainsFunc(kept, size.Covers) {
			kept = append(slices.DeleteFunc(kept, func(other run.Size) bool { return other.Covers(size) }), size)
		}
	}
	for len(kept) > most {
		a, b := kept[len(kept)-2], kept[len(kept)-1]
		kept = append(kept[:len(kept)-2], run.Size{CPU: min(a.CPU, b.CPU), Memory: min(a.Memory, b.Memory), GPU: min(a.GPU, b.GPU)})
	}
	return kept
}
