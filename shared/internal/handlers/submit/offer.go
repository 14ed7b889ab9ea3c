package submit

import (
	"context"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
)

// ownTries is how often a run's own message comes back, over about ten minutes.
// After that the run lives on in its record and its line: hidden messages count
// against SQS's in-flight cap, and receives against maxReceiveCount.
const ownTries = 8

// carry does what can be done for a run now, and keeps its message for another
// try if ECS turned the run away.
func (v *invocation) carry(ctx context.Context, m *message, record *store.Record) error {
	result, err := v.offer(ctx, record)
	if err != nil {
		return err
	}
	if record.Unsaved() { // it wants no task: an array, or cancelled before it came
		if err := v.Apply(ctx, record, run.Tend{}); err != nil {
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

// offer gives a run a try if it is its turn, and else a place in line.
func (v *invocation) offer(ctx context.Context, record *store.Record) (attempt, error) {
	if slots := record.Run.Repeatable(v.Now()); len(slots) > 0 {
		return v.repeat(ctx, record, slots)
	}
	id, task := record.Run.RoomLine(record.Plan, v.Now())
	if id == "" {
		return attempt{}, nil
	}
	if paused, err := v.paused(ctx, id.Scope()); err != nil || paused {
		return attempt{}, v.queueUnless(ctx, err, record, run.QueueForResume)
	}
	if aside, err := v.asideForGate(ctx, record); err != nil || aside {
		return attempt{}, err
	}
	line, err := v.Store.Line(ctx, id)
	if err != nil {
		return attempt{}, err
	}
	if first, err := v.isFirst(ctx, line, record); err != nil || !first {
		return attempt{}, v.queueUnless(ctx, err, record, run.QueueBehindOthers)
	}
	turns, err := v.book(ctx, 1, task.Fargate, 1)
	if err != nil || len(turns) == 0 {
		return attempt{}, v.queueUnless(ctx, err, record, run.QueueForPace)
	}
	if err := v.awaitTurn(ctx, turns[0]); err != nil {
		return attempt{}, err
	}
	result, err := v.launch(ctx, record)
	if err == nil {
		v.Log.Fault(record.Run.ID, v.afterOffer(ctx, line, record, result))
	}
	return result, err
}

// queueUnless stands a run in line, unless finding out that it must has failed.
func (v *invocation) queueUnless(ctx context.Context, err error, record *store.Record, queue run.Queue) error {
	if err == nil {
		err = v.Apply(ctx, record, queue)
	}
	if err == nil && queue.Reason != run.Paused {
		v.nudgeLater(record.Run.Line)
	}
	return err
}

// isFirst reports whether nobody stands ahead of a run in the line it wants.
func (v *invocation) isFirst(ctx context.Context, line *store.Line, record *store.Record) (bool, error) {
	switch {
	case line.Probing(v.Now()): // the line launches a few at a time
		return false, nil
	case !line.Occupied():
		return true, nil
	case record.Run.Status != run.Waiting: // half a cluster is holding room
		return true, nil
	case record.Stored().Line != line.ID && line.Settling(v.Now()):
		return false, nil
	}
	head, err := v.Store.InLine(ctx, line.ID, store.Standing{}, 1)
	return len(head) == 0 || head[0].Key == record.Key || head[0].Place > record.Run.Place(record.Plan), err
}

// afterOffer tells a line what its first run found out.
func (v *invocation) afterOffer(ctx context.Context, line *store.Line, record *store.Record, result attempt) error {
	if result.blocked != nil {
		if waitsIn := record.Run.Line; waitsIn != "" && waitsIn != line.ID {
			line = &store.Line{ID: waitsIn} // a worker missed, not the task that the line was for
		}
		_, err := v.rest(ctx, line, *result.blocked, result.launched)
		return err
	}
	v.nudgeLater(record.Run.Line)
	if !line.Occupied() {
		return nil
	}
	v.nudgeLater(line.ID)
	if result.launched == 0 || line.NextTryAt <= v.Now() {
		return nil
	}
	return v.Store.EndRest(ctx, line.ID) // there was room for one, so there may be more
}

// longestRest is short of a minute, so that every sweep finds the line ready.
const longestRest = 45 * time.Second

// rest keeps a line from asking ECS for a while after a miss, and returns how long.
func (v *invocation) rest(ctx context.Context, line *store.Line, cause ecsapi.Verdict, launched int) (time.Duration, error) {
	misses := line.Misses + 1
	if cause.Outcome != run.NoRoom && launched > 0 {
		misses = 1 // slowed, not full
	}
	pause := run.Backoff(misses, longestRest)
	return pause, v.Store.BackOff(ctx, line.ID, cause.Words, misses, v.Now().Add(pause))
}

// repeat sends launches without a known outcome again, with the same tokens.
// That goes on even when the run is cancelled or paused: only it can settle them.
func (v *invocation) repeat(ctx context.Context, record *store.Record, slots []int) (attempt, error) {
	fargate := record.Plan.Option(slots[0], record.Run.Slots[slots[0]].Option).Fargate
	turns, err := v.book(ctx, len(slots), fargate, paceHorizon)
	if err != nil || len(turns) == 0 {
		return attempt{}, err
	}
	result, err := v.send(ctx, record, slots[:len(turns)], turns, nil)
	v.nudgeLater(record.Run.Line)
	return result, err
}

// asideForGate stands a run aside if a gate ahead of it is closed.
func (v *invocation) asideForGate(ctx context.Context, record *store.Record) (bool, error) {
	for _, kind := range record.Run.GatesAhead(record.Plan) {
		gate := record.Plan.Gate(kind)
		state, err := v.Store.Gate(ctx, gate)
		if err != nil {
			return false, err
		}
		if state.Held >= gate.Max {
			return true, v.standAside(ctx, record, kind)
		}
	}
	return false, nil
}

// standAside moves a run to a gate's line, where it blocks nobody.
func (v *invocation) standAside(ctx context.Context, record *store.Record, kind run.GateKind) error {
	if err := v.Apply(ctx, record, run.QueueAt(kind, record.Plan)); err != nil {
		return err
	}
	// If the gate opened just now, whoever opened it saw nobody waiting.
	gate := record.Plan.Gate(kind)
	state, err := v.Store.Gate(ctx, gate)
	if err == nil && state.Held < gate.Max {
		err = v.Wake(ctx, wake.Wake{Scope: gate.ID()}, 0)
	}
	v.Log.Fault(record.Run.ID, err)
	return nil
}
