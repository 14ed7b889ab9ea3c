package finalize

import (
	"context"
	"strings"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// reportGauges counts the unfinished runs. If there were too many to read, those
// left out are in queues, whose lengths DynamoDB can count without sending them.
func (f finalizer) reportGauges(ctx context.Context, entries []store.Unfinished, cut bool, pools []*store.Pool) error {
	gauges, now := telemetry.NewGauges(f.Stack.DefaultCluster), f.Now()
	for _, entry := range entries {
		// Format 1 did not mark its queued runs, but only those wait with no task.
		queued := entry.Gauge.Queued || entry.Gauge.Since != 0 && !entry.Gauge.HasTasks() && entry.DueAt.Since(now) > run.LastRecheck
		if cut && queued {
			entry.Gauge.Waiting = 0
		}
		gauges.Add(entry.Gauge, now)
	}
	var queues []*store.Queue
	for _, pool := range pools {
		if hold := pool.State.Hold; hold != nil && pool.Occupied() {
			gauges.Held, gauges.Idle = gauges.Held+1, gauges.Idle.Plus(hold.Idle, 1)
		}
		for _, queue := range pool.Queues {
			if cut && queue.Occupied() && queue.RunSize != nil { // else its runs have tasks, and were read
				queues = append(queues, queue)
			}
		}
	}
	lengths := make([]int, len(queues))
	err := f.Parallel(len(queues), engine.Width, func(i int) (err error) {
		lengths[i], err = f.Store.CountEntries(ctx, queues[i].ID, "")
		return err
	})
	if err != nil {
		return err
	}
	for i, queue := range queues {
		entry := run.Gauge{Waiting: lengths[i], Share: queue.Share}
		if !strings.HasPrefix(queue.Cluster, plan.OwnClusterPrefix) {
			entry.Cluster = queue.Cluster
		}
		gauges.Add(entry, now)
	}
	f.Log.Gauges(gauges)
	return nil
}
