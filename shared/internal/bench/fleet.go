package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/cli/replay"
)

// forDays is how long a task holds its room if it is to outlast a trial.
const forDays = 72 * time.Hour

// fleetRow has instances of one slot. A backlog of short runs keeps some of them full
// for a time, and others' tasks fill the rest, which spares the trial most of its CPU.
func fleetRow(slots int, busy time.Duration, sizes ...int) func(*bench) error {
	return func(b *bench) error {
		for _, instances := range sizes {
			b.note(fmt.Sprint(instances, " instances"), "")
			err := b.with(setup{}, func(t *trial) error {
				t.addSlots(instances, 1)
				if err := t.fillWithOthers(instances - slots); err != nil {
					return err
				}
				t.beginOnceSettled()
				return b.churn(t, slots, busy)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// fillWithOthers starts tasks of one slot that are not ecsq's, and never end.
func (t *trial) fillWithOthers(tasks int) error {
	const perCall = 10
	client := ecs.NewFromConfig(t.Config())
	for ; tasks > 0; tasks -= perCall {
		input := runTaskInput(replay.Run{Size: sizeOf(1), Holds: forDays}, others)
		input.Count = aws.Int32(int32(min(tasks, perCall)))
		out, err := client.RunTask(context.Background(), input)
		if err != nil {
			return err
		}
		if len(out.Failures) > 0 {
			return fmt.Errorf("ECS had no room for others' tasks: %s", aws.ToString(out.Failures[0].Reason))
		}
		t.Pass(100 * time.Millisecond) // to stay below ECS's rate
	}
	return nil
}

// churn counts ECS's reads from the first run's arrival to the last one's launch.
func (b *bench) churn(t *trial, slots int, busy time.Duration) error {
	jobs := drawJobs(b.seed, slots*int(1+busy/time.Minute))
	readsBefore := t.instanceReads()
	if err := t.send(mapped(jobs, job.onInstances)...); err != nil {
		return err
	}
	if err := t.passUntil("all runs were launched", func() bool { return len(t.tasks()) >= len(jobs) }); err != nil {
		return err
	}
	reads := t.instanceReads() - readsBefore
	took := t.Clock.Now().Sub(t.began)
	if err := t.finish(len(jobs)); err != nil {
		return err
	}
	if lost := len(jobs) - t.succeeded(); lost > 0 {
		return fmt.Errorf("%d runs did not succeed", lost)
	}
	idle := refillDelays(t.launches(), t.stops(), slots)
	b.atMost("  calls a second that list or describe them", "%.2f", float64(reads)/took.Seconds(), 5)
	b.atMost("  from a freed slot to the next launch, p99", "%.2f s", replay.Percentile(idle, 99).Seconds(), 2)
	b.atMost("  RunTask calls a task", "%.3f", per(t.Calls()["ecs:RunTask"], len(jobs)), mostRunTaskCalls)
	return nil
}

func (t *trial) instanceReads() int {
	calls := t.Calls()
	return calls["ecs:ListContainerInstances"] + calls["ecs:DescribeContainerInstances"]
}

// readsRow plays the same short runs in one share and in two, beside runs that keep
// running. With two, the scheduler must know what each share uses, but it should not
// read all the running runs again to learn that.
func readsRow(runs int, runningCounts ...int) func(*bench) error {
	return func(b *bench) error {
		for _, running := range runningCounts {
			one, err := b.readsBeside(running, runs, []string{"a"})
			if err != nil {
				return err
			}
			two, err := b.readsBeside(running, runs, []string{"a", "b"})
			if err != nil {
				return err
			}
			b.note(fmt.Sprintf("%d running: read units a run, one share and two", running), "%.1f, %.1f", one, two)
			b.atMost("  two shares against one", "%.2f", two/one, 1.25)
		}
		return nil
	}
}

// readsBeside returns DynamoDB's read units for each short run. The shares take turns in all runs.
func (b *bench) readsBeside(running, runs int, shares []string) (float64, error) {
	const (
		instances = 10
		slots     = 20
	)
	requests := func(jobs []job) []string {
		bodies := make([]string, len(jobs))
		for i, j := range jobs {
			bodies[i] = fmt.Sprintf(`{"share":%q,%s`, shares[i%len(shares)], j.onInstances()[1:])
		}
		return bodies
	}
	long := make([]job, running)
	for i := range long {
		long[i] = job{id: fmt.Sprint("long-", i), slots: 1, holds: forDays}
	}
	return measured(b, setup{}, func(t *trial) (float64, error) {
		t.startWith(running+slots, (running+slots)/instances)
		if err := t.send(requests(long)...); err != nil {
			return 0, err
		}
		if err := t.untilLaunched(running); err != nil {
			return 0, err
		}
		t.Pass(time.Minute)
		before := t.Dynamo.Usage().ReadUnits
		if err := t.complete(requests(drawJobs(b.seed, runs))); err != nil {
			return 0, err
		}
		if lost := runs - t.succeeded(); lost > 0 {
			return 0, fmt.Errorf("%d runs did not succeed", lost)
		}
		return (t.Dynamo.Usage().ReadUnits - before) / float64(runs), nil
	})
}
