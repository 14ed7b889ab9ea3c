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

// referenceScheduler is a simple scheduler to compare with. It has no latency, and
// takes runs that each fit an instance.
//
// It starts whatever fits, oldest first, where it fits tightest. The
// oldest run that has waited reserveAfter has one instance kept free of others.
type referenceScheduler struct {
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

// A moment is a change, if it has one, after which the scheduler looks at the waiting runs.
type moment struct {
	at     time.Duration
	change func()
}

func referenceOutcomes(runs []replay.Run, instances int, size localecs.Resources) []replay.Outcome {
	s := &referenceScheduler{size: size, used: make([]localecs.Resources, instances)}
	outcomes := mapped(runs, func(r replay.Run) replay.Outcome { return replay.Outcome{Run: r} })
	for i := range outcomes {
		arrive := func() { s.waiting = append(s.waiting, &outcomes[i]) }
		s.moments = append(s.moments, moment{at: runs[i].Arrives, change: arrive})
	}
	for _, r := range runs {
		s.moments = append(s.moments, moment{at: r.Arrives + reserveAfter})
	}
	slices.SortStableFunc(s.moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	for len(s.moments) > 0 {
		next := s.moments[0]
		s.moments = s.moments[1:]
		if next.change != nil {
			next.change()
		}
		var stillWaiting []*replay.Outcome
		for _, o := range s.waiting {
			if !s.tryStart(o, next.at) {
				stillWaiting = append(stillWaiting, o)
			}
		}
		s.waiting = stillWaiting
	}
	return outcomes
}

// tryStart starts a run if it fits, and else may hold an instance for it.
func (s *referenceScheduler) tryStart(o *replay.Outcome, now time.Duration) bool {
	instance, found := s.tightestFit(o)
	if !found {
		if s.heldFor == nil && now-o.Arrives >= reserveAfter {
			s.heldFor = o
			s.held = s.closestToFitting(o)
		}
		return false
	}
	if s.heldFor == o {
		s.heldFor = nil
	}
	o.Instance = strconv.Itoa(instance)
	o.Started = now
	o.Finished = now + o.Holds
	s.take(instance, o.Size, +1)
	s.schedule(moment{at: o.Finished, change: func() { s.take(instance, o.Size, -1) }})
	return true
}

// tightestFit returns the instance with the least room among those that can take a run.
func (s *referenceScheduler) tightestFit(o *replay.Outcome) (int, bool) {
	tightest := -1
	for i := range s.used {
		heldForAnother := s.heldFor != nil && s.heldFor != o && s.held == i
		fits := s.shortfall(i, o) <= 0
		if heldForAnother || !fits {
			continue
		}
		if tightest < 0 || s.room(i) < s.room(tightest) {
			tightest = i
		}
	}
	return tightest, tightest >= 0
}

func (s *referenceScheduler) closestToFitting(o *replay.Outcome) int {
	closest := 0
	for i := range s.used {
		if s.shortfall(i, o) < s.shortfall(closest, o) {
			closest = i
		}
	}
	return closest
}

// schedule adds a moment after all others of its time.
func (s *referenceScheduler) schedule(next moment) {
	later, _ := slices.BinarySearchFunc(s.moments, next.at+1, func(m moment, at time.Duration) int {
		return cmp.Compare(m.at, at)
	})
	s.moments = slices.Insert(s.moments, later, next)
}

func (s *referenceScheduler) take(instance int, size localecs.Resources, sign int) {
	used := &s.used[instance]
	used.CPU += sign * size.CPU
	used.Memory += sign * size.Memory
	used.GPU += sign * size.GPU
}

// left returns the part of each resource that an instance would have free beside a run.
func (s *referenceScheduler) left(instance int, need localecs.Resources) (cpu, memory, gpu float64) {
	used := s.used[instance]
	cpu = per(s.size.CPU-used.CPU-need.CPU, s.size.CPU)
	memory = per(s.size.Memory-used.Memory-need.Memory, s.size.Memory)
	gpu = per(s.size.GPU-used.GPU-need.GPU, max(s.size.GPU, 1))
	return cpu, memory, gpu
}

// shortfall is the part of an instance that a run lacks of its scarcest resource.
func (s *referenceScheduler) shortfall(instance int, o *replay.Outcome) float64 {
	cpu, memory, gpu := s.left(instance, o.Size)
	return -min(cpu, memory, gpu)
}

func (s *referenceScheduler) room(instance int) float64 {
	cpu, memory, gpu := s.left(instance, localecs.Resources{})
	return cpu + memory + gpu
}
