package run

import (
	"cmp"
	"slices"
	"time"
)

// Pause is a span in which nothing is launched. It is stored.
type Pause struct {
	// Cluster is empty when the whole stack is paused.
	Cluster string  `json:"cluster,omitempty"`
	From    Instant `json:"from"`
	// Until is zero while the pause lasts.
	Until Instant `json:"until,omitempty"`
}

// Pauses are the stack's present and recent pauses, oldest first. Past ones are
// kept because they do not count against maxWait.
type Pauses []Pause

// maxPastPauses keeps the list small enough to read before every launch.
const maxPastPauses = 50

func (p Pause) covers(cluster string) bool { return p.Cluster == "" || p.Cluster == cluster }

// Stops reports whether launching in a cluster is paused.
func (ps Pauses) Stops(cluster string) bool {
	return slices.ContainsFunc(ps, func(p Pause) bool { return p.Until == 0 && p.covers(cluster) })
}

// Within returns for how much of a span a cluster is paused.
func (ps Pauses) Within(cluster string, from, until Instant) time.Duration {
	var total time.Duration
	for _, p := range ps {
		start, end := max(p.From, from), min(cmp.Or(p.Until, until), until)
		if p.covers(cluster) && start < end {
			total += end.Since(start)
			from = end // overlapping pauses count once
		}
	}
	return total
}

// Begin returns the list with a cluster paused, or the stack if cluster is "".
func (ps Pauses) Begin(cluster string, now Instant) Pauses {
	if slices.ContainsFunc(ps, func(p Pause) bool { return p.Until == 0 && p.Cluster == cluster }) {
		return ps
	}
	return append(slices.Clone(ps), Pause{Cluster: cluster, From: now})
}

// End returns the list with a cluster's pause ended, or every pause if cluster
// is "".
func (ps Pauses) End(cluster string, now Instant) Pauses {
	var kept Pauses
	for i, p := range ps {
		if p.Until == 0 && (cluster == "" || p.Cluster == cluster) {
			p.Until = now
		}
		if p.Until == 0 || len(ps)-i <= maxPastPauses {
			kept = append(kept, p)
		}
	}
	return kept
}
