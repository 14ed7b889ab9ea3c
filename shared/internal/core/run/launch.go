package run

import (
	"fmt"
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
func (r *Run) Unsettled() bool {
	return slices.ContainsFunc(r.Slots, func(s Slot) bool { return s.Phase == SlotLaunching })
}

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
	// Steering, if set, has a constraint for each of the Slots.
	Steering []string
	Binpack  bool
	Demand   bool
}

func (c Claim) apply(m *machine) {
	wanted, repeatable := m.Wanted(m.plan, m.now), m.Repeatable(m.now)
	for nth, i := range c.Slots {
		slot, family := &m.Slots[i], m.plan.Option(i, m.Fallbacks).Family
		switch {
		case slices.Contains(repeatable, i):
			if slot.Call.Holder != "" { // its holder died without storing an answer, perhaps after its call
				slot.Call.UnknownAt, slot.Call.RetryRejected = slot.Call.ClaimedUntil, false
			}
		case slices.Contains(wanted, i) && (family == "" || c.Revisions[family] != 0):
			m.Launches++
			m.Holds = append(m.Holds, m.semaphoresNeeded(m.plan)...)
			if c.Share.Capped() && !m.anyLive() {
				m.countIn(c.Share)
			}
			intent := Intent{Number: m.Launches, Option: m.Fallbacks, Revision: c.Revisions[family], At: m.now, Demand: c.Demand}
			if intent.Binpack = c.Binpack; c.Steering != nil {
				intent.Steering = c.Steering[nth]
			}
			*slot = Slot{Phase: SlotLaunching, Intent: intent, Call: &Call{}, Backoff: slot.Backoff}
		default:
			continue
		}
		slot.Call.Holder, slot.Call.ClaimedUntil, slot.Backoff.NotBefore = c.Holder, c.Until, 0
		if m.Cluster != nil && !m.Cluster.Ready {
			m.Cluster.CreateUntil = c.Until.Add(visibleAfter)
		}
	}
}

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
	if a.ClusterReady && m.Cluster != nil {
		m.Cluster.Ready = true
	}
	for _, answer := range a.Answers {
		if answer.Outcome == GotTask {
			answer.Task.Launch = answer.Launch
			m.observe(answer.Task)
			continue
		}
		slot := m.slotOf(answer.Launch)
		switch {
		case slot == nil || slot.Phase != SlotLaunching:
		case answer.CoversToken:
			m.miss(answer)
		case slot.Call.Holder != a.Holder: // whoever took over will hear for itself
		case answer.Outcome == Unknown || slot.Call.UnknownAt != 0:
			m.stayUnsettled(slot, answer)
		default:
			m.miss(answer)
		}
	}
}

// slotOf returns the slot whose current launch this is, or nil.
func (m *machine) slotOf(l Launch) *Slot {
	if l.Nonce != m.Nonce || l.Slot >= len(m.Slots) || l.Number == 0 || m.Slots[l.Slot].Intent.Number != l.Number {
		return nil
	}
	return &m.Slots[l.Slot]
}

func (m *machine) stayUnsettled(slot *Slot, answer Answer) {
	reason := Throttled
	switch answer.Outcome {
	case Unknown:
		slot.Call.UnknownAt, slot.Call.RetryRejected = m.now, false
	case RateLimited:
	case Shortage:
		slot.Call.RetryRejected, reason = true, NoCapacity
	default:
		slot.Call.RetryRejected, reason = true, Retry
	}
	slot.Call.Holder, slot.Call.ClaimedUntil = "", 0
	slot.Backoff.NotBefore = m.now.Add(min(max(m.now.Since(slot.Intent.At), 2*time.Second), time.Minute))
	if m.wait(reason, answer.Message); m.Reason == NoCapacity {
		m.Cause = answer.Cause
	}
	m.note(Note{Event: Unsettled, Message: answer.Message})
}

// miss settles a launch that made no task. The next one takes a new number,
// because ECS would answer the old token with the same failures.
func (m *machine) miss(answer Answer) {
	i := answer.Launch.Slot
	slot := &m.Slots[i]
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
		if slot.Backoff.RetryableErrors++; slot.Backoff.RetryableErrors >= maxRetryableErrors {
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
	if m.wait(NoCapacity, words); m.Reason == NoCapacity {
		m.Cause = cause
	}
}

// pause holds a slot back after a failure. The leader's pause is no wait for
// room, so it does not count against maxWait.
func (m *machine) pause(slot int, d time.Duration) {
	m.Slots[slot].Backoff.NotBefore = m.now.Add(d)
	if slot == 0 {
		m.NotWaiting += d
	}
}

// RetryableError is a Retryable answer to something that comes before the run's launch.
type RetryableError struct{ Message string }

func (d RetryableError) apply(m *machine) {
	if wanted := m.Wanted(m.plan, m.now); len(wanted) > 0 {
		m.miss(Answer{Launch: Launch{Slot: wanted[0]}, Outcome: Retryable, Message: d.Message})
	}
}

// Searchable returns the slots whose launch repeating cannot settle: its token
// may have expired, or ECS refuses the call before it looks at the token.
func (r *Run) Searchable(now Instant) []int {
	var slots []int
	for i, s := range r.Slots {
		if !s.abandoned(now) {
			continue
		}
		rejected := s.Call.RetryRejected && s.Call.Holder == "" && now.Since(s.Call.UnknownAt) >= visibleAfter
		if rejected || now.Since(s.Intent.At) >= tokenLife {
			slots = append(slots, i)
		}
	}
	return slots
}

// NotFound records that a search of ECS showed no task for a launch.
type NotFound struct {
	Launch Launch
	// UnknownAt is the slot's when the search began. If it has moved since, the
	// search was too early for that call.
	UnknownAt Instant
	// Thorough is set if every stopped task that could be it was looked at.
	Thorough bool
}

func (n NotFound) apply(m *machine) {
	slot := m.slotOf(n.Launch)
	switch {
	case slot == nil || !slices.Contains(m.Searchable(m.now), n.Launch.Slot) || slot.Call.UnknownAt != n.UnknownAt:
	case m.now.Since(slot.Intent.At) >= tokenLife:
		m.lose(n.Launch.Slot, "RunTask never gave a clear answer and ECS shows no task for it")
	case n.Thorough:
		// ECS would still remember a task, so there never was one.
		slot.vacate()
	}
}
