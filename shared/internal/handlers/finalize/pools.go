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
func (f *finalizer) sweepPools(ctx context.Context) ([]*store.Pool, error) {
	ids, listErr := f.engine.Store.Pools(ctx)
	pools := make([]*store.Pool, len(ids))
	err := f.engine.Parallel(len(ids), engine.Width, func(i int) error {
		pool, err := f.engine.Store.Pool(ctx, ids[i])
		if err != nil {
			return err
		}
		pools[i] = pool
		return f.sweepPool(ctx, pool)
	})
	pools = slices.DeleteFunc(pools, func(pool *store.Pool) bool { return pool == nil })
	return pools, errors.Join(listErr, err)
}

func (f *finalizer) sweepPool(ctx context.Context, pool *store.Pool) error {
	f.logWaits(pool)
	checkErr := f.checkQueues(ctx, pool)
	return errors.Join(checkErr, f.wakeIfQuiet(ctx, pool))
}

// logWaits logs why a pool's queues wait, once for each share and cause.
func (f *finalizer) logWaits(pool *store.Pool) {
	logged := map[[3]string]bool{}
	for _, queue := range pool.Queues {
		if !queue.Occupied() || queue.Wait.Message == "" {
			continue
		}
		why := [3]string{queue.Share, string(queue.Wait.Reason), string(queue.Wait.Cause)}
		if len(logged) < maxWaitsLogged && !logged[why] {
			logged[why] = true
			f.engine.Log.QueueWaits(pool.ID.Cluster(), queue.Share, queue.Wait.Message)
		}
	}
}

func (f *finalizer) wakeIfQuiet(ctx context.Context, pool *store.Pool) error {
	quiet := f.engine.Now().Since(pool.State.PassedAt)
	switch {
	case !pool.Occupied(), quiet <= quietPool:
		return nil
	case quiet > stalledPool:
		return f.wakeTwice(ctx, wake.Wake{Pool: pool.ID})
	default:
		return f.engine.Wake(ctx, wake.Wake{Pool: pool.ID}, 0)
	}
}

// checkQueues compares some queues' items with the index. If one has lost all its
// runs unnoticed, so may the others have, since a cancel is often of many.
func (f *finalizer) checkQueues(ctx context.Context, pool *store.Pool) error {
	var abandoned atomic.Bool
	check := func(queue *store.Queue) error {
		first, err := f.engine.Store.QueueEntries(ctx, queue.ID, 2)
		if err != nil {
			return err
		}
		if len(first) == 0 && queue.Occupied() {
			abandoned.Store(true)
		}
		return f.mendQueue(ctx, queue, first)
	}
	picked, others := toCheck(pool, f.engine.Random.Perm(len(pool.Queues)), f.engine.Now())
	if err := engine.Each(f.engine, picked, check); err != nil {
		return err
	}
	if !abandoned.Load() {
		return nil
	}
	return engine.Each(f.engine, others, check)
}

// toCheck picks the queues whose items are likeliest to be wrong. A
// run's write can land after its queue was found empty, and a cancel does not tell
// its queue. others are the rest of those that claim to have runs.
func toCheck(pool *store.Pool, shuffled []int, now run.Instant) (picked, others []*store.Queue) {
	spotsLeft := spotChecks
	for _, at := range shuffled {
		queue := pool.Queues[at]
		if queue.IndexMayLag(now) {
			continue
		}
		switch {
		case queue.Unused(now), recentlyEmptied(queue, now):
			picked = append(picked, queue)
		case !queue.Occupied():
			continue
		case spotsLeft > 0:
			picked = append(picked, queue)
			spotsLeft--
		default:
			others = append(others, queue)
		}
	}
	return picked, others
}

// recentlyEmptied is true for one sweep after a queue was found empty, once late writes have landed.
func recentlyEmptied(queue *store.Queue, now run.Instant) bool {
	emptyFor := now.Since(queue.EmptyAt)
	return !queue.Occupied() && emptyFor > 30*time.Second && emptyFor <= 90*time.Second
}

// mendQueue makes a queue's item agree with its first runs in the index.
func (f *finalizer) mendQueue(ctx context.Context, queue *store.Queue, first []run.QueueEntry) error {
	if len(first) == 0 {
		return f.mendEmptyQueue(ctx, queue)
	}
	if accountsFor(queue, first) {
		return nil
	}
	_, err := f.engine.Rejoin(ctx, first[0].Key, queue.ID)
	return err
}

// accountsFor reports whether a pass that goes by a queue's item would find its first runs.
func accountsFor(queue *store.Queue, first []run.QueueEntry) bool {
	switch {
	case !queue.Occupied():
		return false
	case queue.Joins == 1: // a pass takes its head for all of it
		return slices.Equal(first, []run.QueueEntry{queue.Head})
	default:
		return first[0].Compare(queue.Head) >= 0
	}
}

func (f *finalizer) mendEmptyQueue(ctx context.Context, queue *store.Queue) error {
	if queue.Unused(f.engine.Now()) {
		return f.engine.Store.DropQueue(ctx, queue)
	}
	if !queue.Occupied() {
		return nil
	}
	err := f.engine.Store.SetEmpty(ctx, queue)
	if errors.Is(err, store.ErrChanged) {
		return nil // a run has joined meanwhile
	}
	return err
}

// adoptFirstReleaseQueues hands the runs that waited when the stack was updated to
// their pools. A queue that still suits its runs is taken over whole, and the
// runs of any other are moved one by one.
func (f *finalizer) adoptFirstReleaseQueues(ctx context.Context) error {
	ids, listErr := f.engine.Store.FirstReleaseQueues(ctx)
	err := engine.Each(f.engine, ids, func(id run.QueueID) error { return f.adoptQueue(ctx, id) })
	return errors.Join(listErr, err)
}

func (f *finalizer) adoptQueue(ctx context.Context, id run.QueueID) error {
	const (
		page           = 100
		timeForTheRest = 20 * time.Second
	)
	for f.engine.HasTime(ctx, timeForTheRest) {
		entries, err := f.engine.Store.QueueEntries(ctx, id, page)
		if err != nil {
			return err
		}
		adopted, err := f.rejoinUntilOneStays(ctx, id, entries)
		if err != nil {
			return err
		}
		if adopted || len(entries) < page {
			return f.engine.Store.DropFirstReleaseQueue(ctx, id)
		}
	}
	return nil
}

// rejoinUntilOneStays moves runs to the queues that they belong in, and reports
// whether one belongs where it is.
func (f *finalizer) rejoinUntilOneStays(ctx context.Context, id run.QueueID, entries []run.QueueEntry) (bool, error) {
	var oneStayed atomic.Bool
	err := engine.Each(f.engine, entries, func(entry run.QueueEntry) error {
		if oneStayed.Load() {
			return nil
		}
		stayed, err := f.engine.Rejoin(ctx, entry.Key, id)
		if stayed {
			oneStayed.Store(true)
		}
		return err
	})
	return oneStayed.Load(), err
}
