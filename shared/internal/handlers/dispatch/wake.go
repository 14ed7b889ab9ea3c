package dispatch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// Woken does what a wake asks for.
func (d *Invocation) Woken(ctx context.Context, w wake.Wake) (again Return, err error) {
	switch {
	case w.Run != "":
		return d.wakeRun(ctx, w.Run)
	case w.Queue != "":
		err = d.wakeQueue(ctx, &again, w.Queue, w.Flowing)
	case w.Scope != "":
		err = d.wakeScope(ctx, &again, w)
	}
	return again, err
}

func (d *Invocation) wakeRun(ctx context.Context, key run.Key) (Return, error) {
	record, err := d.Store.Load(ctx, key)
	if err != nil || record.Run.DueAt == 0 {
		return Return{}, err
	}
	if deadline := record.Run.NextDeadline(record.Plan); deadline != 0 && deadline <= d.Now() {
		if err := d.Check(ctx, []*store.Record{record}); err != nil {
			return Return{}, err
		}
	}
	again, err := d.Process(ctx, record)
	return again, telemetry.WithRunID(record.Run.ID, err)
}

// wakeQueue launches from a line until it is empty or ECS turns a run away. The
// wake then comes back by itself, later each time, until the sweep takes over.
func (d *Invocation) wakeQueue(ctx context.Context, again *Return, id run.QueueID, flowing bool) error {
	if _, atGate := id.Semaphore(); atGate {
		return d.wakeScope(ctx, again, wake.Wake{Scope: id.Scope()})
	}
	line, err := d.Store.Lease(ctx, id, d.leaseUntil)
	if errors.Is(err, store.ErrChanged) {
		return nil // it is resting, or in someone else's hands
	}
	if err != nil {
		return err
	}
	width := 1
	if flowing {
		width = maxBatch
	}
	quota, probing := math.MaxInt, line.Probing(d.Now())
	if probing { // a late miss meanwhile sets the next round back to one
		quota = max(line.Probes, 1)
		d.Log.Fault("", d.Store.PlanProbes(ctx, id, min(4*quota, 1<<16), d.Now().Add(longestQueueBackoff)))
	}
	result, err := d.drain(ctx, line, quota, width)
	if result.blocked != nil {
		pause, restErr := d.backOff(ctx, line, *result.blocked, result.launched)
		if err = errors.Join(err, restErr); pause < longestQueueBackoff {
			again.After = pause
		}
	}
	line, releaseErr := d.Store.Release(ctx, id)
	switch {
	case err != nil || releaseErr != nil:
		return errors.Join(err, releaseErr)
	case result.empty && !line.IndexMayLag(d.Now()):
		return d.Store.NoteEmpty(ctx, line)
	case result.blocked != nil || result.paused || probing:
		return nil
	case result.launched > 0 && !result.empty:
		// Out of time. A new message, as a long line would outlast any one.
		return d.Wake(ctx, wake.Wake{Queue: id, Flowing: true}, 0)
	case result.launched > 0:
		return d.Wake(ctx, wake.Wake{Queue: id}, time.Second)
	}
	again.After = time.Second // the index or the pace is behind
	return nil
}

// wakeScope gives what has come free in a cluster, or at a gate, to the runs
// that wait for it.
func (d *Invocation) wakeScope(ctx context.Context, again *Return, w wake.Wake) error {
	lines, err := d.Store.WaitQueues(ctx, w.Scope)
	if err != nil {
		return err
	}
	lines = slices.DeleteFunc(lines, func(line *store.WaitQueue) bool { return !engine.Concerns(w, line) })
	if lines, err = d.byFirstRun(ctx, lines); err != nil {
		return err
	}
	room, launched, early := w.Room, 0, false
	for _, line := range lines {
		var result drained
		if gate, atGate := line.ID.Semaphore(); atGate {
			result, err = d.drainSemaphore(ctx, gate)
		} else {
			result, err = d.fill(ctx, line, room, launched > 0)
		}
		if err != nil {
			return err
		}
		room, launched = room.Less(line.Size, result.launched), launched+result.launched
		early = early || result.behind || result.empty && line.IndexMayLag(d.Now())
		if result.empty && !line.IndexMayLag(d.Now()) {
			d.Log.Fault("", d.Store.NoteEmpty(ctx, line))
		}
	}
	if early && launched == 0 {
		again.After = time.Second
	}
	return nil
}

// fill launches as many of a line as fit in the room that came free. Unless
// that room has found a taker it tries one even if none fits, since it may add
// to room that was too small before.
func (d *Invocation) fill(ctx context.Context, line *store.WaitQueue, room run.Size, taken bool) (drained, error) {
	quota := room.Fits(line.Size)
	if quota == 0 && taken {
		return drained{}, nil
	}
	quota = max(quota, 1)
	result, err := d.drain(ctx, line, quota, quota)
	if err != nil {
		return result, err
	}
	if result.blocked != nil {
		result.behind = result.blocked.Outcome == run.RateLimited
		return result, d.Store.NoteMiss(ctx, line.ID, result.blocked.Message)
	}
	if result.behind && result.launched > 0 { // the rest of the room is left to a full pass
		d.wakeLater(line.ID)
		return result, d.Store.EndBackoff(ctx, line.ID)
	}
	return result, nil
}

// drainSemaphore offers a launch to as many of a gate's line as the gate has room for.
func (d *Invocation) drainSemaphore(ctx context.Context, gate run.Semaphore) (drained, error) {
	state, err := d.Store.Semaphore(ctx, gate)
	if err != nil || state.Held >= gate.Max {
		return drained{}, err
	}
	queue := &cursor{Invocation: d, line: gate.Queue()}
	room := min(gate.Max-state.Held, maxBatch)
	if err := queue.refill(ctx, room); err != nil {
		return drained{}, err
	}
	admitted := make([]bool, room)
	err = d.Parallel(room, engine.Width, func(i int) error {
		record, err := queue.next(ctx)
		if admitted[i] = record != nil; admitted[i] {
			_, err = d.tryLaunch(ctx, record)
		}
		return err
	})
	return drained{empty: !slices.Contains(admitted, true) && queue.exhausted()}, err
}

// byFirstRun sorts a scope's lines by their first runs. A line that has just
// missed goes last, so one that can never fit costs the others little time.
func (d *Invocation) byFirstRun(ctx context.Context, lines []*store.WaitQueue) ([]*store.WaitQueue, error) {
	if len(lines) < 2 {
		return lines, nil
	}
	const recently = 10 * time.Second
	places := make(map[run.QueueID]string, len(lines))
	for _, line := range lines {
		head, err := d.Store.QueueEntries(ctx, line.ID, store.QueueEntry{}, 1)
		if err != nil {
			return nil, err
		}
		switch {
		case len(head) == 0:
			places[line.ID] = "2"
		case d.Now().Since(line.MissedAt) < recently:
			places[line.ID] = "1" + head[0].SortKey
		default:
			places[line.ID] = "0" + head[0].SortKey
		}
	}
	slices.SortStableFunc(lines, func(a, b *store.WaitQueue) int { return cmp.Compare(places[a.ID], places[b.ID]) })
	return lines, nil
}
