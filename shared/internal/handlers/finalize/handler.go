// Package finalize is the Finalizer function. ECS's events settle runs and wake
// lines, and a sweep every minute covers for whatever they miss.
package finalize

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

type finalizer struct{ *engine.Engine }

// New returns the function's handler.
func New(p platform.Platform) (lambda.Handler, error) {
	e, err := engine.New(p)
	if err != nil {
		return nil, err
	}
	return lambda.NewHandler(finalizer{e}.handle), nil
}

func (f finalizer) handle(ctx context.Context, event events.EventBridgeEvent) error {
	switch event.DetailType {
	case "ECS Task State Change":
		return f.taskChanged(ctx, event.Detail)
	case "ECS Container Instance State Change":
		return f.instanceChanged(ctx, event.Detail)
	case "Scheduled Event":
		return f.sweep(ctx)
	}
	return fmt.Errorf("no rule of the stack sends events of detail-type %q", event.DetailType)
}

func (f finalizer) taskChanged(ctx context.Context, detail []byte) error {
	state, err := ecsapi.ParseTaskEvent(detail)
	if err != nil {
		return err
	}
	task, ours := state.Observation(f.Stack.Name)
	// The wake goes first: the slot is idle until it arrives. A task that found
	// no room frees none.
	if state.LastStatus == "STOPPED" && state.Cluster() != "" && (task.Stop == nil || task.Stop.Cause != run.NeverPlaced) {
		f.Log.Fault("", f.WakeScope(ctx, wake.Wake{Scope: state.Cluster(), Room: state.Size(), Fargate: state.Fargate()}))
	}
	if !ours {
		return nil
	}
	record, err := f.Store.Load(ctx, task.Launch.Key)
	if err != nil || record.Run.Nonce != task.Launch.Nonce {
		return err
	}
	if err := f.Apply(ctx, record, run.Observe{Tasks: []run.Task{task}}); err != nil {
		return telemetry.WithRunID(record.Run.ID, err) // Lambda tries the event again
	}
	f.Log.Fault(record.Run.ID, errors.Join(f.Finish(ctx, record), f.deleteCluster(ctx, record)))
	return nil
}

// instanceChanged wakes a cluster's lines once for each instance that joins it.
// What frees room on an older instance is a task's stop, which has its own event.
func (f finalizer) instanceChanged(ctx context.Context, detail []byte) error {
	instance, err := ecsapi.ParseInstanceEvent(detail)
	if err != nil || instance.Cluster() == "" || !instance.Newcomer(f.Clock.Now()) {
		return err
	}
	seen, err := f.Store.Count(ctx, instance.ARN, 0)
	if err != nil || seen > 0 {
		return err
	}
	if err := f.WakeScope(ctx, wake.Wake{Scope: instance.Cluster(), Room: instance.Room()}); err != nil {
		return err // Lambda tries the event again, and finds the instance unseen
	}
	_, err = f.Store.Count(ctx, instance.ARN, 1)
	return err
}

// deleteCluster deletes the cluster of an ended run. The run is final and its
// name free already, so a refusal holds nothing up: the record just stays due.
func (f finalizer) deleteCluster(ctx context.Context, record *store.Record) error {
	if !record.Run.NeedsClusterDeleted() {
		return nil
	}
	before, name := f.Now(), record.Run.Cluster.Name
	if err := f.ECS.DeleteCluster(ctx, name, record.Key); err != nil {
		f.Log.ClusterKept(record.Run.ID, name, err)
		return nil
	}
	return f.Apply(ctx, record, run.ClusterGone{At: before})
}
