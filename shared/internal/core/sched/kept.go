package sched

import "time"

const (
	// mostKept bounds the places that are kept for workers at once, since one item has
	// them all. Further multi-role runs wait, and are looked at again after keptPause.
	mostKept  = 500
	keptPause = 5 * time.Second
)

// keptPlaces counts the places that are kept for workers, those of this plan included.
func (p *plan) keptPlaces() int {
	places := 0
	for _, kept := range p.kept {
		places += len(kept.Places)
	}
	for _, launch := range p.out.Launches {
		places += len(launch.Kept)
	}
	return places
}
