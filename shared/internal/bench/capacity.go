package main

import (
	"fmt"
	"slices"
	"time"
)

func (b *bench) slotsJoin() error {
	const (
		waiting = 1000
		slots   = 100
	)
	for _, perInstance := range []int{100, 10, 1} {
		err := b.with(setup{}, func(t *trial) error {
			if err := t.send(mapped(drawJobs(b.seed, waiting), job.onInstances)...); err != nil {
				return err
			}
			// Long enough for every backoff to be at its longest.
			t.Pass(20*time.Minute + time.Duration(t.Random.Int64N(int64(time.Minute))))
			t.began = t.Clock.Now()
			t.addSlots(slots, perInstance)
			if err := t.untilLaunched(slots); err != nil {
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
	const (
		runs         = 5000
		fargateLimit = 20
	)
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
	const (
		waiting = 1000
		slots   = 20
	)
	return b.with(setup{}, func(t *trial) error {
		t.startWith(slots, slotsPerInstance)
		for i := range slots {
			holder := job{id: fmt.Sprint("holder-", i), slots: 1, holds: 2 * time.Hour}
			if err := t.send(holder.onInstances()); err != nil {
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
