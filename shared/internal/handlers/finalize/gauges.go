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
func (f finalizer) reportGauges(ctx context.Context, entries []*store.Unfinished, cut bool, pools []*store.Pool) error {
	var queues []*store.Queue
	for _, pool := range pools {
		for _, queue := range pool.Queues {
			if cut && queue.Occupied() && queue.RunSize != nil { // else its runs have tasks, and were read
				queues = append(queues, queue)
			}
		}
	}
	counted := make([]run.Gauge, len(queues))
	err := f.Parallel(len(queues), engine.Width, func(i int) (err error) {
		if counted[i].Share = queues[i].Share; !strings.HasPrefix(queues[i].Cluster, plan.OwnClusterPrefix) {
			counted[i].Cluster = queues[i].Cluster
		}
		counted[i].Waiting, err = f.Store.CountEntries(ctx, queues[i].ID, run.SortKey{})
		return err
	})
	if err == nil {
		f.Log.Gauges(sumGauges(f.Stack.DefaultCluster, entries, counted, pools, f.Now()))
	}
	return err
}

// sumGauges adds up the runs that were read and the queues that were counted, if
// any. A queued run is then in both, and counts once.
func sumGauges(defaultCluster string, entries []*store.Unfinished, counted []run.Gauge, pools []*store.Pool, now run.Instant) *telemetry.Gauges {
	gauges := telemetry.NewGauges(defaultCluster)
	for _, entry := range entries {
		// The first release did not mark its queued runs, but only those wait with no task.
		queued := entry.Summary.Gauge.Queued || entry.Summary.Gauge.Since != 0 && !entry.Summary.HasTasks() && entry.DueAt.Since(now) > run.LastRecheck
		if len(counted) > 0 && queued {
			entry.Summary.Gauge.Waiting = 0
		}
		gauges.Add(entry.Summary, now)
	}
	for _, queue := range counted {
		gauges.Add(run.Summary{Gauge: queue}, now)
	}
	for _, pool := range pools {
		if hold := pool.State.Hold; hold != nil && pool.Occupied() {
			gauges.Held, gauges.Idle = gauges.Held+1, gauges.Idle.Plus(hold.Idle, 1)
		}
	}
	return gauges
}
