package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
)

// history plays a pool through time, with no latency: drawn runs arrive, and hold
// their room for a while.
type history struct {
	*testing.T
	random *rand.Rand
	pool
	sizes []run.Size
	// endsAt is when each of the active runs stops.
	endsAt map[run.Key]run.Instant
	drawn  int
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{T: t, random: rand.New(rand.NewPCG(seed, 0)), endsAt: map[run.Key]run.Instant{}}
	h.pool = on(nil)
	h.Now, h.page = now, 1+h.random.IntN(8)
	h.Shares = run.Shares{"ml": {Weight: 1 + h.random.IntN(4)}}
	for i := range 1 + h.random.IntN(4) {
		size := slots(4 + h.random.IntN(5))
		size.GPU = 2 * h.random.IntN(3)
		h.Instances = append(h.Instances, Instance{ID: fmt.Sprint("i", i), Registered: size, Free: size})
	}
	for range 2 + h.random.IntN(5) {
		h.sizes = append(h.sizes, run.Size{CPU: 512 << h.random.IntN(5), Memory: 1024 << h.random.IntN(4), GPU: h.random.IntN(6) / 4})
	}
	return h
}

func (h *history) arrive(size run.Size, priority int) {
	h.drawn++
	j := job{id: fmt.Sprint("r", h.drawn), size: size, priority: priority, share: []string{"", "ml", "etl"}[h.random.IntN(3)], waited: now.Since(h.Now)}
	if h.random.IntN(2) == 0 {
		j.timeout = time.Duration(2+h.random.IntN(20)) * time.Minute
	}
	h.jobs = append(h.jobs, j)
}

func (h *history) instance(id string) *Instance {
	return &h.Instances[slices.IndexFunc(h.Instances, func(i Instance) bool { return i.ID == id })]
}

// step ends the runs that are due, and then makes a decision, checks it and carries it out.
func (h *history) step() {
	h.Now = h.Now.Add(time.Minute)
	h.active = slices.DeleteFunc(h.active, func(a Active) bool {
		if h.endsAt[a.Key] > h.Now {
			return false
		}
		h.instance(a.Instance).Free = h.instance(a.Instance).Free.Plus(a.Size, 1)
		return true
	})
	before := slices.Clone(h.Instances)
	d, _ := h.decide()
	if !slices.Equal(before, h.Instances) {
		h.Fatal("the decision changed its snapshot")
	}
	h.readsAsIfWhole(d)
	for _, launch := range d.Launches {
		if len(launch.Instances) > 0 { // else it doubts the instances, and ECS says no
			h.start(launch)
		}
	}
	h.Memory = d.Memory
	h.nothingIdles()
}

func (h *history) readsAsIfWhole(d Decision) {
	whole, _ := h.with(func(p *pool) { p.page = len(p.jobs) + 1 }).decide()
	if diff := cmp.Diff(launched(whole), launched(d)); diff != "" {
		h.Fatalf("reading %d runs at a time changes the launches:\n%s", h.page, diff)
	}
}

func (h *history) start(launch Launch) {
	at := slices.IndexFunc(h.jobs, func(j job) bool { return j.entry() == launch.Run })
	if at < 0 {
		h.Fatalf("%s is launched twice", launch.Run.Key)
	}
	j, instance := h.jobs[at], h.instance(launch.Instances[0].ID)
	if !instance.Free.Covers(j.size) {
		h.Fatalf("%s needs %v, and %s has %v", j.id, j.size, instance.ID, instance.Free)
	}
	instance.Free, h.jobs = instance.Free.Plus(j.size, -1), slices.Delete(h.jobs, at, at+1)
	active, lasts := running(instance.ID, j.share, j.size, 0), time.Duration(1+h.random.IntN(15))*time.Minute
	if active.Key = launch.Run.Key; j.timeout > 0 {
		active.EndsBy, lasts = h.Now.Add(j.timeout), min(lasts, j.timeout)
	}
	h.active, h.endsAt[active.Key] = append(h.active, active), h.Now.Add(lasts)
}

func (h *history) nothingIdles() {
	for _, j := range h.jobs {
		for _, instance := range h.Instances {
			if hold := h.Memory.Hold; instance.Free.Covers(j.size) && (hold == nil || hold.Instance != instance.ID || hold.Run == j.entry()) {
				h.Fatalf("%s waits, although %s has room for it; the hold is %+v", j.id, instance.ID, hold)
			}
		}
	}
}

func (h *history) anySize() run.Size { return h.sizes[h.random.IntN(len(h.sizes))] }

func forSeeds(t *testing.T, seeds uint64, play func(*history)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { play(newHistory(t, seed)) })
	}
}

func TestNoInstanceIsOverfilledAndNoRoomIdlesOutsideAHold(t *testing.T) {
	forSeeds(t, 150, func(h *history) {
		for range 60 {
			for range h.random.IntN(4) {
				h.arrive(h.anySize(), h.random.IntN(3))
			}
			h.step()
		}
	})
}

// Small runs of every share keep the instances full, so that a whole one is never
// free by chance.
func TestNoRunThatCanFitWaitsForEver(t *testing.T) {
	forSeeds(t, 100, func(h *history) {
		keepBusy := func() {
			for len(h.jobs) < 40 {
				h.arrive(slots(1), 0)
			}
			h.step()
		}
		for range 20 {
			keepBusy()
		}
		for _, size := range append(h.sizes, h.Instances[0].Registered) {
			if slices.ContainsFunc(h.Instances, func(i Instance) bool { return i.Registered.Covers(size) }) {
				h.arrive(size, 0)
			}
		}
		waiting := slices.Clone(h.jobs)
		for minutes := 0; len(waiting) > 0; minutes++ {
			if minutes == 12*60 {
				h.Fatalf("after 12 hours, %+v still wait", waiting)
			}
			keepBusy()
			waiting = slices.DeleteFunc(waiting, func(j job) bool { return !slices.Contains(h.jobs, j) })
		}
	})
}
