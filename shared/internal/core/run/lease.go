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
	if p.Lease.Key == "" || r.Member != nil || !r.Live() || r.Ending != nil && r.Ending.Status == Cancelled {
		return Lease{}
	}
	return Lease{Key: p.Lease.Key, For: p.Lease.For, Since: r.SubmittedAt}
}

// Steady is a span in which every heartbeat went through the request queue promptly.
type Steady struct{ Since, Until Instant }

// Lapsed reports whether the lease has provably gone without renewal.
//
// It reads no clock, because time alone proves nothing: a renewal may be stuck in
// a backlog or an outage. The queue must have been steady up to the deadline, and
// for long enough that a live holder has renewed again or a stuck renewal is back.
func (l Lease) Lapsed(renewedAt Instant, queue Steady) bool {
	return max(renewedAt, l.Since).Add(l.For) <= queue.Until && queue.Until.Since(queue.Since) >= min(l.For, redeliveredWithin)
}

// Cancel returns the input that ends a run whose lease has lapsed.
func (l Lease) Cancel() Cancel {
	return Cancel{Message: fmt.Sprintf("Cancelled because its lease %q was not renewed for %s.", l.Key, formatDuration(l.For))}
}
