package dispatch

import (
	"context"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// Process does what can be done for a run now. If ECS turned the run away, its
// message should come back for another try.
func (d *Invocation) Process(ctx context.Context, record *store.Record) (Return, error) {
	result, err := d.tryLaunch(ctx, record)
	if err != nil {
		return Return{}, err
	}
	if record.Unsaved() { // it wants no task: an array, or cancelled before it came
		if err := d.Apply(ctx, record, run.ArrayProgress{}); err != nil {
			return Return{}, err
		}
	}
	if !result.asked {
		d.Log.Fault(record.Run.ID, d.Finish(ctx, record)) // it is stored, so the sweep will see it through
	}
	return Return{BackOff: result.blocked != nil || record.Run.Unsettled()}, nil
}

// tryLaunch gives a run a try if it is its turn, and else a place in line.
func (d *Invocation) tryLaunch(ctx context.Context, record *store.Record) (launchResult, error) {
	if slots := record.Run.Repeatable(d.Now()); len(slots) > 0 {
		return d.repeat(ctx, record, slots)
	}
	id, task := record.Run.CapacityQueue(record.Plan, d.Now())
	if id == "" {
		return launchResult{}, nil
	}
	if paused, err := d.paused(ctx, id.Scope()); err != nil || paused {
		return launchResult{}, d.queueUnless(ctx, err, record, run.EnqueueForResume)
	}
	if aside, err := d.blockedOnSemaphore(ctx, record); err != nil || aside {
		return launchResult{}, err
	}
	line, err := d.Store.WaitQueue(ctx, id)
	if err != nil {
		return launchResult{}, err
	}
	if first, err := d.isFirst(ctx, line, record); err != nil || !first {
		return launchResult{}, d.queueUnless(ctx, err, record, run.EnqueueBehindOthers)
	}
	turns, err := d.reserve(ctx, 1, task.Fargate, 1)
	if err != nil || len(turns) == 0 {
		return launchResult{}, d.queueUnless(ctx, err, record, run.EnqueueForRateLimit)
	}
	if err := d.awaitPermit(ctx, turns[0]); err != nil {
		return launchResult{}, err
	}
	result, err := d.launch(ctx, record)
	if err == nil {
		d.Log.Fault(record.Run.ID, d.afterTry(ctx, line, record, result))
	}
	return result, err
}

// queueUnless stands a run in line, unless finding out that it must has failed.
func (d *Invocation) queueUnless(ctx context.Context, err error, record *store.Record, queue run.Enqueue) error {
	if err == nil {
		err = d.Apply(ctx, record, queue)
	}
	if err == nil && queue.Reason != run.Paused {
		d.wakeLater(record.Run.Queue)
	}
	return err
}

// isFirst reports whether nobody stands ahead of a run in the line it wants.
func (d *Invocation) isFirst(ctx context.Context, line *store.WaitQueue, record *store.Record) (bool, error) {
	switch {
	case line.Probing(d.Now()): // the line launches a few at a time
		return false, nil
	case !line.Occupied():
		return true, nil
	case record.Run.Status != run.Waiting: // half a cluster is holding room
		return true, nil
	case record.Stored().Queue != line.ID && line.IndexMayLag(d.Now()):
		return false, nil
	}
	head, err := d.Store.QueueEntries(ctx, line.ID, store.QueueEntry{}, 1)
	return len(head) == 0 || head[0].Key == record.Key || head[0].SortKey > record.Run.SortKey(record.Plan), err
}

// afterTry tells a line what its first run found out.
func (d *Invocation) afterTry(ctx context.Context, line *store.WaitQueue, record *store.Record, result launchResult) error {
	if result.blocked != nil {
		if waitsIn := record.Run.Queue; waitsIn != "" && waitsIn != line.ID {
			line = &store.WaitQueue{ID: waitsIn} // a worker missed, not the task that the line was for
		}
		_, err := d.backOff(ctx, line, *result.blocked, result.launched)
		return err
	}
	d.wakeLater(record.Run.Queue)
	if !line.Occupied() {
		return nil
	}
	d.wakeLater(line.ID)
	if result.launched == 0 || line.NextTryAt <= d.Now() {
		return nil
	}
	return d.Store.EndBackoff(ctx, line.ID) // there was room for one, so there may be more
}

// longestQueueBackoff is short of a minute, so that every sweep finds the line ready.
const longestQueueBackoff = 45 * time.Second

// backOff keeps a line from asking ECS for a while after a miss, and returns how long.
func (d *Invocation) backOff(ctx context.Context, line *store.WaitQueue, cause ecsapi.Verdict, launched int) (time.Duration, error) {
	misses := line.Misses + 1
	if cause.Outcome != run.Shortage && launched > 0 {
		misses = 1 // slowed, not full
	}
	pause := run.Backoff(misses, longestQueueBackoff)
	return pause, d.Store.BackOff(ctx, line.ID, cause.Message, misses, d.Now().Add(pause))
}

// repeat sends launches without a known outcome again, with the same tokens.
// That goes on even when the run is cancelled or paused: only it can settle them.
func (d *Invocation) repeat(ctx context.Context, record *store.Record, slots []int) (launchResult, error) {
	fargate := record.Plan.Option(slots[0], record.Run.Slots[slots[0]].Intent.Option).Fargate
	turns, err := d.reserve(ctx, len(slots), fargate, permitHorizon)
	if err != nil || len(turns) == 0 {
		return launchResult{}, err
	}
	result, err := d.send(ctx, record, slots[:len(turns)], turns, nil)
	d.wakeLater(record.Run.Queue)
	return result, err
}

// blockedOnSemaphore stands a run aside if a gate ahead of it is closed.
func (d *Invocation) blockedOnSemaphore(ctx context.Context, record *store.Record) (bool, error) {
	for _, kind := range record.Run.SemaphoresNeeded(record.Plan) {
		gate := record.Plan.Semaphore(kind)
		state, err := d.Store.Semaphore(ctx, gate)
		if err != nil {
			return false, err
		}
		if state.Held >= gate.Max {
			return true, d.waitForSemaphore(ctx, record, kind)
		}
	}
	return false, nil
}

// waitForSemaphore moves a run to a gate's line, where it blocks nobody.
func (d *Invocation) waitForSemaphore(ctx context.Context, record *store.Record, kind run.SemaphoreKind) error {
	if err := d.Apply(ctx, record, run.EnqueueAt(kind, record.Plan)); err != nil {
		return err
	}
	// If the gate opened just now, whoever opened it saw nobody waiting.
	gate := record.Plan.Semaphore(kind)
	state, err := d.Store.Semaphore(ctx, gate)
	if err == nil && state.Held < gate.Max {
		err = d.Wake(ctx, wake.Wake{Scope: gate.ID()}, 0)
	}
	d.Log.Fault(record.Run.ID, err)
	return nil
}
