package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/local/localecs"
)

// idleRow sends runs at once to an idle stack that has room for them all.
func idleRow(seeds int, counts ...int) func(*bench) error {
	return func(b *bench) error {
		for _, count := range counts {
			var took []time.Duration
			for n := range seeds {
				on := b.reseeded(n)
				err := on.with(setup{}, func(t *trial) error {
					t.startWith(slices.Max(counts), slotsPerInstance)
					t.Pass(time.Duration(t.Random.Int64N(int64(time.Minute)))) // to any moment between two sweeps
					t.began = t.Clock.Now()
					if err := t.send(mapped(drawJobs(on.seed, count), job.onInstances)...); err != nil {
						return err
					}
					err := t.untilLaunched(count)
					took = append(took, slices.Max(append(t.launches(), 0)))
					return err
				})
				if err != nil {
					return err
				}
			}
			b.atMost(fmt.Sprintf("%d runs are launched after, worst of %d seeds", count, seeds), "%.1f s", slices.Max(took).Seconds(), 10)
		}
		return nil
	}
}

// othersRow has a cluster in which tasks that are not ecsq's keep stopping.
func othersRow(runs int, watch time.Duration, stopsPerSecond ...int) func(*bench) error {
	return func(b *bench) error {
		for _, rate := range stopsPerSecond {
			b.note(fmt.Sprint(rate, " stops a second"), "")
			if err := b.with(setup{}, func(t *trial) error { return b.besideOthers(t, runs, rate, watch) }); err != nil {
				return err
			}
		}
		return nil
	}
}

func (b *bench) besideOthers(t *trial, runs, rate int, watch time.Duration) error {
	const sizes = 10
	t.startWith(200, slotsPerInstance)
	for i := range sizes {
		tooLarge := job{id: fmt.Sprint("large-", i), slots: slotsPerInstance + 1 + i, holds: time.Minute}
		if err := t.send(tooLarge.onInstances()); err != nil {
			return err
		}
	}
	t.Pass(2 * time.Minute)
	t.startOthers(rate)
	t.Pass(5 * time.Second)
	callsBefore := t.TotalCalls()
	stopsBefore := t.stopped
	t.Pass(watch)
	calls := t.TotalCalls() - callsBefore
	stops := t.stopped - stopsBefore
	if float64(stops) < 0.9*float64(rate)*watch.Seconds() {
		return fmt.Errorf("only %d of the others' tasks stopped in %v", stops, watch)
	}
	b.atMost("  AWS calls a stop", "%.2f", per(calls, stops), 3)

	t.began = t.Clock.Now()
	if err := t.send(mapped(drawJobs(b.seed, runs), job.onFargate)...); err != nil {
		return err
	}
	// There is no telling how long a scheduler that misses the target would take.
	const (
		target   = 30 * time.Second
		patience = 50 * time.Second
	)
	for len(t.launches()) < runs && t.Clock.Now().Sub(t.began) < patience {
		t.Pass(time.Second)
	}
	what := fmt.Sprintf("  %d Fargate runs are launched after", runs)
	if launches := t.launches(); len(launches) < runs {
		b.judge(what, fmt.Sprintf("%d in %v", len(launches), patience), fmt.Sprintf("≤ %.1f s", target.Seconds()), false)
	} else {
		b.atMost(what, "%.1f s", slices.Max(launches).Seconds(), target.Seconds())
	}
	return nil
}

// others is the startedBy of tasks that are not ecsq's.
const others = "others"

// startOthers starts tasks ten to a call, for ever, which stop evenly at a rate a second.
func (t *trial) startOthers(rate int) {
	const perCall = 10
	gap := time.Second / time.Duration(rate)
	started := 0
	t.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if task.StartedBy != others {
			return localecs.DefaultScript(task)
		}
		started++
		return localecs.Behaviour{StartAfter: pending, RunFor: time.Second + time.Duration(started%perCall)*gap}
	}
	client := ecs.NewFromConfig(t.Config())
	input := runTaskInput(replay.Run{Size: sizeOf(1)}, others)
	input.Count = aws.Int32(perCall)
	var tick func()
	tick = func() {
		t.Clock.Go(func() {
			fresh := *input                                     // the SDK gives each its own token
			_, _ = client.RunTask(context.Background(), &fresh) // the caller counts the stops
		})
		t.Clock.After(perCall*gap, tick)
	}
	tick()
}
