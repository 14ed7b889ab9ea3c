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
func (f *finalizer) reportGauges(ctx context.Context, entries []*store.Unfinished, cut bool, pools []*store.Pool) error {
	var queues []*store.Queue
	if cut {
		queues = countableQueues(pools)
	}
	counted := make([]run.Gauge, len(queues))
	err := f.engine.Parallel(len(queues), engine.Width, func(i int) (err error) {
		counted[i], err = f.countQueue(ctx, queues[i])
		return err
	})
	if err != nil {
		return err
	}
	f.engine.Log.Gauges(sumGauges(f.engine.Stack.DefaultCluster, entries, counted, pools, f.engine.Now()))
	return nil
}

// countableQueues returns the queues whose runs a sweep may have left unread.
func countableQueues(pools []*store.Pool) []*store.Queue {
	var queues []*store.Queue
	for _, pool := range pools {
		for _, queue := range pool.Queues {
			if queue.Occupied() && queue.RunSize != nil { // else its runs have tasks, and were read
				queues = append(queues, queue)
			}
		}
	}
	return queues
}

func (f *finalizer) countQueue(ctx context.Context, queue *store.Queue) (run.Gauge, error) {
	waiting, err := f.engine.Store.CountEntries(ctx, queue.ID, run.SortKey{})
	gauge := run.Gauge{Share: queue.Share, Waiting: waiting}
	if !strings.HasPrefix(queue.Cluster, plan.OwnClusterPrefix) {
		gauge.Cluster = queue.Cluster
	}
	return gauge, err
}

// isQueued reports whether a run is in a wait queue, and has no task.
func isQueued(entry *store.Unfinished, now run.Instant) bool {
	if entry.Summary.Gauge.Queued {
		return true
	}
	// The first release did not mark its queued runs, but only those wait so long with no task.
	waitsWithoutTask := entry.Summary.Gauge.Since != 0 && !entry.Summary.HasTasks()
	return waitsWithoutTask && entry.DueAt.Since(now) > run.LastRecheck
}

// sumGauges adds up the runs that were read and the queues that were counted, if
// any. A queued run is then in both, and counts once.
func sumGauges(defaultCluster string, entries []*store.Unfinished, counted []run.Gauge, pools []*store.Pool, now run.Instant) *telemetry.Gauges {
	gauges := telemetry.NewGauges(defaultCluster)
	for _, entry := range entries {
		summary := entry.Summary
		if len(counted) > 0 && isQueued(entry, now) {
			summary.Gauge.Waiting = 0
		}
		gauges.Add(summary, now)
	}
	for _, queue := range counted {
		gauges.Add(run.Summary{Gauge: queue}, now)
	}
	for _, pool := range pools {
		if !pool.Occupied() {
			continue
		}
		for _, hold := range pool.State.Holds {
			gauges.Held += len(hold.Instances())
			gauges.Idle = gauges.Idle.Plus(hold.Idle, 1)
		}
	}
	return gauges
}
