package run

import "cmp"

// Gauge is how many runs a record counts as, in metrics and in `ecsq top`.
type Gauge struct {
	// Cluster is empty for a cluster of the run's own, and Share for DefaultShare.
	Cluster string
	Share   string
	// Waiting includes the members that an array has yet to open.
	Waiting int
	Active  int
	// Blocked runs wait for a dependency. More room would not help, so they are not Waiting.
	Blocked int
	// Since is when a waiting run's attempt began to wait.
	Since Instant
	// Queued is set while the run is in a wait queue and has no task.
	Queued bool
}

// ShareName returns the share that the run is counted to.
func (g Gauge) ShareName() string { return cmp.Or(g.Share, DefaultShare) }

func (r *Run) gauge(p *Plan) Gauge {
	if !r.Live() && !r.justEnded() {
		return Gauge{}
	}
	if r.IsParent() {
		return r.parentGauge(p)
	}
	g := Gauge{
		Cluster: r.sharedCluster(p),
		Share:   p.Share,
		Queued:  r.Queue != "" && !r.Slots.anyLive(),
	}
	switch {
	case r.Blocked():
		g.Blocked = 1
	case r.countsAsWaiting(p):
		g.Waiting = 1
		g.Since = r.WaitingSince
	default:
		g.Active = 1
	}
	return g
}

// countsAsWaiting reports whether a run with slots waits for room.
func (r *Run) countsAsWaiting(p *Plan) bool {
	if r.Status == Starting {
		return r.waitsForWorkers(p)
	}
	// Nearly every launch that is under way makes a task.
	leader := r.Slots[0]
	launching := leader.Call != nil && leader.Call.Holder != "" && !leader.Intent.Demand
	return r.Status == Waiting && !launching
}
