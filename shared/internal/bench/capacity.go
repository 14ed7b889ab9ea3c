package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"ecsq/shared/internal/local/sandbox"
)

func (b *bench) slotsJoin() error {
	const waiting, slots = 1000, 100
	for _, perInstance := range []int{100, 10, 1} {
		err := b.with(setup{}, func(t *trial) error {
			if err := t.send(mapped(drawJobs(b.seed, waiting), job.onInstances)...); err != nil {
				return err
			}
			// Long enough for every backoff to be at its longest.
			t.Pass(20*time.Minute + time.Duration(t.Random.Int64N(int64(time.Minute))))
			t.began = t.Clock.Now()
			t.addSlots(slots, perInstance)
			if err := t.passUntil("the cluster filled", func() bool { return len(t.ECS.Tasks()) >= slots }); err != nil {
				return err
			}
			b.atMost(fmt.Sprintf("full after, with %d × %d slots", slots/perInstance, perInstance), "%.1f s", t.launches()[slots-1].Seconds(), 10)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) fargateRate() error {
	const runs, fargateLimit = 5000, 20
	return b.with(setup{parameters: map[string]string{"LaunchRateShare": "100"}}, func(t *trial) error {
		if err := t.complete(mapped(drawJobs(b.seed, runs), job.onFargate)); err != nil {
			return err
		}
		calls := t.ECS.Counts()
		b.atMost("runs lost", "%.0f", float64(runs-t.succeeded()), 0)
		b.atLeast("launches a second, first send to last launch", "%.1f", runs/slices.Max(t.launches()).Seconds(), 0.9*fargateLimit)
		b.atMost("RunTask calls throttled", "%.1f%%", 100*per(calls.ThrottledRunTask, calls.RunTask), 5)
		return nil
	})
}

func (b *bench) longWait() error {
	const waiting, slots = 1000, 20
	return b.with(setup{}, func(t *trial) error {
		t.startWith(slots, slotsPerInstance)
		for i := range slots {
			if err := t.send(job{id: fmt.Sprint("holder-", i), slots: 1, holds: 2 * time.Hour}.onInstances()); err != nil {
				return err
			}
		}
		t.Pass(5 * time.Minute)
		before := t.ECS.Counts().RunTask
		if err := t.send(mapped(drawJobs(b.seed, waiting), job.onInstances)...); err != nil {
			return err
		}
		t.Pass(time.Hour)
		b.atMost("RunTask calls in the hour", "%.0f", float64(t.ECS.Counts().RunTask-before), 200)
		err := t.finish(slots + waiting)
		b.atMost("runs lost once room came", "%.0f", float64(slots+waiting-t.succeeded()), 0)
		return err
	})
}

// mixedSizes runs the same work twice, the second time behind a run that is
// larger than any instance.
func (b *bench) mixedSizes() error {
	const runs, slots, perInstance = 400, 40, 8
	jobs, random := drawJobs(b.seed, runs), rand.New(rand.NewPCG(b.seed, 2))
	for i := range jobs {
		jobs[i].slots = []int{1, 1, 1, 1, 1, 1, 1, 2, 2, 4}[random.IntN(10)]
	}
	giant := job{id: "giant", slots: 2 * perInstance, holds: time.Minute}

	var took []float64
	for _, work := range [][]job{jobs, append([]job{giant}, jobs...)} {
		err := b.with(setup{}, func(t *trial) error {
			t.startWith(slots, perInstance)
			if err := t.send(mapped(work, job.onInstances)...); err != nil {
				return err
			}
			if err := t.finish(runs); err != nil {
				return err
			}
			if took = append(took, slices.Max(t.stops()).Seconds()); len(work) > runs {
				b.atMost("other runs lost", "%.0f", float64(runs-t.succeeded()), 0)
				b.note("RunTask calls a run", "%.2f", per(t.ECS.Counts().RunTask, runs))
				b.noteWaitsBySize(t)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	var slotSeconds float64
	for _, j := range jobs {
		slotSeconds += float64(j.slots) * j.holds.Seconds()
	}
	b.note("with it, without it, and packed without a gap", "%.0f s, %.0f s, %.0f s", took[1], took[0], slotSeconds/slots)
	b.atMost("time against the same work without it", "%.3f", took[1]/took[0], 1.03)
	return nil
}

func (b *bench) noteWaitsBySize(t *trial) {
	waits := map[int][]time.Duration{}
	for _, task := range t.ECS.Tasks() {
		size := task.Resources.CPU / sandbox.Slot.CPU
		waits[size] = append(waits[size], task.PlacedAt.Sub(t.began))
	}
	for _, size := range slices.Sorted(maps.Keys(waits)) {
		b.note(fmt.Sprintf("wait of the %d runs of size %d: median, longest", len(waits[size]), size),
			"%.0f s, %.0f s", percentile(waits[size], 50).Seconds(), percentile(waits[size], 100).Seconds())
	}
}
