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
		if why, waits := decision.Waits[q.ID]; waits && isNews(p.pool.Queue(q.ID).Wait, why) && !s.read[q.ID] {
			unexplained = append(unexplained, q)
		}
	}
	if err := p.readMore(ctx, s, unexplained); err != nil {
		return err
	}
	// lookIn is how soon the index may show a run that it does not yet, if at all.
	var lookIn atomic.Int64
	err := engine.Each(p.Engine, s.Queues, func(q *sched.Queue) error {
		stored, runs := p.pool.Queue(q.ID), p.stillWaiting(slices.Clone(q.Runs))
		if q.Complete && len(runs) == 0 {
			err := store.ErrChanged
			if !stored.IndexMayLag(s.Now) || stored.Joins == 1 && p.left[stored.Head].launched {
				err = p.Store.SetEmpty(ctx, stored)
			}
			if !errors.Is(err, store.ErrChanged) {
				return err
			}
			lookIn.Store(int64(min(max(p.Now().Since(stored.JoinedAt), time.Second), 3*time.Second)))
			return nil
		}
		var err error
		// A head that is out of date costs only a read, so it is mended when it has wasted one.
		wasted := len(runs) == len(q.Runs) && len(s.Queues) > 1
		if len(runs) > 0 && wasted && runs[0] != stored.Head && !stored.IndexMayLag(s.Now) {
			err = p.Store.SetHead(ctx, stored, runs[0])
		}
		if why, waits := decision.Waits[q.ID]; waits && why != stored.Wait && !stillHeld(stored.Wait, why, decision) {
			err = errors.Join(err, p.explain(ctx, stored, runs, why))
		}
		return err
	})
	if lookIn.Load() > 0 {
		p.lookAgainIn(time.Duration(lookIn.Load()))
	}
	return err
}

// isNews reports whether a queue's new reason to wait is worth an event. Room
// passes to and fro between full and held all the time.
func isNews(before, now run.Wait) bool {
	lacksRoom := func(w run.Wait) bool { return w.Cause == run.CauseFull || w.Cause == run.CauseReserved }
	return (before.Reason != now.Reason || before.Cause != now.Cause) && (!lacksRoom(before) || !lacksRoom(now))
}

// stillHeld reports whether a queue that a hold kept waiting is best left to say
// so, although the held instance has filled up.
func stillHeld(before, now run.Wait, decision sched.Decision) bool {
	return before.Cause == run.CauseReserved && now.Cause == run.CauseFull && decision.Memory.Hold != nil
}

// explain stores why a queue waits, and tells its first run. The others get it
// from the queue when their status is read.
func (p *pass) explain(ctx context.Context, queue *store.Queue, runs []run.QueueEntry, why run.Wait) error {
	if err := p.Store.SetWait(ctx, &queue.Queue, why); err != nil || len(runs) == 0 || !isNews(queue.Wait, why) {
		return err
	}
	record, err := p.Store.Load(ctx, runs[0].Key)
	if err != nil || record.Run.Queue != queue.ID {
		return err
	}
	return p.Apply(ctx, record, run.Enqueue{Wait: why})
}
