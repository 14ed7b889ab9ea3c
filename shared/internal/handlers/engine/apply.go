package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// maxConflicts is far more than the writers that one run can have at once.
const maxConflicts = 40

// Apply stores what follows from an input, leaves the result in record, and
// carries out the effects of the change. Only an unsaved record can get
// store.ErrChanged, which means that another request took its id meanwhile.
func (e *Engine) Apply(ctx context.Context, record *store.Record, input run.Input) error {
	effects, err := e.save(ctx, record, input)
	if err != nil {
		return err
	}
	return e.carryOut(ctx, job{record, effects})
}

// Finish does whatever a record says remains to be done, short of launching and
// of deleting a cluster.
func (e *Engine) Finish(ctx context.Context, record *store.Record) error {
	return e.carryOut(ctx, job{record, record.Run.Outstanding()})
}

// Advance is Apply, then Finish.
func (e *Engine) Advance(ctx context.Context, record *store.Record, input run.Input) error {
	if err := e.Apply(ctx, record, input); err != nil {
		return err
	}
	return e.Finish(ctx, record)
}

// save decides, stores and logs, and returns the effects for the caller to carry
// out. If someone else wrote first, it decides again on what they wrote.
func (e *Engine) save(ctx context.Context, record *store.Record, input run.Input) ([]run.Effect, error) {
	for conflicts := 0; ; conflicts++ {
		if progress, ok := input.(run.ArrayProgress); ok {
			progress.Tally = record.Tally // it is loaded with the record
			input = progress
		}
		effects, err := e.write(ctx, record, run.Decide(record.Run, record.Plan, input, e.Now()))
		if !errors.Is(err, store.ErrChanged) || record.Unsaved() || conflicts == maxConflicts {
			return effects, err
		}
		if err := e.Clock.Sleep(ctx, time.Duration(e.Random.IntN(conflicts*10+1))*time.Millisecond); err != nil {
			return nil, err
		}
		if err := e.reload(ctx, record); err != nil {
			return nil, err
		}
	}
}

func (e *Engine) reload(ctx context.Context, record *store.Record) error {
	current, err := e.Store.LoadID(ctx, record.Run.ID)
	if err == nil {
		*record = *current
	}
	return err
}

func (e *Engine) write(ctx context.Context, record *store.Record, decision run.Decision) (effects []run.Effect, err error) {
	next, before := decision.Run, record.Stored()
	if next == nil {
		return decision.Effects, nil
	}
	if plan := record.Plan.For(next); next.Queue != "" && (next.Queue != before.Queue || next.QueueEntry(plan) != before.QueueEntry(record.Plan)) {
		if effects, err = e.joinQueue(ctx, next, plan); err != nil {
			return nil, err
		}
	}
	if err := e.Store.Save(ctx, record, next); err != nil {
		return nil, err
	}
	for _, note := range decision.Notes {
		e.Log.Decision(next, note)
	}
	return append(decision.Effects, effects...), nil
}

// job is effects to carry out for one run, in order.
type job struct {
	record  *store.Record
	effects []run.Effect
}

// carryOut is the one loop that performs effects. An effect never performs
// another: it returns what follows, for its own run or as jobs for other runs,
// which make up the next round. Only the first run's errors are the caller's.
func (e *Engine) carryOut(ctx context.Context, first job) error {
	jobs, err := e.work(ctx, first)
	for len(jobs) > 0 {
		next := make([][]job, len(jobs))
		e.Log.Fault("", e.Parallel(len(jobs), Width, func(i int) (err error) {
			next[i], err = e.work(ctx, jobs[i])
			return telemetry.WithRunID(jobs[i].record.Run.ID, err)
		}))
		jobs = slices.Concat(next...)
	}
	return err
}

func (e *Engine) work(ctx context.Context, j job) (others []job, err error) {
	for len(j.effects) > 0 {
		own, jobs, failure := e.perform(ctx, j.record, j.effects[0])
		j.effects, others, err = slices.Concat(own, j.effects[1:]), append(others, jobs...), errors.Join(err, failure)
	}
	return others, err
}

// perform carries out one effect. Those that only tell someone of a change log
// their errors: the change is stored, and the sweep will pass it on.
func (e *Engine) perform(ctx context.Context, record *store.Record, effect run.Effect) (own []run.Effect, others []job, err error) {
	switch effect := effect.(type) {
	case run.WakeAt:
		e.Log.Fault(record.Run.ID, e.Wake(ctx, wake.Wake{Run: record.Key}, effect.At.Since(e.Now())))
	case run.SemaphoreReleased:
		e.Log.Fault(record.Run.ID, e.semaphoreReleased(ctx, effect.Semaphore))
	case run.WakePool:
		e.Log.Fault(record.Run.ID, e.Wake(ctx, wake.Wake{Pool: effect.Pool}, effect.After))
	case run.HoldBackQueue:
		e.Log.Fault(record.Run.ID, e.holdBackQueue(ctx, record, effect.Wait))
	case run.Publish:
		e.announce(ctx, record)
	case run.UpdateArray:
		_, others, err = e.updateArray(ctx, record)
		e.Log.Fault(record.Run.ID, err)
		return nil, others, nil
	case run.StopStrays:
		err = e.stopStrays(ctx, record, effect.Tasks)
	case run.StopTasks:
		own, err = e.stopTasks(ctx, record)
	case run.CountMembers:
		own, err = e.save(ctx, record, run.ArrayProgress{})
	case run.WriteMembers:
		return e.writeMembers(ctx, record)
	case run.CancelMembers:
		others, err = e.cancelMembers(ctx, record)
	case run.UpdateMembers:
		others, err = e.updateMembers(ctx, record)
	case run.Deliver:
		return e.deliver(ctx, record)
	default:
		err = fmt.Errorf("no way to carry out %T", effect)
	}
	return own, others, err
}
