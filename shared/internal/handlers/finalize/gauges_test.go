package finalize

import (
	"testing"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

func TestAQueuedRunCountsOnceWhetherItWasReadOrCounted(t *testing.T) {
	now := run.At(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC))
	read := []*store.Unfinished{
		{Summary: run.Summary{Gauge: run.Gauge{Cluster: "batch", Share: "ml", Waiting: 1, Queued: true, Since: now.Add(-time.Hour)}}},
		{Summary: run.Summary{Gauge: run.Gauge{Cluster: "batch", Share: "ml", Waiting: 1, Since: now}}, DueAt: now.Add(time.Minute)}, // before a retry
		{Summary: run.Summary{Gauge: run.Gauge{Cluster: "batch", Share: "etl", Active: 1}}},
	}
	for want, counted := range map[int][]run.Gauge{2: nil, 25_001: {{Cluster: "batch", Share: "ml", Waiting: 25_000}}} {
		got := sumGauges("", read, counted, nil, now)
		if got.Waiting != want || got.InCluster["batch"].Waiting != want || got.InShare["ml"].Waiting != want || got.Running != 1 || got.OldestWait != time.Hour {
			t.Errorf("got %+v, want %d waiting, for up to an hour, and 1 running", got, want)
		}
	}
}
