package run

import (
	"time"
)

// Effect is something to do about a run once its record is stored. Each is
// harmless to repeat, and the sweep makes up for any that is lost.
type Effect interface{ isEffect() }

type effect struct{}

func (effect) isEffect() {}

// The effects of a change. They make things happen sooner than the sweep would.
type (
	// WakeAt asks the submitter to look at the run at a time.
	WakeAt struct {
		effect
		At Instant
	}
	// SemaphoreReleased lets the runs that wait for a semaphore try again.
	SemaphoreReleased struct {
		effect
		Semaphore Semaphore
	}
	// HoldBackQueue warns the runs behind one whose task stopped for a shortage.
	HoldBackQueue struct {
		effect
		Wait Wait
	}
	// WakePool asks the scheduler to look at a pool.
	WakePool struct {
		effect
		Pool  PoolID
		After time.Duration
	}
	// Publish tells EventBridge of a status that is not final.
	Publish struct{ effect }
	// UpdateArray lets an array react to a member that left its queue.
	UpdateArray struct{ effect }
	// StopStrays stops tasks that carry the run's token but fill none of its slots.
	StopStrays struct {
		effect
		Tasks []string
	}
)

// The effects that do what a record says remains to be done, if anything does.
type (
	// StopTasks stops the run's tasks that ToStop names.
	StopTasks struct{ effect }
	// CountMembers gives an array its members' present tally.
	CountMembers struct{ effect }
	// WriteMembers creates the members that an array has opened.
	WriteMembers struct{ effect }
	// CancelMembers passes an array's cancel on to its members.
	CancelMembers struct{ effect }
	// UpdateMembers passes an array's new priority on to its members.
	UpdateMembers struct{ effect }
	// Deliver tells dependents, EventBridge and Step Functions of a final status, and a member's array.
	Deliver struct{ effect }
)

// Outstanding returns the effects that finish whatever an invocation that died
// may have left undone, short of launching and of deleting a cluster.
func (r *Run) Outstanding() []Effect {
	if r.Kind() == KindArray {
		return []Effect{CountMembers{}, WriteMembers{}, CancelMembers{}, UpdateMembers{}, Deliver{}}
	}
	return []Effect{StopTasks{}, Deliver{}}
}

func (m *machine) effectsOfChange(before *Run) []Effect {
	var effects []Effect
	if at := m.wakeAt(before); at != 0 {
		effects = append(effects, WakeAt{At: at})
	}
	if before.isNew() {
		before = &Run{} // nobody has heard of it, and it holds nothing yet
	}
	for _, semaphore := range before.SemaphoresNotIn(m.Run, m.plan) {
		if semaphore.Kind != NameSemaphore {
			effects = append(effects, SemaphoreReleased{Semaphore: semaphore})
		}
	}
	if growth, resized := m.CountedSince(before); resized && !growth.Size.Covers(Size{}) {
		effects = append(effects, SemaphoreReleased{Semaphore: growth})
	}
	// The scheduler may hand over another task, once the index shows this one gone.
	if before.unplacedSlot() >= 0 && m.unplacedSlot() < 0 {
		effects = append(effects, WakePool{Pool: PoolOf(before.ClusterName(m.plan), false), After: time.Second})
	}
	// A new member's status is its array's, which has been published.
	if m.Live() && m.isNewsAfter(before) && (m.Member == nil || before.Kind() != KindNone) {
		effects = append(effects, Publish{})
	}
	if m.Member != nil && TallyOf(m.Status) != TallyOf(before.Status) {
		if position, _ := m.plan.PositionOf(m.Member.Index); !m.Status.Final() && position%progressEvery == 0 {
			effects = append(effects, UpdateArray{})
		}
	}
	// Of the members that move together, only the one whose write opens more of
	// the array writes the new members, or all of them would.
	switch {
	case m.Kind() != KindArray || before.Array != nil && m.Array.Opened == before.Array.Opened:
	case m.Array.Written > 0 && len(m.plan.pairedWith()) > 0: // it goes on opening, so each window gets an invocation
		effects = append(effects, WakeAt{At: m.now})
	default:
		effects = append(effects, WriteMembers{})
	}
	return effects
}
