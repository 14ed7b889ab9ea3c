package finalize

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

const (
	// A pool with runs gets a wake if it has had no pass for quietPool. If it has
	// had none for stalledPool, the wake queue may be failing, so both queues get one.
	quietPool   = 30 * time.Second
	stalledPool = 90 * time.Second
	// spotChecks is how many of a pool's queues a sweep compares with the index at random.
	spotChecks = 1
	// maxWaitsLogged bounds the lines for a pool, of which each share has one for each cause.
	maxWaitsLogged = 20
)

// sweepPools looks after every pool that has queues, and returns them.
func (f finalizer) sweepPools(ctx context.Context) ([]*store.Pool, error) {
	ids, err := f.Store.Pools(ctx)
	pools := make([]*store.Pool, len(ids))
	err = errors.Join(err, f.Parallel(len(ids), engine.Width, func(i int) error {
		pool, err := f.Store.Pool(ctx, ids[i])
		if err != nil {
			return err
		}
		pools[i] = pool
		return f.sweepPool(ctx, pool)
	}))
	return slices.DeleteFunc(pools, func(pool *store.Pool) bool { return pool == nil }), err
}

func (f finalizer) sweepPool(ctx context.Context, pool *store.Pool) error {
	logged := map[[3]string]bool{}
	for _, queue := range pool.Queues {
		why := [3]string{queue.Share, string(queue.Wait.Reason), string(queue.Wait.Cause)}
		if queue.Occupied() && queue.Wait.Message != "" && len(logged) < maxWaitsLogged && !logged[why] {
			logged[why] = true
			f.Log.QueueWaits(pool.ID.Cluster(), queue.Share, queue.Wait.Message)
		}
	}
	checkErr := f.checkQueues(ctx, pool)
	switch quiet := f.Now().Since(pool.State.PassedAt); {
	case !pool.Occupied():
	case quiet > stalledPool:
		return errors.Join(checkErr, f.wakeTwice(ctx, wake.Wake{Pool: pool.ID}))
	case quiet > quietPool:
		return errors.Join(checkErr, f.Wake(ctx, wake.Wake{Pool: pool.ID}, 0))
	}
	return checkErr
}

// checkQueues compares some queues' items with the index. If one has lost all its
// runs unnoticed, so may the others have, since a cancel is often of many.
func (f finalizer) checkQueues(ctx context.Context, pool *store.Pool) error {
	var abandoned atomic.Bool
	check := func(queue *store.Queue) error {
		first, err := f.Store.QueueEntries(ctx, queue.ID, 2)
		if err != nil {
			return err
		}
		abandoned.CompareAndSwap(false, len(first) == 0 && queue.Occupied())
		return f.mendQueue(ctx, queue, first)
	}
	picked, others := toCheck(pool, f.Random.Perm(len(pool.Queues)), f.Now())
	if err := engine.Each(f.Engine, picked, check); err != nil || !abandoned.Load() {
		return err
	}
	return engine.Each(f.Engine, others, check)
}

// toCheck picks the queues whose items are likeliest, or costliest, to be wrong. A
// run's write can land after its queue was found empty, and a cancel does not tell
// its queue. others are the rest of those that claim to have runs.
func toCheck(pool *store.Pool, shuffled []int, now run.Instant) (picked, others []*store.Queue) {
	spot, hold := 0, pool.State.Hold
	for _, at := range shuffled {
		queue := pool.Queues[at]
		switch emptyFor := now.Since(queue.EmptyAt); {
		case queue.IndexMayLag(now):
		case queue.Unused(now), !queue.Occupied() && emptyFor > time.Minute/2 && emptyFor <= 3*time.Minute/2:
			picked = append(picked, queue)
		case !queue.Occupied():
		case hold != nil && hold.Run == queue.Head:
			picked = append(picked, queue)
		case spot < spotChecks:
			picked, spot = append(picked, queue), spot+1
		default:
			others = append(others, queue)
		}
	}
	return picked, others
}

// mendQueue makes a queue's item agree with its first runs in the index.
func (f finalizer) mendQueue(ctx context.Context, queue *store.Queue, first []run.QueueEntry) (err error) {
	switch {
	case len(first) == 0 && queue.Unused(f.Now()):
		return f.Store.DropQueue(ctx, queue)
	case len(first) == 0 && queue.Occupied():
		if err := f.Store.SetEmpty(ctx, queue); !errors.Is(err, store.ErrChanged) {
			return err
		}
	case len(first) == 0:
	case !queue.Occupied(), first[0].Compare(queue.Head) < 0, queue.Joins == 1 && !slices.Equal(first, []run.QueueEntry{queue.Head}):
		_, err = f.Rejoin(ctx, first[0].Key, queue.ID)
	}
	return err
}

// adoptFirstReleaseQueues hands the runs that waited when the stack was updated to
// their pools. A queue that still suits its runs is taken over whole, and the
// runs of any other are moved one by one.
func (f finalizer) adoptFirstReleaseQueues(ctx context.Context) error {
	const page, timeForTheRest = 100, 20 * time.Second
	ids, err := f.Store.FirstReleaseQueues(ctx)
	return errors.Join(err, engine.Each(f.Engine, ids, func(id run.QueueID) error {
		for f.HasTime(ctx, timeForTheRest) {
			entries, err := f.Store.QueueEntries(ctx, id, page)
			if err != nil {
				return err
			}
			var adopted atomic.Bool
			err = engine.Each(f.Engine, entries, func(entry run.QueueEntry) error {
				if adopted.Load() {
					return nil
				}
				stayed, err := f.Rejoin(ctx, entry.Key, id)
				adopted.CompareAndSwap(false, stayed)
				return err
			})
			if err != nil {
				return err
			}
			if adopted.Load() || len(entries) < page {
				return f.Store.DropFirstReleaseQueue(ctx, id)
			}
		}
		return nil
	}))
}
