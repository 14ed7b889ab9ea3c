package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

// updateQueues stores what a decision that was carried out whole has shown about
// the queues: which are empty, where they begin, and why their runs wait.
func (p *pass) updateQueues(ctx context.Context, s *snapshot, decision sched.Decision) error {
	var unexplained []*sched.Queue
	for _, q := range s.Queues {
		why, waits := decision.Waits[q.ID]
		if waits && !s.read[q.ID] && isNews(p.pool.Queue(q.ID).Wait, why) {
			unexplained = append(unexplained, q)
		}
	}
	if err := p.readMore(ctx, s, unexplained); err != nil {
		return err
	}
	// lookIn is how soon the index may show a run that it does not yet, if at all.
	var lookIn atomic.Int64
	err := engine.Each(p.engine, s.Queues, func(q *sched.Queue) error {
		runs := p.withoutDeparted(slices.Clone(q.Runs))
		if !q.Complete || len(runs) > 0 {
			return p.updateOccupied(ctx, s, decision, q, runs)
		}
		lag, err := p.markEmpty(ctx, s, p.pool.Queue(q.ID))
		if lag > 0 {
			lookIn.Store(int64(lag))
		}
		return err
	})
	if lookIn.Load() > 0 {
		p.lookAgainIn(time.Duration(lookIn.Load()))
	}
	return err
}

// markEmpty stores that a queue is empty. If it may have a run that the index
// does not show yet, it returns how soon to look again instead.
func (p *pass) markEmpty(ctx context.Context, s *snapshot, stored *store.Queue) (lookIn time.Duration, err error) {
	onlyRunLaunched := stored.Joins == 1 && p.left[stored.Head].launched
	if onlyRunLaunched || !stored.IndexMayLag(s.Now) {
		err := p.engine.Store.SetEmpty(ctx, stored)
		if !errors.Is(err, store.ErrChanged) {
			return 0, err
		}
	}
	sinceJoin := p.engine.Now().Since(stored.JoinedAt)
	return min(max(sinceJoin, time.Second), 3*time.Second), nil
}

// updateOccupied stores where a queue begins, and why its runs wait.
func (p *pass) updateOccupied(ctx context.Context, s *snapshot, decision sched.Decision, q *sched.Queue, runs []run.QueueEntry) error {
	stored := p.pool.Queue(q.ID)
	// A head that is out of date costs only a read, so it is mended when it has wasted one.
	wastedRead := len(runs) == len(q.Runs) && len(s.Queues) > 1
	headMoved := len(runs) > 0 && runs[0] != stored.Head
	var headErr error
	if wastedRead && headMoved && !stored.IndexMayLag(s.Now) {
		headErr = p.engine.Store.SetHead(ctx, stored, runs[0])
	}
	why, waits := decision.Waits[q.ID]
	if !waits || why == stored.Wait || stillHeld(stored.Wait, why, decision) {
		return headErr
	}
	return errors.Join(headErr, p.explain(ctx, stored, runs, why))
}

// isNews reports whether a queue's new reason to wait is worth an event. Room
// passes to and fro between full and held all the time.
func isNews(before, now run.Wait) bool {
	lacksRoom := func(w run.Wait) bool { return w.Cause == run.CauseFull || w.Cause == run.CauseReserved }
	if lacksRoom(before) && lacksRoom(now) {
		return false
	}
	return before.Reason != now.Reason || before.Cause != now.Cause
}

// stillHeld reports whether a queue that a hold kept waiting is best left to say
// so, although the held instance has filled up.
func stillHeld(before, now run.Wait, decision sched.Decision) bool {
	return before.Cause == run.CauseReserved && now.Cause == run.CauseFull && len(decision.Memory.Holds) > 0
}

// explain stores why a queue waits, and tells its first run. The others get it
// from the queue when their status is read.
func (p *pass) explain(ctx context.Context, queue *store.Queue, runs []run.QueueEntry, why run.Wait) error {
	if err := p.engine.Store.SetWait(ctx, &queue.Queue, why); err != nil {
		return err
	}
	if len(runs) == 0 || !isNews(queue.Wait, why) {
		return nil
	}
	record, err := p.engine.Store.Load(ctx, runs[0].Key)
	if err != nil || record.Run.Queue != queue.ID {
		return err
	}
	return p.engine.Apply(ctx, record, run.Enqueue{Wait: why})
}
