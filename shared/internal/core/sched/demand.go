package sched

import (
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

// Managed scaling adds instances only for tasks that wait in ECS, and places
// those in an order of its own. So it is handed many while the cluster grows, and
// otherwise just enough to ask for more. The other runs stay in our order.
const (
	// wideWindow leaves 100 of a cluster's 500 PROVISIONING places to services.
	wideWindow   = 400
	narrowWindow = 2
	// unplaceableWindow is for sizes that no instance could take, one task each:
	// they may bring a larger instance, or wait for ever.
	unplaceableWindow = 20
	// growthPause is longer than ECS's warm-up and the launch of an instance together.
	growthPause = 10 * time.Minute
)

// demand is the pool's tasks that wait in ECS for an instance.
type demand struct {
	growing bool
	// waiting were handed over before this cycle, and added in it. Those that no
	// instance could take are counted apart.
	waiting     []Active
	added       int
	unplaceable []run.Size
	// wanted is set once a run is found to lack room under managed scaling.
	wanted bool
}

func (c *cycle) countDemand() {
	if c.Active == nil {
		return
	}
	since := c.Memory.DemandSince
	c.demand.growing = since != 0 && slices.ContainsFunc(c.Instances, func(i Instance) bool {
		return i.RegisteredAt > since && c.Now.Since(i.RegisteredAt) < growthPause
	})
	for _, active := range *c.Active {
		switch fits := slices.IndexFunc(c.Instances, func(i Instance) bool { return i.Free.Covers(active.Size) }); {
		case active.Unplaced.IsZero():
		case fits >= 0: // ECS is about to place it
			c.take(c.Instances[fits].ID, active.Size)
		case slices.ContainsFunc(c.Instances, func(i Instance) bool { return i.Registered.Covers(active.Size) }):
			c.demand.waiting = append(c.demand.waiting, active)
		default:
			c.demand.unplaceable = append(c.demand.unplaceable, active.Size)
		}
	}
}

// addsToDemand reports whether a run that has no room should wait in ECS, and
// counts it if so.
func (c *cycle) addsToDemand(q *cursor, room room) bool {
	d := &c.demand
	d.wanted = true
	entry, _ := q.entry()
	switch {
	case len(d.waiting)+d.added+len(d.unplaceable) >= wideWindow:
		return false
	case len(room.large) == 0:
		if len(d.unplaceable) >= unplaceableWindow || slices.Contains(d.unplaceable, q.Size) {
			return false
		}
		d.unplaceable = append(d.unplaceable, q.Size)
		return true
	case d.growing:
	case room.onlyHeld, d.added >= narrowWindow:
		return false
	// Refilled before it is empty, the window could keep one task back for good.
	// A higher priority does not wait for that.
	case slices.ContainsFunc(d.waiting, func(a Active) bool { return a.Unplaced.Priority >= entry.Priority }):
		return false
	}
	d.added++
	return true
}

// rememberDemand also takes back what a wide window handed over, once the
// cluster has stopped growing.
func (c *cycle) rememberDemand() {
	d := &c.demand
	if !d.wanted && len(d.waiting) == 0 {
		c.out.Memory.DemandSince = 0
	} else if c.Memory.DemandSince == 0 {
		c.out.Memory.DemandSince = c.Now
	}
	if kept := 3 * narrowWindow; d.wanted && !d.growing && len(d.waiting) > kept {
		slices.SortFunc(d.waiting, func(a, b Active) int { return a.Unplaced.Compare(b.Unplaced) })
		for _, surplus := range d.waiting[kept:] {
			c.out.Withdraw = append(c.out.Withdraw, surplus.Key)
		}
	}
}
