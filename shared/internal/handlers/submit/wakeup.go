package submit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// wakeTries is how often a wake comes back before it is left to the sweep.
const wakeTries = 12

func (v *invocation) wakeUp(ctx context.Context, m *message, w wake.Wake) error {
	if m.receives > wakeTries {
		return nil
	}
	switch {
	case w.Heartbeat:
		v.Log.Fault("", v.Store.NoteHeartbeatTaken(ctx, m.sentAt)) // the next is a minute away
	case w.Run != "":
		return v.wakeRun(ctx, m, w.Run)
	case w.Queue != "":
		return v.wakeQueue(ctx, m, w.Queue, w.Flowing)
	case w.Scope != "":
		return v.wakeScope(ctx, m, w)
	}
	return nil
}

func (v *invocation) wakeRun(ctx context.Context, m *message, key run.Key) error {
	record, err := v.Store.Load(ctx, key)
	if err != nil || record.Run.DueAt == 0 {
		return err
	}
	if alarm := record.Run.NextDeadline(record.Plan); alarm != 0 && alarm <= v.Now() {
		if err := v.Check(ctx, []*store.Record{record}); err != nil {
			return err
		}
	}
	return engine.Doing(record, v.process(ctx, m, record))
}

// wakeQueue launches from a line until it is empty or ECS turns a run away. The
// wake then comes back by itself, later each time, until the sweep takes over.
func (v *invocation) wakeQueue(ctx context.Context, m *message, id run.QueueID, flowing bool) error {
	if _, atGate := id.Semaphore(); atGate {
		return v.wakeScope(ctx, m, wake.Wake{Scope: id.Scope()})
	}
	line, err := v.Store.Lease(ctx, id, v.leaseUntil)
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
	quota, probing := math.MaxInt, line.Probing(v.Now())
	if probing { // a late miss meanwhile sets the next round back to one
		quota = max(line.Probes, 1)
		v.Log.Fault("", v.Store.PlanProbes(ctx, id, min(4*quota, 1<<16), v.Now().Add(longestQueueBackoff)))
	}
	result, err := v.drain(ctx, line, quota, width)
	if result.blocked != nil {
		pause, restErr := v.backOff(ctx, line, *result.blocked, result.launched)
		if err = errors.Join(err, restErr); pause < longestQueueBackoff {
			m.again = pause
		}
	}
	line, releaseErr := v.Store.Release(ctx, id)
	switch {
	case err != nil || releaseErr != nil:
		return errors.Join(err, releaseErr)
	case result.empty && !line.IndexMayLag(v.Now()):
		return v.Store.NoteEmpty(ctx, line)
	case result.blocked != nil || result.paused || probing:
		return nil
	case result.launched > 0 && !result.empty:
		// Out of time. A new message, as a long line would outlast any one.
		return v.Wake(ctx, wake.Wake{Queue: id, Flowing: true}, 0)
	case result.launched > 0:
		return v.Wake(ctx, wake.Wake{Queue: id}, time.Second)
	}
	m.again = time.Second // the index or the pace is behind
	return nil
}

// wakeScope gives what has come free in a cluster, or at a gate, to the runs
// that wait for it.
func (v *invocation) wakeScope(ctx context.Context, m *message, w wake.Wake) error {
	lines, err := v.Store.WaitQueues(ctx, w.Scope)
	if err != nil {
		return err
	}
	lines = slices.DeleteFunc(lines, func(line *store.WaitQueue) bool { return !engine.Concerns(w, line) })
	if lines, err = v.byFirstRun(ctx, lines); err != nil {
		return err
	}
	room, launched, early := w.Room, 0, false
	for _, line := range lines {
		var result drained
		if gate, atGate := line.ID.Semaphore(); atGate {
			result, err = v.drainSemaphore(ctx, gate)
		} else {
			result, err = v.fill(ctx, line, room, launched > 0)
		}
		if err != nil {
			return err
		}
		room, launched = room.Less(line.Size, result.launched), launched+result.launched
		early = early || result.behind || result.empty && line.IndexMayLag(v.Now())
		if result.empty && !line.IndexMayLag(v.Now()) {
			v.Log.Fault("", v.Store.NoteEmpty(ctx, line))
		}
	}
	if early && launched == 0 {
		m.again = time.Second
	}
	return nil
}

// fill launches as many of a line as fit in the room that came free. Unless
// that room has found a taker it tries one even if none fits, since it may add
// to room that was too small before.
func (v *invocation) fill(ctx context.Context, line *store.WaitQueue, room run.Size, taken bool) (drained, error) {
	quota := room.Fits(line.Size)
	if quota == 0 && taken {
		return drained{}, nil
	}
	quota = max(quota, 1)
	result, err := v.drain(ctx, line, quota, quota)
	if err != nil {
		return result, err
	}
	if result.blocked != nil {
		result.behind = result.blocked.Outcome == run.RateLimited
		return result, v.Store.NoteMiss(ctx, line.ID, result.blocked.Message)
	}
	if result.behind && result.launched > 0 { // the rest of the room is left to a full pass
		v.wakeLater(line.ID)
		return result, v.Store.EndBackoff(ctx, line.ID)
	}
	return result, nil
}

// drainSemaphore offers a launch to as many of a gate's line as the gate has room for.
func (v *invocation) drainSemaphore(ctx context.Context, gate run.Semaphore) (drained, error) {
	state, err := v.Store.Semaphore(ctx, gate)
	if err != nil || state.Held >= gate.Max {
		return drained{}, err
	}
	queue := &cursor{invocation: v, line: gate.Queue()}
	room := min(gate.Max-state.Held, maxBatch)
	if err := queue.refill(ctx, room); err != nil {
		return drained{}, err
	}
	admitted := make([]bool, room)
	err = v.Parallel(room, engine.Width, func(i int) error {
		record, err := queue.next(ctx)
		if admitted[i] = record != nil; admitted[i] {
			_, err = v.tryLaunch(ctx, record)
		}
		return err
	})
	return drained{empty: !slices.Contains(admitted, true) && queue.exhausted()}, err
}

// byFirstRun sorts a scope's lines by their first runs. A line that has just
// missed goes last, so one that can never fit costs the others little time.
func (v *invocation) byFirstRun(ctx context.Context, lines []*store.WaitQueue) ([]*store.WaitQueue, error) {
	if len(lines) < 2 {
		return lines, nil
	}
	const recently = 10 * time.Second
	places := make(map[run.QueueID]string, len(lines))
	for _, line := range lines {
		head, err := v.Store.QueueEntries(ctx, line.ID, store.QueueEntry{}, 1)
		if err != nil {
			return nil, err
		}
		switch {
		case len(head) == 0:
			places[line.ID] = "2"
		case v.Now().Since(line.MissedAt) < recently:
			places[line.ID] = "1" + head[0].SortKey
		default:
			places[line.ID] = "0" + head[0].SortKey
		}
	}
	slices.SortStableFunc(lines, func(a, b *store.WaitQueue) int { return cmp.Compare(places[a.ID], places[b.ID]) })
	return lines, nil
}
