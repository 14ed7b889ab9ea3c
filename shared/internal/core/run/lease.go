package run

import (
	"fmt"
	"time"
)

const (
	// PromptDelivery is the longest that a message takes to reach a healthy submitter.
	PromptDelivery = 10 * time.Second
	// HeartbeatGap is the longest time between two heartbeats if none is missing.
	HeartbeatGap = 90 * time.Second
	// redeliveredWithin is long enough for SQS to bring back what an outage left hidden.
	redeliveredWithin = 10 * time.Minute
)

// Lease cancels a run once its key has gone without renewal for a span.
type Lease struct {
	Key string        `json:"key"`
	For time.Duration `json:"for"`
	// Since is when the run was sent, which counts as a renewal for it alone. A plan leaves it out.
	Since Instant `json:"since,omitempty"`
}

// lease returns the lease that may yet cancel the run. An array's members go with their parent.
func (r *Run) lease(p *Plan) Lease {
	if p.Lease.Key == "" || r.Member != nil {
		return Lease{}
	}
	beingCancelled := r.Ending != nil && r.Ending.Status == Cancelled
	if !r.Live() || beingCancelled {
		return Lease{}
	}
	return r.LeaseIn(p)
}

// LeaseIn returns the plan's lease as it applies to the run. A member's is its array's.
func (r *Run) LeaseIn(p *Plan) Lease {
	return Lease{Key: p.Lease.Key, For: p.Lease.For, Since: r.SubmittedAt}
}

// Steady is a span in which every heartbeat went through the request queue promptly.
type Steady struct{ Since, Until Instant }

func (s Steady) length() time.Duration { return s.Until.Since(s.Since) }

// SettledAt returns the part of the span from which every message has arrived by
// a time. A heartbeat can overtake a renewal that was sent just before it.
func (s Steady) SettledAt(now Instant) Steady {
	return Steady{Since: s.Since, Until: min(s.Until, now.Add(-PromptDelivery))}
}

// Renewal is what is known about a lease's key.
type Renewal struct {
	// SentAt is when its newest renewal was sent, or zero.
	SentAt Instant
	// LapsedIn is the latest span that has proved a lapse, if one has.
	LapsedIn Steady
}

// Deadline returns when the lease runs out, unless its key is renewed again.
func (l Lease) Deadline(renewedAt Instant) Instant { return max(renewedAt, l.Since).Add(l.For) }

// Lapsed reports whether the lease has provably gone without renewal.
//
// It reads no clock, because time alone proves nothing: a renewal may be stuck in
// a backlog or an outage. The queue must have been steady up to the deadline, and
// for long enough that a live holder has renewed again or a stuck renewal is back.
func (l Lease) Lapsed(renewal Renewal, queue Steady) bool {
	proves := func(span Steady) bool {
		return l.Deadline(renewal.SentAt) <= span.Until && span.length() >= min(l.For, redeliveredWithin)
	}
	return proves(queue) || proves(renewal.LapsedIn)
}

// Cancel returns the input that ends a run whose lease has lapsed.
func (l Lease) Cancel() Cancel {
	return Cancel{Message: fmt.Sprintf("Cancelled because its lease %q was not renewed for %s.", l.Key, formatDuration(l.For))}
}
