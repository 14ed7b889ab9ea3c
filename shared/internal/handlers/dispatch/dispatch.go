// Package dispatch launches stored runs, and is the only caller of RunTask. A run
// that finds its pool empty is launched at once (first.go), and any other by a
// pass of the scheduler over its pool (pass.go). Both go through launch.go.
package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// Dispatcher lives as long as the submitter's process.
type Dispatcher struct {
	*engine.Engine
	Described       *ecsapi.DescribeCache
	revisions       ecsapi.Cache[int]
	defaultCreation defaultCreation
	// spentSecond is the latest second, in Unix time, found to have no launch left.
	spentSecond atomic.Int64
}

// New returns a dispatcher with empty caches.
func New(e *engine.Engine) *Dispatcher { return &Dispatcher{Engine: e, Described: e.ECS.Cache(e.Now)} }

// Invocation is the dispatcher at work on one batch of messages.
type Invocation struct {
	*Dispatcher
	// lockUntil lies past the deadline: by then this invocation is dead, and
	// what it sent has arrived.
	lockUntil run.Instant

	mu sync.Mutex
	// controls and pools are read once for the whole batch.
	controls *store.Controls
	pools    map[run.PoolID]*store.Pool
}

// Begin starts an invocation.
func (d *Dispatcher) Begin(ctx context.Context) *Invocation {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = d.Clock.Now().Add(15 * time.Minute) // Lambda's longest
	}
	return &Invocation{Dispatcher: d, lockUntil: run.At(deadline.Add(5 * time.Second)), pools: map[run.PoolID]*store.Pool{}}
}

// Process does what can be done now for the run of a message. It reports whether
// ECS has turned the run away, so that the message should come back for another try.
func (d *Invocation) Process(ctx context.Context, record *store.Record) (missed bool, err error) {
	var result launchResult
	queue := record.Run.WaitQueue(record.Plan, d.Now())
	switch slots := record.Run.Repeatable(d.Now()); {
	case len(slots) > 0:
		result, err = d.repeat(ctx, record, slots)
	case record.Unsaved() && queue != nil:
		result, err = d.firstTry(ctx, record, queue)
	case record.Unsaved(): // it wants no task: an array, or cancelled before it came
		err = d.Apply(ctx, record, run.ArrayProgress{})
	}
	if err != nil {
		return false, err
	}
	if !result.asked {
		d.Log.Fault(record.Run.ID, d.Finish(ctx, record)) // it is stored, so the sweep will see it through
	}
	return result.miss != nil || record.Run.Unsettled(), nil
}

// Redelivered is Process for a message that has come back. If its run still waits
// in a queue, the run's pool gets a pass, which needs no wake and no event.
func (d *Invocation) Redelivered(ctx context.Context, record *store.Record) (missed bool, err error) {
	if record.Run.Queue == "" || record.Run.Unsettled() {
		return d.Process(ctx, record)
	}
	missed = record.Run.Status == run.Waiting && (record.Run.Reason == run.NoCapacity || record.Run.Reason == run.Throttled)
	return missed, d.schedule(ctx, wake.Wake{Pool: record.Run.CurrentQueue(record.Plan).Pool()})
}

// repeat sends launches without a known outcome again, with the same tokens.
// That goes on even when the run is cancelled or paused: only it can settle them.
func (d *Invocation) repeat(ctx context.Context, record *store.Record, slots []int) (launchResult, error) {
	fargate := record.Plan.Option(slots[0], record.Run.Slots[slots[0]].Intent.Option).Fargate
	permits, err := d.reserve(ctx, len(slots), fargate, permitHorizon)
	if err != nil || len(permits) == 0 {
		return launchResult{}, err
	}
	return d.launch(ctx, record, run.Claim{Slots: slots[:len(permits)]}, permits)
}
