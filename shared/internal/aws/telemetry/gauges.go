package telemetry

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

// maxClusters bounds the per-cluster metrics of one sweep.
const maxClusters = 20

// Gauges is what a sweep counted.
type Gauges struct {
	Waiting, Running int
	OldestWait       time.Duration
	// WaitingIn leaves out runs' own clusters, each of which would be a new metric.
	WaitingIn map[string]int
}

// Add counts one run.
func (c *Gauges) Add(entry run.Gauge, now run.Instant) {
	c.Waiting += entry.Waiting
	c.Running += entry.Active
	if entry.Since != 0 {
		c.OldestWait = max(c.OldestWait, now.Since(entry.Since))
	}
	if entry.Cluster != "" {
		c.WaitingIn[entry.Cluster] += entry.Waiting // a busy cluster with none waiting reports 0
	}
}

// Gauges logs the gauges of the stack and of its busiest clusters.
func (l *Log) Gauges(c Gauges) {
	l.write(slog.LevelInfo, "census", nil, &measurement{values: []value{
		{Name: "Waiting", amount: float64(c.Waiting)},
		{Name: "Running", amount: float64(c.Running)},
		{"OldestWait", "Seconds", c.OldestWait.Seconds()},
	}})
	clusters := slices.SortedFunc(maps.Keys(c.WaitingIn), func(a, b string) int {
		return cmp.Or(c.WaitingIn[b]-c.WaitingIn[a], cmp.Compare(a, b))
	})
	for _, cluster := range clusters[:min(len(clusters), maxClusters)] {
		waiting := &measurement{values: []value{{Name: "Waiting", amount: float64(c.WaitingIn[cluster])}}}
		l.write(slog.LevelInfo, "cluster census", nil, waiting.by("Cluster", cluster))
	}
}

// QueueWaits logs what a line of waiting runs last heard from ECS.
func (l *Log) QueueWaits(id run.QueueID, cause string) {
	l.write(slog.LevelInfo, "line waits", []slog.Attr{slog.String("cluster", id.Scope()), slog.String("detail", cause)}, nil)
}

// Swept logs a sweep that could read all that was due.
func (l *Log) Swept(checked, stuckClusters int) {
	l.write(slog.LevelInfo, "swept", []slog.Attr{slog.Int("checked", checked)}, &measurement{values: []value{
		{Name: "Sweeps", amount: 1},
		{Name: "StuckClusters", amount: float64(stuckClusters)},
	}})
}
