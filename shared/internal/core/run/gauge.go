package run

import (
	"cmp"
	"slices"
)

// Gauge is what the sweep and the scheduler count a run as. They read it from an
// index, where each change costs a write, so it changes as seldom as it can.
type Gauge struct {
	// Waiting and Active are numbers of runs. An array counts as the members
	// that it has yet to open.
	Waiting int `json:"w,omitempty"`
	Active  int `json:"a,omitempty"`
	// Blocked runs wait for a dependency. More room would not help, so they are not Waiting.
	Blocked int     `json:"b,omitempty"`
	Since   Instant `json:"t,omitempty"`
	// Cluster is empty for a cluster of the run's own, and Share for DefaultShare.
	Cluster string `json:"c,omitempty"`
	Share   string `json:"s,omitempty"`
	// Queued is set while the run is in a wait queue.
	Queued bool `json:"q,omitempty"`
	// Lease is set while it may cancel the run.
	Lease Lease `json:"l,omitzero"`

	// The rest is set for a run with tasks. Size is that of all of them.
	Size    Size `json:"z,omitzero"`
	Fargate bool `json:"f,omitempty"`
	Counted bool `json:"k,omitempty"`
	// Placed is the part of a multi-role run that has room, even while the run counts as Waiting.
	Placed Size `json:"p,omitzero"`
	// Unplaced is the run's place in the order while a task of it waits in ECS.
	// Size is then that task's.
	Unplaced SortKey `json:"u,omitempty"`
	// EndsBy is when the timeout frees the run's room on Instance.
	Instance string  `json:"i,omitempty"`
	EndsBy   Instant `json:"e,omitempty"`
}

// ShareName returns the share that the run is counted to.
func (g Gauge) ShareName() string { return cmp.Or(g.Share, DefaultShare) }

// HasTasks reports whether the run takes room, or has asked ECS for some.
func (g Gauge) HasTasks() bool { return g.Active > 0 || g.Size != Size{} || g.Unplaced != "" }

// InUse returns the room that the run's tasks take.
func (g Gauge) InUse() Size { return cmp.Or(g.Placed, Size{}.Plus(g.Size, g.Active)) }

// Gauge returns what the run counts as.
func (r *Run) Gauge(p *Plan) Gauge {
	// A run that has just ended is out of the index a moment later.
	justEnded := r.Status.Final() && r.Kind() == KindTasks && r.Slots[0].Task != nil && r.Unpublished && !r.Overdue
	if !r.Live() && !justEnded {
		return Gauge{}
	}
	g := Gauge{Share: p.Share, Queued: r.Queue != "" && !r.anyLive(), Lease: r.lease(p)}
	if r.Cluster == nil {
		g.Cluster = r.ClusterName(p)
	}
	if r.Blocked() {
		if g.Blocked = 1; r.Kind() == KindArray {
			g.Blocked = p.Count
		}
		return g
	}
	if r.Kind() == KindArray {
		if r.Ending == nil {
			g.Waiting = p.Count - r.Array.Opened
		}
		return g
	}
	if r.anyLive() || justEnded {
		g.Size, g.Fargate, g.Counted = p.runSize(r.Fallbacks), r.leaderOption(p).Fargate, r.Counted != nil
	}
	if p.MultiRole {
		g.Placed = r.placedSize(p)
	}
	if slot := r.unplacedSlot(); slot >= 0 {
		g.Size, g.Unplaced = p.Option(slot, r.Slots[slot].Intent.Option).Size, r.QueueEntry(p).SortKey
	}
	leader := r.Slots[0]
	if leader.Task != nil && leader.Task.Instance != "" && r.StartedAt != 0 {
		g.Instance, g.EndsBy = leader.Task.Instance, r.StartedAt.Add(p.Timeout)
	}
	// Nearly every launch that is under way makes a task.
	launching := leader.Call != nil && leader.Call.Holder != "" && !leader.Intent.Demand
	if r.Status == Waiting && !launching || r.Status == Starting && r.waitsForWorkers(p) {
		g.Waiting, g.Since = 1, r.WaitingSince
	} else {
		g.Active = 1
	}
	return g
}

func (r *Run) placedSize(p *Plan) (total Size) {
	for i, slot := range r.Slots {
		if slot.Phase == SlotStarting || slot.Phase == SlotRunning {
			total = total.Plus(p.Option(i, slot.Intent.Option).Size, 1)
		}
	}
	return total
}

// unplacedSlot returns a slot whose task waits in ECS for an instance, or -1.
func (r *Run) unplacedSlot() int {
	return slices.IndexFunc(r.Slots, func(s Slot) bool {
		return s.Phase == SlotUnplaced && !s.Task.Withdrawn || s.Phase == SlotLaunching && s.Intent.Demand
	})
}
