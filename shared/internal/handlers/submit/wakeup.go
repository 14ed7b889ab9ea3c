package submit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"ecsq/shared/internal/handlers/engine"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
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
	case w.Line != "":
		return v.wakeLine(ctx, m, w.Line, w.Flowing)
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
	if alarm := record.Run.Alarm(record.Plan); alarm != 0 && alarm <= v.Now() {
		if err := v.Check(ctx, []*store.Record{record}); err != nil {
			return err
		}
	}
	return engine.Doing(record, v.carry(ctx, m, record))
}

// wakeLine launches from a line until it is empty or ECS turns a run away. The
// wake then comes back by itself, later each time, until the sweep takes over.
func (v *invocation) wakeLine(ctx context.Context, m *message, id run.LineID, flowing bool) error {
	if _, atGate := id.Gate(); atGate {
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
		width = maxWave
	}
	quota, probing := math.MaxInt, line.Probing(v.Now())
	if probing { // a late miss meanwhile sets the next round back to one
		quota = max(line.Probes, 1)
		v.Log.Fault("", v.Store.PlanProbes(ctx, id, min(4*quota, 1<<16), v.Now().Add(longestRest)))
	}
	result, err := v.serve(ctx, line, quota, width)
	if result.blocked != nil {
		pause, restErr := v.rest(ctx, line, *result.blocked, result.launched)
		if err = errors.Join(err, restErr); pause < longestRest {
			m.again = pause
		}
	}
	line, releaseErr := v.Store.Release(ctx, id)
	switch {
	case err != nil || releaseErr != nil:
		return errors.Join(err, releaseErr)
	case result.empty && !line.Settling(v.Now()):
		return v.Store.NoteEmpty(ctx, line)
	case result.blocked != nil || result.paused || probing:
		return nil
	case result.launched > 0 && !result.empty:
		// Out of time. A new message, as a long line would outlast any one.
		return v.Wake(ctx, wake.Wake{Line: id, Flowing: true}, 0)
	case result.launched > 0:
		return v.Wake(ctx, wake.Wake{Line: id}, time.Second)
	}
	m.again = time.Second // the index or the pace is behind
	return nil
}

// wakeScope gives what has come free in a cluster, or at a gate, to the runs
// that wait for it.
func (v *invocation) wakeScope(ctx context.Context, m *message, w wake.Wake) error {
	lines, err := v.Store.Lines(ctx, w.Scope)
	if err != nil {
		return err
	}
	lines = slices.DeleteFunc(lines, func(line *store.Line) bool { return !engine.Concerns(w, line) })
	if lines, err = v.inTurnOrder(ctx, lines); err != nil {
		return err
	}
	room, launched, early := w.Room, 0, false
	for _, line := range lines {
		var result served
		if gate, atGate := line.ID.Gate(); atGate {
			result, err = v.admitAt(ctx, gate)
		} else {
			result, err = v.share(ctx, line, room, launched > 0)
		}
		if err != nil {
			return err
		}
		room, launched = room.Less(line.Size, result.launched), launched+result.launched
		early = early || result.behind || result.empty && line.Settling(v.Now())
		if result.empty && !line.Settling(v.Now()) {
			v.Log.Fault("", v.Store.NoteEmpty(ctx, line))
		}
	}
	if early && launched == 0 {
		m.again = time.Second
	}
	return nil
}

// share launches as many of a line as fit in the room that came free. Unless
// that room has found a taker it tries one even if none fits, since it may add
// to room that was too small before.
func (v *invocation) share(ctx context.Context, line *store.Line, room run.Size, taken bool) (served, error) {
	quota := room.Fits(line.Size)
	if quota == 0 && taken {
		return served{}, nil
	}
	quota = max(quota, 1)
	result, err := v.serve(ctx, line, quota, quota)
	if err != nil {
		return result, err
	}
	if result.blocked != nil {
		result.behind = result.blocked.Outcome == run.Busy
		return result, v.Store.NoteMiss(ctx, line.ID, result.blocked.Words)
	}
	if result.behind && result.launched > 0 { // the rest of the room is left to a full pass
		v.nudgeLater(line.ID)
		return result, v.Store.EndRest(ctx, line.ID)
	}
	return result, nil
}

// admitAt offers a launch to as many of a gate's line as the gate has room for.
func (v *invocation) admitAt(ctx context.Context, gate run.Gate) (served, error) {
	state, err := v.Store.Gate(ctx, gate)
	if err != nil || state.Held >= gate.Max {
		return served{}, err
	}
	queue := &queue{invocation: v, line: gate.Line()}
	room := min(gate.Max-state.Held, maxWave)
	if err := queue.refill(ctx, room); err != nil {
		return served{}, err
	}
	admitted := make([]bool, room)
	err = v.Parallel(room, engine.Width, func(i int) error {
		record, err := queue.next(ctx)
		if admitted[i] = record != nil; admitted[i] {
			_, err = v.offer(ctx, record)
		}
		return err
	})
	return served{empty: !slices.Contains(admitted, true) && queue.exhausted()}, err
}

// inTurnOrder sorts a scope's lines by their first runs. A line that has just
// missed goes last, so one that can never fit costs the others little time.
func (v *invocation) inTurnOrder(ctx context.Context, lines []*store.Line) ([]*store.Line, error) {
	if len(lines) < 2 {
		return lines, nil
	}
	const recently = 10 * time.Second
	places := make(map[run.LineID]string, len(lines))
	for _, line := range lines {
		head, err := v.Store.InLine(ctx, line.ID, store.Standing{}, 1)
		if err != nil {
			return nil, err
		}
		switch {
		case len(head) == 0:
			places[line.ID] = "2"
		case v.Now().Since(line.MissedAt) < recently:
			places[line.ID] = "1" + head[0].Place
		default:
			places[line.ID] = "0" + head[0].Place
		}
	}
	slices.SortStableFunc(lines, func(a, b *store.Line) int { return cmp.Compare(places[a.ID], places[b.ID]) })
	return lines, nil
}
