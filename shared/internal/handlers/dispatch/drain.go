package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// maxBatch is more launches than two seconds' pace allows, so that a wave ends
// with a second and none of its budget goes unused.
const maxBatch = 64

// drained is what came of launching from a line.
type drained struct {
	launched int
	// One of these says why it stopped short, if it did: ECS turned a run away,
	// nobody was left, the cluster is paused, or the pace or the time ran out.
	blocked               *ecsapi.Verdict
	empty, paused, behind bool
}

// drain launches up to quota runs from a line, in order, in waves that start at
// a width and grow: from one they go 1, 1, 4, 36. So a full cluster costs one
// miss, even if a slot happened to be free with its wake still on the way.
func (d *Invocation) drain(ctx context.Context, line *store.WaitQueue, quota, width int) (drained, error) {
	var result drained
	queue := &cursor{Invocation: d, line: line.ID}
	var turns []time.Time
	for result.launched < quota && result.blocked == nil {
		var err error
		if result.behind = !d.HasTime(ctx, permitHorizon*time.Second); result.behind {
			break
		}
		if result.paused, err = d.pausedNow(ctx, line.ID.Scope()); err != nil || result.paused {
			return result, err
		}
		width = min(width, maxBatch, quota-result.launched)
		if err := queue.refill(ctx, width); err != nil {
			return result, err
		}
		if result.empty = queue.exhausted(); result.empty {
			break
		}
		if len(turns) == 0 {
			if turns, err = d.reserve(ctx, min(width, len(queue.ahead)), line.Fargate, permitHorizon); err != nil {
				return result, err
			}
		}
		if result.behind = len(turns) == 0; result.behind {
			break
		}
		if turns, err = d.launchBatch(ctx, queue, turns, &result); err != nil {
			return result, err
		}
		width = max(width, result.launched*result.launched)
	}
	return result, nil
}

// launchBatch spends turns on the runs in a queue, and returns those that found none.
func (d *Invocation) launchBatch(ctx context.Context, queue *cursor, turns []time.Time, result *drained) (unspent []time.Time, err error) {
	var mu sync.Mutex
	err = d.Parallel(len(turns), len(turns), func(i int) error {
		failure := d.awaitPermit(ctx, turns[i])
		mu.Lock()
		blocked := result.blocked != nil
		mu.Unlock()
		if blocked || failure != nil {
			return nil
		}
		tried, failure := d.usePermit(ctx, queue)
		mu.Lock()
		defer mu.Unlock()
		result.launched += tried.launched
		if tried.blocked != nil {
			result.blocked = tried.blocked
		} else if !tried.asked {
			unspent = append(unspent, turns[i])
		}
		return failure
	})
	return unspent, err
}

// usePermit goes down the queue until a run gets as far as ECS. Those before it
// were taken by another invocation, or have stood aside.
func (d *Invocation) usePermit(ctx context.Context, queue *cursor) (launchResult, error) {
	for d.HasTime(ctx, 0) {
		record, err := queue.next(ctx)
		if record == nil {
			return launchResult{}, err
		}
		var tried launchResult
		aside := false
		err = engine.Recover(func() (err error) {
			if aside, err = d.blockedOnSemaphore(ctx, record); err == nil && !aside {
				tried, err = d.launch(ctx, record)
			}
			return err
		})
		if errors.Is(err, engine.ErrPanic) || aside && err == nil {
			d.Log.Fault(record.Run.ID, err) // it must not block the rest
			continue
		}
		if record.Run.Queue != queue.line {
			d.wakeLater(record.Run.Queue) // its workers wait in another
		}
		if err != nil || tried.asked || tried.blocked != nil {
			return tried, telemetry.WithRunID(record.Run.ID, err)
		}
	}
	return launchResult{}, nil
}

// cursor hands the runs of a line to several takers, in order. It reads well
// ahead, because the index still lists runs that have just been launched.
type cursor struct {
	*Invocation
	line run.QueueID

	taking sync.Mutex
	ahead  []store.QueueEntry
	last   store.QueueEntry
	atEnd  bool
}

// refill reads on if few are left for n takers. No taker may be at work.
func (q *cursor) refill(ctx context.Context, n int) error {
	if len(q.ahead) >= 2*n {
		return nil
	}
	page := 2*n + 20
	more, err := q.Store.QueueEntries(ctx, q.line, q.last, page)
	if len(more) > 0 {
		q.ahead, q.last = slices.Concat(q.ahead, more), more[len(more)-1]
	}
	q.atEnd = len(more) < page
	return err
}

func (q *cursor) exhausted() bool { return len(q.ahead) == 0 && q.atEnd }

// next returns the next run that really stands in the line, or nil.
func (q *cursor) next(ctx context.Context) (*store.Record, error) {
	for {
		q.taking.Lock()
		if len(q.ahead) == 0 {
			q.taking.Unlock()
			return nil, nil
		}
		key := q.ahead[0].Key
		q.ahead = q.ahead[1:]
		q.taking.Unlock()

		record, err := q.Store.Load(ctx, key)
		switch {
		case errors.Is(err, store.ErrUnreadable):
			q.Log.Fault("", err) // it must not block the rest
		case err != nil:
			return nil, err
		case record.Run.Queue == q.line:
			return record, nil
		}
	}
}
