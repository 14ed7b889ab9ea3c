// Package engine moves runs on. Messages, events and the sweep all take the
// same steps here: load the record, decide, write it conditionally, then act on
// what it says. Acting comes last and may be repeated, so a function can die at
// any point. Launching is not here: only the submitter does that.
package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/settings"
)

// Width is how many runs an invocation works on at once.
const Width = 16

// Engine is what both functions are built on.
type Engine struct {
	Stack  settings.Stack
	Clock  platform.Clock
	Random *rand.Rand
	Log    *telemetry.Log
	Store  *store.Store
	ECS    *ecsapi.Client
	SQS    *sqs.Client

	bus      *eventbridge.Client
	workflow *sfn.Client

	mu       sync.Mutex
	lastJoin join
}

// New reads the function's settings and builds its clients.
func New(p platform.Platform) (*Engine, error) {
	stack, err := settings.Read(p.Getenv)
	if err != nil {
		return nil, err
	}
	return &Engine{
		Stack: stack, Clock: p.Clock, Random: p.Random, Log: telemetry.New(p, stack.Name),
		Store: store.New(p, stack.Table), ECS: ecsapi.New(p.AWS, stack.Name), SQS: sqs.NewFromConfig(p.AWS),
		bus: eventbridge.NewFromConfig(p.AWS), workflow: sfn.NewFromConfig(p.AWS),
	}, nil
}

// Now returns the time as records hold it.
func (e *Engine) Now() run.Instant { return run.At(e.Clock.Now()) }

// HasTime reports whether the invocation can still do work that takes d, then
// wait out one hung call, and answer before its deadline.
func (e *Engine) HasTime(ctx context.Context, d time.Duration) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() == nil && (!bounded || deadline.Sub(e.Clock.Now()) > d+platform.CallTimeout+2*time.Second)
}

// Advance is Apply, then Act.
func (e *Engine) Advance(ctx context.Context, record *store.Record, input run.Input) error {
	if err := e.Apply(ctx, record, input); err != nil {
		return err
	}
	return e.Act(ctx, record)
}

// maxConflicts is far more than the writers that one run can have at once.
const maxConflicts = 40

// Apply stores what follows from an input and leaves the result in record. If
// someone else wrote first, it decides again on what they wrote; only an unsaved
// record gets store.ErrChanged, since its id may now be taken.
func (e *Engine) Apply(ctx context.Context, record *store.Record, input run.Input) error {
	for conflicts := 0; ; conflicts++ {
		decision := run.Decide(record.Run, record.Plan, input, e.Now())
		err := e.commit(ctx, record, decision)
		if err == nil {
			return e.stopStrays(ctx, record, decision.Strays)
		}
		if !errors.Is(err, store.ErrChanged) || record.Unsaved() || conflicts == maxConflicts {
			return err
		}
		if err := e.Clock.Sleep(ctx, time.Duration(e.Random.IntN(conflicts*10+1))*time.Millisecond); err != nil {
			return err
		}
		current, err := e.Store.LoadID(ctx, record.Run.ID)
		if err != nil {
			return err
		}
		*record = *current
	}
}

func (e *Engine) commit(ctx context.Context, record *store.Record, decision run.Decision) error {
	next, before := decision.Run, record.Stored()
	if next == nil {
		return nil
	}
	if next.Queue != "" && next.Queue != before.Queue {
		if err := e.joinQueue(ctx, next, record.Plan.For(next)); err != nil {
			return err
		}
	}
	for _, note := range decision.Notes {
		if note.Late {
			e.Log.Fault(next.ID, e.noteLateMiss(ctx, next, record.Plan, note.Message))
		}
	}
	if err := e.Store.Save(ctx, record, next); err != nil {
		return err
	}
	if before.Status == "" && next.Status != "" {
		e.Log.Decision(next, run.Note{Event: run.Accepted, Message: next.Message})
	}
	for _, note := range decision.Notes {
		e.Log.Decision(next, note)
	}
	e.Log.Fault(next.ID, e.spread(ctx, record, before, decision.WakeAt))
	return nil
}

// spread tells whoever should know of a stored change. All of it only makes
// things happen sooner than the sweep would, so a failure is not passed up.
func (e *Engine) spread(ctx context.Context, record *store.Record, before *run.Run, wakeAt run.Instant) error {
	r := record.Run
	var failures []error
	if wakeAt != 0 {
		failures = append(failures, e.Wake(ctx, wake.Wake{Run: record.Key}, wakeAt.Since(e.Now())))
	}
	for _, kind := range before.Holds {
		if kind != run.NameSemaphore && !slices.Contains(r.Holds, kind) {
			failures = append(failures, e.semaphoreReleased(ctx, record.Plan.Semaphore(kind)))
		}
	}
	// Act publishes a final status. A member's first is its array's.
	if r.IsNewsAfter(before) && !r.Status.Final() && (r.Member == nil || before.Status != "") {
		failures = append(failures, e.publish(ctx, record))
	}
	if r.Member != nil && run.TallyOf(r.Status) != run.TallyOf(before.Status) {
		failures = append(failures, e.memberMoved(ctx, record))
	}
	return errors.Join(failures...)
}

// Act does what a record says remains to be done, short of launching and of
// deleting a cluster.
func (e *Engine) Act(ctx context.Context, record *store.Record) error {
	var err error
	if record.Run.Array != nil {
		err = e.tendArray(ctx, record)
	} else {
		err = e.stopTasks(ctx, record)
	}
	return errors.Join(err, e.deliver(ctx, record))
}

// Each calls work for every item, Width at a time, and joins the errors.
func Each[T any](e *Engine, items []T, work func(T) error) error {
	return e.Parallel(len(items), Width, func(i int) error { return work(items[i]) })
}

// Parallel calls work(0) to work(n-1), width at a time, and joins the errors.
func (e *Engine) Parallel(n, width int, work func(i int) error) error {
	failures := make([]error, n)
	e.Clock.Parallel(n, width, func(i int) { failures[i] = Recover(func() error { return work(i) }) })
	return errors.Join(failures...)
}

// ErrPanic is a panic that Contain caught.
var ErrPanic = errors.New("panic")

// Recover turns a panic into an error, so that one bad message or record does
// not take the rest of its batch, or the sweep, with it.
func Recover(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", ErrPanic, cause, debug.Stack())
		}
	}()
	return work()
}

// Doing names the run in an error about it.
func Doing(record *store.Record, err error) error {
	return telemetry.WithRunID(record.Run.ID, err)
}
