package run

import (
	"cmp"
	"slices"
	"time"
)

const (
	// cancelMemory is how long a cancel waits for the request it overtook.
	cancelMemory = 15 * time.Minute
	// maxTaskTokens keeps a state machine that retries for ever from growing
	// the record without bound. The oldest tasks have long timed out.
	maxTaskTokens = 16
)

// Arrival is a request as it reached the stack.
type Arrival struct {
	Stack       string
	ID          string
	Nonce       string
	Fingerprint string
	SentAt      Instant
	// Member is set for a member of an array.
	Member     *Member
	QueueShard int
	// Priority is that of a member's array, if an update has set it.
	Priority Setting
}

// Accept returns a new run, not yet decided on, in place of the record that
// had its key. That record is the zero Run if there was none.
func Accept(replaced *Run, plan *Plan, a Arrival, now Instant) *Run {
	r := &Run{
		ID: a.ID, Nonce: a.Nonce, Fingerprint: a.Fingerprint, Version: replaced.Version, Member: a.Member,
		Status: Waiting, Reason: InLine, SubmittedAt: a.SentAt, Attempt: Attempt{Number: 1, WaitClock: WaitClock{WaitingSince: now}},
		Dependencies: Dependencies{Unmet: plan.unmetAtFirst(a.Member != nil), WatchedAt: replaced.WatchedAt},
	}
	switch {
	case len(plan.Roles) == 0:
	case plan.Count > 0 && a.Member == nil:
		r.Array = &Array{}
	default:
		r.Slots, r.QueueShard = make([]Slot, plan.slotCount()), a.QueueShard
		if plan.Roles[0].Options[0].Cluster == "" {
			r.Cluster = &OwnCluster{Name: ownClusterName(a.Stack, r.Key(), a.Nonce)}
		}
	}
	r.inherit(replaced.earlyUpdates(), a.Priority, plan)
	if len(plan.Roles) == 0 { // it will be refused, and what came early is for its correction
		r.CancelUntil = replaced.CancelUntil
		r.Updates = replaced.earlyUpdates()
	}
	if a.SentAt <= replaced.CancelUntil {
		r.Ending = &cancelled
	} else if plan.Name != "" && a.Member == nil && len(plan.Roles) > 0 {
		r.Holds = []SemaphoreKind{NameSemaphore}
	}
	return r
}

// AwaitedBy returns the run with one more Step Functions task to answer.
func (r *Run) AwaitedBy(token string) *Run {
	next := r.clone()
	Await{TaskToken: token}.apply(&machine{Run: next})
	return next
}

// Await asks that a Step Functions task be answered with the final status.
type Await struct{ TaskToken string }

func (a Await) apply(m *machine) {
	if a.TaskToken != "" && !slices.Contains(m.TaskTokens, a.TaskToken) {
		m.TaskTokens = append(m.TaskTokens, a.TaskToken)
		m.TaskTokens = m.TaskTokens[max(len(m.TaskTokens)-maxTaskTokens, 0):]
	}
}

// Refuse fails a run that cannot be launched at all.
type Refuse struct {
	Reason  Reason
	Message string
}

func (f Refuse) apply(m *machine) {
	if f.Reason == InvalidRequest {
		m.Ending = nil // an early cancel was meant for a run, and this is none
	}
	m.end(failure(f.Reason, f.Message))
}

var cancelled = Ending{Status: Cancelled, Message: "Cancelled on request."}

// Cancel ends a run, or the run that arrives under its id soon after.
type Cancel struct {
	// Message says why, if nobody asked.
	Message string
}

func (c Cancel) apply(m *machine) {
	switch {
	case !m.TakesID():
		m.CancelUntil = m.now.Add(cancelMemory)
		m.note(Note{Event: CancelRemembered})
	case m.Status.Final():
	case m.Ending == nil || m.Ending.Status == Waiting || m.mayRetry(m.Ending):
		m.Ending = &Ending{Status: Cancelled, Message: cmp.Or(c.Message, cancelled.Message)}
	case m.Ending.Status != Cancelled:
		m.LastAttempt = true // the verdict may yet change to one that is retried
	}
}
