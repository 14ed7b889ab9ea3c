package run

import (
	"fmt"
	"time"
)

// Outcome is the class of an answer to RunTask.
type Outcome int

// The outcomes.
const (
	// Unknown: ECS may or may not have made a task.
	Unknown Outcome = iota
	// GotTask: it has.
	GotTask
	// Shortage: it would, if there were capacity.
	Shortage
	// RateLimited: it would, if it were asked more slowly.
	RateLimited
	// Retryable: it would not, for a cause that may heal.
	Retryable
	// Refused: it never will.
	Refused
)

// Answer is ECS's answer to one launch.
type Answer struct {
	Launch  Launch
	Outcome Outcome
	// CoversToken is set when the answer is the one that ECS keeps for the token, and
	// so speaks for every call made with it. An exception speaks for one call.
	CoversToken bool
	Cause       Cause
	Message     string
	Task        Task
	// MoveTo, if set, is how to launch now that the revision is deregistered.
	MoveTo *Option
}

// Answered records the answers to a claim's launches.
type Answered struct {
	Holder  string
	Answers []Answer
	// ClusterReady is set once the run's own cluster is known to exist.
	ClusterReady bool
}

func (a Answered) apply(m *machine) {
	if a.ClusterReady && m.run.Cluster != nil {
		m.run.Cluster.Ready = true
	}
	for _, answer := range a.Answers {
		m.answered(a.Holder, answer)
	}
}

func (m *machine) answered(holder string, answer Answer) {
	if answer.Outcome == GotTask {
		answer.Task.Launch = answer.Launch
		m.observe(answer.Task)
		return
	}
	slot := m.slotOf(answer.Launch)
	if slot == nil || slot.Phase != SlotLaunching {
		return
	}
	if answer.CoversToken {
		m.miss(answer)
		return
	}
	if slot.Call.Holder != holder {
		return // whoever took over will hear for itself
	}
	if answer.Outcome == Unknown || slot.Call.UnknownAt != 0 {
		m.stayUnsettled(slot, answer)
		return
	}
	m.miss(answer)
}

// slotOf returns the slot whose current launch this is, or nil.
func (m *machine) slotOf(l Launch) *Slot {
	if l.Nonce != m.run.Nonce || l.Slot >= len(m.run.Slots) {
		return nil
	}
	slot := &m.run.Slots[l.Slot]
	if l.Number == 0 || slot.Intent.Number != l.Number {
		return nil
	}
	return slot
}

func (m *machine) stayUnsettled(slot *Slot, answer Answer) {
	switch answer.Outcome {
	case Unknown:
		slot.Call.mayHaveArrived(m.now)
		m.wait(Throttled, answer.Message)
	case RateLimited:
		m.wait(Throttled, answer.Message)
	case Shortage:
		slot.Call.RetryRejected = true
		m.wait(NoCapacity, answer.Message)
	default:
		slot.Call.RetryRejected = true
		m.wait(Retry, answer.Message)
	}
	if m.run.Reason == NoCapacity {
		m.run.Cause = answer.Cause
	}
	slot.Call.Holder = ""
	slot.Call.ClaimedUntil = 0
	// The pause is as long as the launch is old, so it doubles.
	age := m.now.Since(slot.Intent.At)
	slot.Backoff.NotBefore = m.now.Add(min(max(age, 2*time.Second), time.Minute))
	m.note(Note{Event: Unsettled, Message: answer.Message})
}

// miss settles a launch that made no task. The next one takes a new number,
// because ECS would answer the old token with the same failures.
func (m *machine) miss(answer Answer) {
	i := answer.Launch.Slot
	slot := &m.run.Slots[i]
	option := slot.Intent.Option
	slot.vacate()
	if answer.MoveTo != nil {
		m.moveTo(i, option, *answer.MoveTo)
		return
	}
	switch answer.Outcome {
	case Shortage:
		m.lackCapacity(answer.Cause, answer.Message)
		m.note(Note{Event: Missed, Cause: NoCapacity, Message: answer.Message})
	case RateLimited:
		m.wait(Throttled, answer.Message)
		m.note(Note{Event: Missed, Cause: Throttled, Message: answer.Message})
	case Retryable:
		slot.Backoff.RetryableErrors++
		if slot.Backoff.RetryableErrors >= maxRetryableErrors {
			m.giveUpOn(i, failure(LaunchRefused, fmt.Sprintf("After %d tries, %s", maxRetryableErrors, answer.Message)))
			return
		}
		// The pause takes it out of its queue, where it would block the rest. It
		// counts as waiting, since a fallback may well get round the error.
		slot.Backoff.NotBefore = m.now.Add(Backoff(slot.Backoff.RetryableErrors, maxRetryPause))
		m.wait(Retry, answer.Message)
		m.note(Note{Event: Missed, Cause: Retry, Message: answer.Message})
	default:
		m.giveUpOn(i, failure(LaunchRefused, answer.Message))
	}
}

func (m *machine) lackCapacity(cause Cause, words string) {
	m.wait(NoCapacity, words)
	if m.run.Reason == NoCapacity {
		m.run.Cause = cause
	}
}

// pause holds a slot back after a failure. The leader's pause is no wait for
// room, so it does not count against maxWait.
func (m *machine) pause(slot int, d time.Duration) {
	m.run.Slots[slot].Backoff.NotBefore = m.now.Add(d)
	if slot == 0 {
		m.run.NotWaiting += d
	}
}

// RetryableError is a Retryable answer to something that comes before the run's launch.
type RetryableError struct{ Message string }

func (d RetryableError) apply(m *machine) {
	if wanted := m.run.Wanted(m.plan, m.now); len(wanted) > 0 {
		m.miss(Answer{Launch: Launch{Slot: wanted[0]}, Outcome: Retryable, Message: d.Message})
	}
}
