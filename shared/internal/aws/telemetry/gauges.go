package telemetry

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

// maxDimensions bounds the clusters, and the shares, that one sweep gives metrics for.
const maxDimensions = 20

// Gauges is what a sweep counted.
type Gauges struct {
	Runs
	// InCluster leaves out runs' own clusters, each of which would be a new metric.
	InCluster, InShare map[string]Runs
	// Held counts the instances that are held for a large run, and Idle is what they have free.
	Held int
	Idle run.Size
}

// Runs counts some unfinished runs.
type Runs struct {
	Waiting, Running int
	OldestWait       time.Duration
	// InUse is the room of those that run.
	InUse run.Size
}

func (r Runs) plus(entry run.Summary, now run.Instant) Runs {
	r.Waiting += entry.Gauge.Waiting
	r.Running += entry.Gauge.Active
	r.InUse = r.InUse.Plus(entry.Taken(), 1)
	if entry.Gauge.Since != 0 {
		r.OldestWait = max(r.OldestWait, now.Since(entry.Gauge.Since))
	}
	return r
}

// NewGauges returns gauges that report 0 for a cluster, unless it is "".
func NewGauges(cluster string) *Gauges {
	g := &Gauges{InCluster: map[string]Runs{}, InShare: map[string]Runs{}}
	g.Add(run.Summary{Gauge: run.Gauge{Cluster: cluster}}, 0)
	return g
}

// Add counts an entry of the due index.
func (g *Gauges) Add(entry run.Summary, now run.Instant) {
	g.Runs = g.plus(entry, now)
	if entry.Gauge.Cluster != "" {
		g.InCluster[entry.Gauge.Cluster] = g.InCluster[entry.Gauge.Cluster].plus(entry, now)
	}
	if entry.Gauge.Waiting+entry.Gauge.Active > 0 {
		g.InShare[entry.Gauge.ShareName()] = g.InShare[entry.Gauge.ShareName()].plus(entry, now)
	}
}

func (r Runs) waiting() value { return value{Name: "Waiting", amount: float64(r.Waiting)} }

func (r Runs) values() []value {
	return []value{
		r.waiting(),
		{Name: "Running", amount: float64(r.Running)},
		{Name: "OldestWait", Unit: "Seconds", amount: r.OldestWait.Seconds()},
	}
}

func sizeValues(prefix string, size run.Size) []value {
	return []value{
		{Name: prefix + "Cpu", amount: float64(size.CPU)},
		{Name: prefix + "Memory", Unit: "Megabytes", amount: float64(size.Memory)},
		{Name: prefix + "Gpu", amount: float64(size.GPU)},
	}
}

func busiest(runs map[string]Runs) []string {
	names := slices.SortedFunc(maps.Keys(runs), func(a, b string) int {
		return cmp.Or(runs[b].Waiting-runs[a].Waiting, runs[b].Running-runs[a].Running, cmp.Compare(a, b))
	})
	return names[:min(len(names), maxDimensions)]
}

// Gauges logs the gauges of the stack and of its busiest clusters and shares.
// Each metric is billed, so a stack with no shares or holds has none for them.
func (l *Log) Gauges(g *Gauges) {
	l.write(slog.LevelInfo, "census", nil, measurementOf(g.values()...))
	for _, cluster := range busiest(g.InCluster) {
		waiting := g.InCluster[cluster].waiting()
		l.write(slog.LevelInfo, "cluster census", nil, measurementOf(waiting).by("Cluster", cluster))
	}
	if shares := busiest(g.InShare); !slices.Equal(shares, []string{run.DefaultShare}) {
		for _, share := range shares {
			runs := g.InShare[share]
			values := append(runs.values(), sizeValues("Used", runs.InUse)...)
			l.write(slog.LevelInfo, "share census", nil, measurementOf(values...).by("Share", share))
		}
	}
	if g.Held > 0 {
		values := append(sizeValues("Held", g.Idle), value{Name: "HeldInstances", amount: float64(g.Held)})
		l.write(slog.LevelInfo, "held", nil, measurementOf(values...))
	}
}

// QueueWaits logs why some of a share's runs wait in a cluster.
func (l *Log) QueueWaits(cluster, share, message string) {
	l.write(slog.LevelInfo, "line waits", []slog.Attr{slog.String("cluster", cluster), slog.String("share", share), slog.String("detail", message)}, nil)
}

// Swept logs a sweep that could read all that was due.
func (l *Log) Swept(checked, stuckClusters int) {
	l.write(slog.LevelInfo, "swept", []slog.Attr{slog.Int("checked", checked)}, &measurement{values: []value{
		{Name: "Sweeps", amount: 1},
		{Name: "StuckClusters", amount: float64(stuckClusters)},
	}})
}
