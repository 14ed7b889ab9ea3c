// Package dispatch launches stored runs, and is the only caller of RunTask.
// Every launch goes through send in launch.go.
package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// Dispatcher lives as long as the submitter's process.
type Dispatcher struct {
	*engine.Engine
	Described       *ecsapi.DescribeCache
	revisions       ecsapi.Cache[int]
	defaultCreation defaultCreation
}

// New returns a dispatcher with empty caches.
func New(e *engine.Engine) *Dispatcher { return &Dispatcher{Engine: e, Described: e.ECS.Cache(e.Now)} }

// Invocation is the dispatcher at work on one batch of messages.
type Invocation struct {
	*Dispatcher
	// leaseUntil lies past the deadline: by then this invocation is dead, and
	// what it sent has arrived.
	leaseUntil run.Instant

	mu     sync.Mutex
	pauses *run.Pauses
	// joined are the queues that runs have joined without asking ECS.
	joined []run.QueueID
}

// Begin starts an invocation. Call End when its messages are dealt with.
func (d *Dispatcher) Begin(ctx context.Context) *Invocation {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = d.Clock.Now().Add(15 * time.Minute) // Lambda's longest
	}
	return &Invocation{Dispatcher: d, leaseUntil: run.At(deadline.Add(5 * time.Second))}
}

// End makes sure that someone launches from the queues that the batch has joined.
func (d *Invocation) End(ctx context.Context) {
	for _, queue := range d.joined {
		d.Log.Fault("", d.WakeQueue(ctx, queue))
	}
}

// Return says whether a message should come back: after a set time, after a
// growing backoff, or, as the zero value, not at all.
type Return struct {
	After   time.Duration
	BackOff bool
}

// paused reports whether launching in a cluster is paused, as last read.
func (d *Invocation) paused(ctx context.Context, cluster string) (bool, error) {
	d.mu.Lock()
	known := d.pauses
	d.mu.Unlock()
	if known != nil {
		return known.Stops(cluster), nil
	}
	return d.pausedNow(ctx, cluster)
}

func (d *Invocation) pausedNow(ctx context.Context, cluster string) (bool, error) {
	pauses, err := d.Store.Pauses(ctx)
	if err != nil {
		return false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pauses = &pauses
	return pauses.Stops(cluster), nil
}

// wakeLater has the line looked at when the batch is done, once for all of it.
func (d *Invocation) wakeLater(line run.QueueID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if line != "" && !slices.Contains(d.joined, line) {
		d.joined = append(d.joined, line)
	}
}
