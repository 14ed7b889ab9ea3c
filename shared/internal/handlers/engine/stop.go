package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// RunTask and StopTask share one of ECS's buckets, which holds 100 calls and
// refills at 40 a second. Stops take what launches cannot, and most of the burst.
const (
	bucketRate = 40
	stopBurst  = 80
	// InstanceLaunchRate is how many launches a second a LaunchRateShare of 100 allows.
	InstanceLaunchRate = 30
)

// reserveStops returns when so many tasks may be stopped.
func (e *Engine) reserveStops(ctx context.Context, n int) run.Instant {
	interval := time.Duration(float64(time.Second) / (bucketRate - InstanceLaunchRate*e.Stack.LaunchRateShare/100))
	at, err := e.Store.Reserve(ctx, "stops", time.Duration(n)*interval)
	if e.Log.Fault("", err); err != nil {
		return 0 // a throttle costs less than a task left running
	}
	return at.Add(-stopBurst * interval)
}

func (e *Engine) stopTasks(ctx context.Context, record *store.Record) ([]run.Effect, error) {
	tasks := record.Run.ToStop()
	if len(tasks) == 0 || record.Run.StopAt > e.Now() {
		return nil, nil
	}
	if record.Run.StopAt == 0 {
		if at := e.reserveStops(ctx, len(tasks)); at > e.Now() {
			return e.save(ctx, record, run.DeferStop{Until: at})
		}
	}
	reason := "exchanged for another task, or no longer needed"
	if ending := record.Run.Ending; ending != nil {
		reason = fmt.Sprintf("the run is %s %s", ending.Status, ending.Reason)
	}
	cluster := record.Run.ClusterName(record.Plan)
	replies := make([]*run.Task, len(tasks))
	err := e.Parallel(len(tasks), Width, func(i int) (err error) {
		replies[i], err = e.ECS.Stop(ctx, cluster, tasks[i], reason)
		return err
	})
	var stopping run.Observe
	for _, reply := range replies {
		if reply != nil {
			stopping.Tasks = append(stopping.Tasks, *reply)
		}
	}
	effects, saveErr := e.save(ctx, record, stopping)
	return effects, errors.Join(err, saveErr)
}

// stopStrays stops tasks that carry a run's token but fill none of its slots.
// Nearly all are late news of a task that has stopped since, so it asks first.
func (e *Engine) stopStrays(ctx context.Context, record *store.Record, strays []string) error {
	return Each(e, strays, func(arn string) error {
		cluster := cmp.Or(ecsapi.ClusterOfTask(arn), record.Run.ClusterName(record.Plan))
		known, err := e.ECS.Describe(ctx, cluster, []string{arn})
		if err != nil || known[arn].StopRequested {
			return err
		}
		stopped, err := e.ECS.Stop(ctx, cluster, arn, "its run has moved on without it")
		if stopped != nil {
			e.Log.Stray(record.Run.ID, arn)
		}
		return err
	})
}
