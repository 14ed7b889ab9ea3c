package run

// Use is what a run takes of one pool, or has asked ECS for there.
type Use struct {
	// Pool names no cluster if the run has a cluster of its own.
	Pool PoolID
	// Share is DefaultShare for a run that names none.
	Share string
	// Size is that of all the run's tasks, or of the one that is Unplaced.
	Size Size
	// Placed is the part of a multi-role run that has room.
	Placed Size
	// Active is false while the run counts as waiting, though it has tasks.
	Active bool
	// Counted is set if the run counts against its share's caps.
	Counted bool
	// Unplaced is the run's place in the order while a task of it waits in ECS.
	Unplaced SortKey
	// EndsBy is when the timeout frees the run's room on Instance.
	Instance string
	EndsBy   Instant
}

// Taken returns the room that the run's tasks take.
func (u Use) Taken() Size {
	switch {
	case u.Placed != Size{}:
		return u.Placed
	case u.Active:
		return u.Size
	}
	return Size{}
}

// Uses returns what the run uses, for each pool in which it has a task or has
// asked for one. A run counts to the pool of its leader, so there is one at most.
func (r *Run) Uses(p *Plan) []Use {
	if !r.Slots.anyLive() && !r.justEnded() {
		return nil
	}
	use := Use{
		Pool:    PoolOf(r.sharedCluster(p), r.leaderOption(p).Fargate),
		Share:   p.ShareName(),
		Size:    p.runSize(r.Fallbacks),
		Active:  !r.countsAsWaiting(p),
		Counted: r.Counted != nil,
	}
	if p.MultiRole {
		use.Placed = r.placedSize(p)
	}
	if slot := r.Slots.unplaced(); slot >= 0 {
		use.Size = p.Option(slot, r.Slots[slot].Intent.Option).Size
		use.Unplaced = r.QueueEntry(p).SortKey
	}
	task := r.Slots[0].Task
	if task != nil && task.Instance != "" && r.StartedAt != 0 {
		use.Instance = task.Instance
		use.EndsBy = r.StartedAt.Add(p.Timeout)
	}
	return []Use{use}
}

// justEnded reports whether a run that had a task is about to leave the index.
// It counts as it did until then, which saves a write.
func (r *Run) justEnded() bool {
	hadTask := r.hasSlots() && r.Slots[0].Task != nil
	return hadTask && r.Status.Final() && r.Unpublished && !r.Overdue
}

// sharedCluster returns the run's cluster, or "" if that is the run's own.
func (r *Run) sharedCluster(p *Plan) string {
	if r.Cluster != nil {
		return ""
	}
	return r.ClusterName(p)
}

func (r *Run) placedSize(p *Plan) Size {
	var total Size
	for i, slot := range r.Slots {
		if slot.placed() {
			total = total.Plus(p.Option(i, slot.Intent.Option).Size, 1)
		}
	}
	return total
}
