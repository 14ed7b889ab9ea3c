package run

import (
	"reflect"
	"slices"
	"strconv"
	"time"
)

// maxRetryPause is the longest pause before a relaunch or a further attempt.
const maxRetryPause = 5 * time.Minute

// Input is something that has happened to a run.
type Input interface{ apply(*machine) }

// Decision is what follows from an input.
type Decision struct {
	// Run is the next record; nil if the input changed nothing.
	Run *Run
	// Notes are what to log once the record is stored.
	Notes []Note
	// Effects are what to do then, in order.
	Effects []Effect
}

// Decide returns what follows from an input. It does not change r.
func Decide(r *Run, plan *Plan, input Input, now Instant) Decision {
	m := &machine{Run: r.clone(), plan: plan.For(r), now: now}
	input.apply(m)
	m.advance()
	m.schedule()
	var decision Decision
	if !reflect.DeepEqual(r, m.Run) {
		m.Version++
		decision = Decision{Run: m.Run, Notes: m.notes, Effects: append(m.effects, m.effectsOfChange(r)...)}
		if r.isNew() {
			decision.Notes = slices.Insert(m.notes, 0, Note{Event: Accepted, Message: m.Message})
		}
	}
	if len(m.strays) > 0 {
		decision.Effects = append(decision.Effects, StopStrays{Tasks: m.strays})
	}
	return decision
}

// isNew reports whether the run comes straight from Accept. Any decision gives
// a live run a due time.
func (r *Run) isNew() bool { return r.Live() && r.DueAt == 0 }

// machine is a run in the middle of a decision.
type machine struct {
	*Run
	plan *Plan
	now  Instant

	// checked is set when ECS was just asked about every task, and missedNews if
	// it knew of a change that no event had brought.
	checked, missedNews bool
	notes               []Note
	effects             []Effect
	strays              []string
}

// advance draws the conclusions that hold whatever the input was.
func (m *machine) advance() {
	if !m.Live() {
		return
	}
	before := m.Status
	if m.Ending == nil && m.Kind() != KindArray {
		m.assemble()
	}
	if m.Updates.Roles != nil {
		m.shrink()
	}
	if m.Ending != nil && !m.anyLive() && m.membersEnded() {
		m.conclude()
	}
	if !m.Status.Final() {
		m.Status = m.liveStatus()
	}
	if m.Status != before {
		m.announce(before)
	}
	m.explainDependencies()
	if m.Reason != NoCapacity && m.Reason != InLine {
		m.Cause = ""
	}
	if len(m.ToStop()) == 0 {
		m.StopAt, m.StopWasLate = 0, false
	}
	m.releaseSemaphores()
	m.assignQueue()
}

func (m *machine) liveStatus() Status {
	switch {
	case m.Ending != nil:
		return Stopping
	case m.StartedAt != 0:
		return Running
	case m.Kind() == KindTasks && (m.Slots[0].Phase == SlotStarting || m.Slots[0].Phase == SlotRunning):
		return Starting
	}
	return Waiting
}

// announce words and notes a change of status.
func (m *machine) announce(before Status) {
	m.StoppingSince = 0
	switch m.Status {
	case Starting, Running:
		m.Reason, m.Message = "", ""
		if before == Waiting && m.Kind() == KindTasks {
			m.note(Note{Event: Placed, Task: m.Slots[0].Task.ARN, Waited: m.waited()})
		}
		if m.Status == Running {
			m.note(Note{Event: Started})
		}
	case Stopping:
		m.Reason, m.Message, m.StoppingSince = "", m.Ending.Message, m.now
		m.note(Note{Event: TearingDown, Message: m.Message})
	case Succeeded, Failed, Cancelled:
		m.note(Note{Event: Ended, Message: m.Message})
	case Waiting: // whatever sent it back has said why
	}
}

// end gives the attempt its verdict, unless it has one.
func (m *machine) end(verdict Ending) {
	if m.Ending == nil && m.Live() {
		m.Ending = &verdict
	}
}

// conclude acts on the verdict of an attempt whose tasks have all stopped.
func (m *machine) conclude() {
	verdict := new(m.explainNeverWhole(*m.Ending))
	m.Ending = nil
	switch {
	case verdict.Status == Waiting:
		m.GiveBacks++
		// Longer than other pauses, so that others get the room given back.
		m.Slots, m.StartedAt, m.BelowMinSince, m.Address = make([]Slot, len(m.Slots)), 0, 0, ""
		m.Slots[0].Backoff.NotBefore = m.now.Add(Backoff(m.GiveBacks+3, maxRetryPause))
		m.lackCapacity(CauseFull, verdict.Message)
		m.note(Note{Event: GaveBack, Message: m.Message})
	case m.mayRetry(verdict):
		failed := m.Attempt.Number
		pause, words := Backoff(failed-m.Raises, maxRetryPause), "failed: "+uncapitalise(verdict.Message)
		m.rememberAttempt(verdict)
		if m.raiseMemory(verdict) {
			pause, words = Backoff(1, maxRetryPause), "ran out of memory, so the next has more"
		}
		m.Attempt = Attempt{Number: failed + 1, WaitClock: WaitClock{WaitingSince: m.now}, Slots: make([]Slot, len(m.Slots))}
		m.pause(0, pause)
		m.wait(Retry, "Attempt "+strconv.Itoa(failed)+" "+words)
		m.note(Note{Event: Retrying, Message: m.Message})
	default:
		m.Status, m.Reason, m.Message, m.ExitCode = verdict.Status, verdict.Reason, verdict.Message, verdict.ExitCode
		m.FinishedAt, m.Unpublished = m.now, true
		if m.Member != nil || m.WatchedAt != 0 && m.TakesID() {
			m.Notice = Notice{Of: m.Status}
		}
		if m.Reason == LaunchRefused || m.Reason == NameInUse {
			m.Message += " Its id is used up; `ecsq retry` runs it again under a new one."
		}
	}
}

func (m *machine) mayRetry(verdict *Ending) bool {
	if verdict.Status != Failed || m.LastAttempt || m.Kind() != KindTasks {
		return false
	}
	if _, limit := m.outgrown(verdict); limit > 0 {
		return true
	}
	if m.Attempt.Number-m.Raises > m.plan.Retries {
		return false
	}
	if len(m.plan.RetryOn) > 0 {
		return slices.Contains(m.plan.RetryOn, string(verdict.Reason)) ||
			verdict.ExitCode != nil && slices.Contains(m.plan.RetryOn, strconv.Itoa(*verdict.ExitCode))
	}
	switch verdict.Reason {
	case Lost, Stopped:
		return false
	case ExitCode, OutOfMemory, Interrupted:
		return true
	default:
		return m.StartedAt != 0 // retries are for code that ran
	}
}

// wait records why the run wants a task and has none. Only a run that is, or
// is about to be, WAITING has a reason.
func (m *machine) wait(reason Reason, words string) {
	if m.Ending != nil || m.StartedAt != 0 {
		return
	}
	m.Message = sentence(words)
	if m.liveStatus() == Waiting {
		m.Reason = reason
	}
}

func failure(reason Reason, words string) Ending {
	return Ending{Status: Failed, Reason: reason, Message: sentence(words)}
}
