package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

func (e *Engine) stopTasks(ctx context.Context, record *store.Record) ([]run.Effect, error) {
	tasks := record.Run.ToStop()
	if len(tasks) == 0 {
		return nil, nil
	}
	reason := "exchanged for another task"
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
	if record.Run.Member != nil { // an array's cancel has many more to stop
		err = errors.Join(err, e.Clock.Sleep(ctx, stopPause))
	}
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
