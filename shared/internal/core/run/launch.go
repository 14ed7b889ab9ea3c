package run

import (
	"slices"
	"time"
)

const (
	// tokenLife is how long a launch may be repeated. ECS keeps a client token
	// for an hour after its task stops; past that a repeat could start another.
	tokenLife = 55 * time.Minute
	// visibleAfter is how long a call may take to reach ECS and show its effect.
	visibleAfter = 5 * time.Minute
	// maxRetryableErrors is how many tries an answer gets that may or may not heal.
	maxRetryableErrors = 5
)

// Repeatable returns the slots whose launch has no known outcome and is free
// to be sent again.
func (r *Run) Repeatable(now Instant) []int {
	var slots []int
	for i, s := range r.Slots {
		if s.abandoned(now) && s.Backoff.NotBefore <= now && now.Since(s.Intent.At) < tokenLife {
			slots = append(slots, i)
		}
	}
	return slots
}

// Unsettled reports whether some launch has no known outcome yet.
func (r *Run) Unsettled() bool { return r.Slots.count(SlotLaunching) > 0 }

// ClaimedBy returns the slots that a claim won.
func (r *Run) ClaimedBy(holder string) []int {
	var slots []int
	for i, s := range r.Slots {
		if s.Phase == SlotLaunching && s.Call.Holder == holder {
			slots = append(slots, i)
		}
	}
	return slots
}

// Claim stores the intent to call RunTask, for those of the slots that still
// want a task or whose launch is still repeatable.
type Claim struct {
	Slots []int
	// Holder is unique to the claim, and Until lies past its caller's deadline.
	Holder string
	Until  Instant
	// Revisions has the revision of each inline definition, by family.
	Revisions map[string]int
	// Share is the settings of the run's share.
	Share Share
	// Steering, if set, has an entry for each of the Slots.
	Steering []Steering
	// These are as in an Intent.
	Binpack, Demand, WasHeld bool
	// Whole is set if the leader is launched with room kept for the min of every role.
	Whole bool
}

// Steering is where the scheduler sends a task.
type Steering struct {
	// Constraint is a memberOf expression, and empty if ECS is left free.
	Constraint string
	// Instance is set if that names one container instance.
	Instance string
}

func (c Claim) apply(m *machine) {
	wanted := m.run.Wanted(m.plan, m.now)
	repeatable := m.run.Repeatable(m.now)
	for nth, i := range c.Slots {
		slot := &m.run.Slots[i]
		family := m.plan.Option(i, m.run.Fallbacks).Family
		registered := family == "" || c.Revisions[family] != 0
		switch {
		case slices.Contains(repeatable, i):
			if slot.Call.Holder != "" { // its holder died without storing an answer, perhaps after its call
				slot.Call.mayHaveArrived(slot.Call.ClaimedUntil)
			}
		case slices.Contains(wanted, i) && registered:
			c.beginLaunch(m, nth, c.Revisions[family])
		default:
			continue
		}
		slot.Call.Holder = c.Holder
		slot.Call.ClaimedUntil = c.Until
		slot.Backoff.NotBefore = 0
		if m.run.Cluster != nil && !m.run.Cluster.Ready {
			m.run.Cluster.CreateUntil = c.Until.Add(visibleAfter)
		}
	}
}

// beginLaunch gives the nth of the claim's slots a new launch, and the run the semaphores for it.
func (c Claim) beginLaunch(m *machine, nth, revision int) {
	m.run.Launches++
	needed := m.run.semaphoresNeeded(m.plan)
	if c.Slots[nth] == 0 {
		m.run.StartsWhole = c.Whole
	}
	if c.Whole {
		needed = slices.DeleteFunc(needed, func(kind SemaphoreKind) bool { return kind == AssemblySemaphore })
	}
	m.run.Holds = append(m.run.Holds, needed...)
	if c.Share.Capped() && !m.run.Slots.anyLive() {
		m.countIn(c.Share)
	}
	intent := Intent{
		Number:   m.run.Launches,
		Option:   m.run.Fallbacks,
		Revision: revision,
		At:       m.now,
		Binpack:  c.Binpack,
		Demand:   c.Demand,
		WasHeld:  c.WasHeld,
	}
	if c.Steering != nil {
		intent.Steering = c.Steering[nth].Constraint
		intent.Target = c.Steering[nth].Instance
	}
	slot := &m.run.Slots[c.Slots[nth]]
	*slot = Slot{Phase: SlotLaunching, Intent: intent, Call: &Call{}, Backoff: slot.Backoff}
}
