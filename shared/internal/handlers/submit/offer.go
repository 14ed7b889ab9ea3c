package submit

import (
	"context"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// ownTries is how often a run's own message comes back, over about ten minutes.
// After that the run lives on in its record and its line: hidden messages count
// against SQS's in-flight cap, and receives against maxReceiveCount.
const ownTries = 8

// process does what can be done for a run now, and keeps its message for another
// try if ECS turned the run away.
func (v *invocation) process(ctx context.Context, m *message, record *store.Record) error {
	result, err := v.tryLaunch(ctx, record)
	if err != nil {
		return err
	}
	if record.Unsaved() { // it wants no task: an array, or cancelled before it came
		if err := v.Apply(ctx, record, run.ArrayProgress{}); err != nil {
			return err
		}
	}
	if !result.asked {
		v.Log.Fault(record.Run.ID, v.Act(ctx, record)) // it is stored, so the sweep will see it through
	}
	if (result.blocked != nil || record.Run.Unsettled()) && m.receives < ownTries {
		m.backOff(v.Random)
	}
	return nil
}

// tryLaunch gives a run a try if it is its turn, and else a place in line.
func (v *invocation) tryLaunch(ctx context.Context, record *store.Record) (launchResult, error) {
	if slots := record.Run.Repeatable(v.Now()); len(slots) > 0 {
		return v.repeat(ctx, record, slots)
	}
	id, task := record.Run.CapacityQueue(record.Plan, v.Now())
	if id == "" {
		return launchResult{}, nil
	}
	if paused, err := v.paused(ctx, id.Scope()); err != nil || paused {
		return launchResult{}, v.queueUnless(ctx, err, record, run.EnqueueForResume)
	}
	if aside, err := v.blockedOnSemaphore(ctx, record); err != nil || aside {
		return launchResult{}, err
	}
	line, err := v.Store.WaitQueue(ctx, id)
	if err != nil {
		return launchResult{}, err
	}
	if first, err := v.isFirst(ctx, line, record); err != nil || !first {
		return launchResult{}, v.queueUnless(ctx, err, record, run.EnqueueBehindOthers)
	}
	turns, err := v.reserve(ctx, 1, task.Fargate, 1)
	if err != nil || len(turns) == 0 {
		return launchResult{}, v.queueUnless(ctx, err, record, run.EnqueueForRateLimit)
	}
	if err := v.awaitPermit(ctx, turns[0]); err != nil {
		return launchResult{}, err
	}
	result, err := v.launch(ctx, record)
	if err == nil {
		v.Log.Fault(record.Run.ID, v.afterTry(ctx, line, record, result))
	}
	return result, err
}

// queueUnless stands a run in line, unless finding out that it must has failed.
func (v *invocation) queueUnless(ctx context.Context, err error, record *store.Record, queue run.Enqueue) error {
	if err == nil {
		err = v.Apply(ctx, record, queue)
	}
	if err == nil && queue.Reason != run.Paused {
		v.wakeLater(record.Run.Queue)
	}
	return err
}

// isFirst reports whether nobody stands ahead of a run in the line it wants.
func (v *invocation) isFirst(ctx context.Context, line *store.WaitQueue, record *store.Record) (bool, error) {
	switch {
	case line.Probing(v.Now()): // the line launches a few at a time
		return false, nil
	case !line.Occupied():
		return true, nil
	case record.Run.Status != run.Waiting: // half a cluster is holding room
		return true, nil
	case record.Stored().Queue != line.ID && line.IndexMayLag(v.Now()):
		return false, nil
	}
	head, err := v.Store.QueueEntries(ctx, line.ID, store.QueueEntry{}, 1)
	return len(head) == 0 || head[0].Key == record.Key || head[0].SortKey > record.Run.SortKey(record.Plan), err
}

// afterTry tells a line what its first run found out.
func (v *invocation) afterTry(ctx context.Context, line *store.WaitQueue, record *store.Record, result launchResult) error {
	if result.blocked != nil {
		if waitsIn := record.Run.Queue; waitsIn != "" && waitsIn != line.ID {
			line = &store.WaitQueue{ID: waitsIn} // a worker missed, not the task that the line was for
		}
		_, err := v.backOff(ctx, line, *result.blocked, result.launched)
		return err
	}
	v.wakeLater(record.Run.Queue)
	if !line.Occupied() {
		return nil
	}
	v.wakeLater(line.ID)
	if result.launched == 0 || line.NextTryAt <= v.Now() {
		return nil
	}
	return v.Store.EndBackoff(ctx, line.ID) // there was room for one, so there may be more
}

// longestQueueBackoff is short of a minute, so that every sweep finds the line ready.
const longestQueueBackoff = 45 * time.Second

// backOff keeps a line from asking ECS for a while after a miss, and returns how long.
func (v *invocation) backOff(ctx context.Context, line *store.WaitQueue, cause ecsapi.Verdict, launched int) (time.Duration, error) {
	misses := line.Misses + 1
	if cause.Outcome != run.Shortage && launched > 0 {
		misses = 1 // slowed, not full
	}
	pause := run.Backoff(misses, longestQueueBackoff)
	return pause, v.Store.BackOff(ctx, line.ID, cause.Message, misses, v.Now().Add(pause))
}

// repeat sends launches without a known outcome again, with the same tokens.
// That goes on even when the run is cancelled or paused: only it can settle them.
func (v *invocation) repeat(ctx context.Context, record *store.Record, slots []int) (launchResult, error) {
	fargate := record.Plan.Option(slots[0], record.Run.Slots[slots[0]].Option).Fargate
	turns, err := v.reserve(ctx, len(slots), fargate, permitHorizon)
	if err != nil || len(turns) == 0 {
		return launchResult{}, err
	}
	result, err := v.send(ctx, record, slots[:len(turns)], turns, nil)
	v.wakeLater(record.Run.Queue)
	return result, err
}

// blockedOnSemaphore stands a run aside if a gate ahead of it is closed.
func (v *invocation) blockedOnSemaphore(ctx context.Context, record *store.Record) (bool, error) {
	for _, kind := range record.Run.SemaphoresNeeded(record.Plan) {
		gate := record.Plan.Semaphore(kind)
		state, err := v.Store.Semaphore(ctx, gate)
		if err != nil {
			return false, err
		}
		if state.Held >= gate.Max {
			return true, v.waitForSemaphore(ctx, record, kind)
		}
	}
	return false, nil
}

// waitForSemaphore moves a run to a gate's line, where it blocks nobody.
func (v *invocation) waitForSemaphore(ctx context.Context, record *store.Record, kind run.SemaphoreKind) error {
	if err := v.Apply(ctx, record, run.EnqueueAt(kind, record.Plan)); err != nil {
		return err
	}
	// If the gate opened just now, whoever opened it saw nobody waiting.
	gate := record.Plan.Semaphore(kind)
	state, err := v.Store.Semaphore(ctx, gate)
	if err == nil && state.Held < gate.Max {
		err = v.Wake(ctx, wake.Wake{Scope: gate.ID()}, 0)
	}
	v.Log.Fault(record.Run.ID, err)
	return nil
}
