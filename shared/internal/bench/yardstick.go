package main

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/local/localecs"
)

// reserveAfter is the default of the stack's ReserveAfterSeconds.
const reserveAfter = 10 * time.Minute

// yardstick is an ideal scheduler with no latency, for runs that each fit an
// instance. It starts whatever fits, oldest first, where it fits tightest. The
// oldest run that has waited reserveAfter has one instance kept free of others.
type yardstick struct {
	size localecs.Resources
	// used is by instance, and waiting is oldest first.
	used    []localecs.Resources
	waiting []*replay.Outcome
	// moments are in the order of their time, and then of their making.
	moments []moment
	// heldFor is the run, if any, for which the instance held is kept.
	heldFor *replay.Outcome
	held    int
}

// A moment is a change, if it has one, after which the yardstick looks at the waiting runs.
type moment struct {
	at     time.Duration
	change func()
}

func idealOutcomes(runs []replay.Run, instances int, size localecs.Resources) []replay.Outcome {
	y := &yardstick{size: size, used: make([]localecs.Resources, instances)}
	outcomes := mapped(runs, func(r replay.Run) replay.Outcome { return replay.Outcome{Run: r} })
	for i := range outcomes {
		y.moments = append(y.moments, moment{runs[i].Arrives, func() { y.waiting = append(y.waiting, &outcomes[i]) }})
	}
	for _, r := range runs {
		y.moments = append(y.moments, moment{at: r.Arrives + reserveAfter})
	}
	slices.SortStableFunc(y.moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	for len(y.moments) > 0 {
		next := y.moments[0]
		if y.moments = y.moments[1:]; next.change != nil {
			next.change()
		}
		y.waiting = slices.DeleteFunc(y.waiting, func(o *replay.Outcome) bool { return y.tryStart(o, next.at) })
	}
	return outcomes
}

func (y *yardstick) tryStart(o *replay.Outcome, now time.Duration) bool {
	tightest, closest := -1, 0
	for i := range y.used {
		if y.shortfall(i, o) < y.shortfall(closest, o) {
			closest = i
		}
		open := y.heldFor == nil || y.heldFor == o || y.held != i
		if open && y.shortfall(i, o) <= 0 && (tightest < 0 || y.room(i) < y.room(tightest)) {
			tightest = i
		}
	}
	if tightest < 0 {
		if y.heldFor == nil && now-o.Arrives >= reserveAfter {
			y.heldFor, y.held = o, closest
		}
		return false
	}
	if y.heldFor == o {
		y.heldFor = nil
	}
	o.Instance, o.Started, o.Finished = strconv.Itoa(tightest), now, now+o.Holds
	y.take(tightest, o.Size, +1)
	later, _ := slices.BinarySearchFunc(y.moments, o.Finished+1, func(m moment, at time.Duration) int { return cmp.Compare(m.at, at) })
	y.moments = slices.Insert(y.moments, later, moment{o.Finished, func() { y.take(tightest, o.Size, -1) }})
	return true
}

func (y *yardstick) take(instance int, size localecs.Resources, sign int) {
	used := &y.used[instance]
	used.CPU, used.Memory, used.GPU = used.CPU+sign*size.CPU, used.Memory+sign*size.Memory, used.GPU+sign*size.GPU
}

// left returns the part of each resource that an instance would have free beside a run.
func (y *yardstick) left(instance int, need localecs.Resources) (cpu, memory, gpu float64) {
	used, size := y.used[instance], y.size
	return per(size.CPU-used.CPU-need.CPU, size.CPU), per(size.Memory-used.Memory-need.Memory, size.Memory), per(size.GPU-used.GPU-need.GPU, max(size.GPU, 1))
}

// shortfall is the part of an instance that a run lacks of its scarcest resource.
func (y *yardstick) shortfall(instance int, o *replay.Outcome) float64 {
	cpu, memory, gpu := y.left(instance, o.Size)
	return -min(cpu, memory, gpu)
}

func (y *yardstick) room(instance int) float64 {
	cpu, memory, gpu := y.left(instance, localecs.Resources{})
	return cpu + memory + gpu
}
