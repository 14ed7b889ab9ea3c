package conformance

import (
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

func queueOf(cluster, shape string) *run.Queue {
	return &run.Queue{ID: run.QueueID(cluster + "/" + shape), Cluster: cluster, Share: "etl", Size: run.Size{CPU: 256, Memory: 512, GPU: 1}}
}

func (t *table) join(q *run.Queue, priority int) (*store.Queue, run.QueueEntry) {
	t.Helper()
	t.pass(time.Second)
	entry := run.QueueEntry{SortKey: run.SortKey{Priority: priority, SubmittedAt: t.now(), WaitingSince: t.now(), Tasks: 1}, Key: run.KeyOf("a")}
	_, err := t.store.Join(t.ctx, q, entry, true)
	t.ok(err)
	return t.waitQueue(q), entry
}

func (t *table) waitQueue(q *run.Queue) *store.Queue {
	t.Helper()
	queue, err := t.store.Queue(t.ctx, q)
	t.ok(err)
	return queue
}

func (t *table) pool(id run.PoolID) *store.Pool {
	t.Helper()
	pool, err := t.store.Pool(t.ctx, id)
	t.ok(err)
	return pool
}

func (t *table) poolsAre(want ...run.PoolID) {
	t.Helper()
	ids, err := t.store.Pools(t.ctx)
	t.ok(err)
	t.equal("the pools", ids, want)
}

func poolsListTheirQueues(t *table) {
	small := queueOf("batch", "small")
	miss := &sched.Miss{Wait: run.WaitForRateLimit, Count: 2}
	t.ok(t.store.SetMiss(t.ctx, small, miss))
	t.ok(t.store.SetWait(t.ctx, small, run.WaitForResume))
	t.poolsAre() // neither made an item

	t.join(queueOf("batch2", "small"), 0)
	large, _ := t.join(queueOf("batch", "large"), 0)
	t.join(small, 0)
	_, urgent := t.join(small, 5)
	t.join(small, 0)
	t.ok(t.store.SetMiss(t.ctx, small, miss))
	t.ok(t.store.SetWait(t.ctx, small, run.WaitForResume))
	want := &store.Queue{Queue: *small, Head: urgent, Joins: 3, JoinedAt: t.now(), Wait: run.WaitForResume, Miss: miss}
	t.equal("the pool's queues", t.pool(small.Pool()).Queues, []*store.Queue{large, want})
	t.poolsAre(small.Pool(), run.PoolOf("batch2", false))
}

func poolIsLockedOrMarked(t *table) {
	id := run.PoolOf("batch", false)
	lock := func(holder string, want bool) {
		t.Helper()
		locked, err := t.store.LockPool(t.ctx, id, holder, t.now().Add(time.Minute), 1)
		t.ok(err)
		t.equal("whether "+holder+" got the lock", locked, want)
	}
	lock("a", true)
	stale := t.pool(id)
	lock("b", false)
	t.fails(t.store.UnlockPool(t.ctx, stale, "a", false), store.ErrChanged)

	marked := t.pool(id)
	t.equal("the marks and stops", []int{marked.Marks, marked.Stops}, []int{1, 2})
	marked.State.WakeOnStop = true
	t.ok(t.store.UnlockPool(t.ctx, marked, "a", false))
	released := t.pool(id)
	t.equal("the released pool's state", released.State, marked.State)
	t.equal("its marks and stops", []int{released.Marks, released.Stops}, []int{1, 2})

	lockAsRead := func(holder string, want bool) {
		t.Helper()
		locked, err := t.store.LockPoolAsRead(t.ctx, released, holder, t.now().Add(time.Minute))
		t.ok(err)
		t.equal("whether "+holder+" got the lock with what it had read", locked, want)
	}
	lockAsRead("b", true)
	lockAsRead("c", false)
	t.pass(time.Minute)
	lock("c", true)
	t.fails(t.store.UnlockPool(t.ctx, marked, "b", true), store.ErrChanged)
}

func waitQueueIsEmptyOnlyIfNobodyJoined(t *table) {
	small := queueOf("batch", "small")
	stale, _ := t.join(small, 0)
	current, second := t.join(small, 0)
	t.fails(t.store.SetEmpty(t.ctx, stale), store.ErrChanged)
	t.ok(t.store.SetHead(t.ctx, stale, second))
	t.ok(t.store.DropQueue(t.ctx, stale))
	t.equal("the wait queue that a run joined meanwhile", t.waitQueue(small), current)

	t.ok(t.store.SetHead(t.ctx, current, second))
	t.equal("its head", t.waitQueue(small).Head, second)
	t.ok(t.store.SetEmpty(t.ctx, current))
	t.equal("the empty wait queue", t.waitQueue(small), &store.Queue{Queue: *small, JoinedAt: t.now(), EmptyAt: t.now()})
	t.ok(t.store.DropQueue(t.ctx, current))
	t.poolsAre()
}

func aLargeClusterIsListedAndThenFollowed(t *table) {
	id := run.PoolID("batch/instances")
	instance := func(name string, version int64) sched.InstanceState {
		return sched.InstanceState{Instance: sched.Instance{ID: name, Free: run.Size{CPU: 1024}}, Version: version}
	}
	_, err := t.store.LockPool(t.ctx, id, "holder", t.now().Add(time.Minute), 0)
	t.ok(err)
	t.ok(t.store.SaveInstanceChanges(t.ctx, id, []sched.InstanceState{instance("a", 1)}))
	t.pass(time.Second)
	listedAt := t.now()
	listed := []sched.InstanceState{instance("a", 1), instance("b", 1)}
	t.ok(t.store.SaveListing(t.ctx, id, listedAt, listed))
	t.ok(t.store.SaveListing(t.ctx, id, listedAt-1, listed[:1]))
	t.pass(time.Second)
	changed := []sched.InstanceState{instance("b", 2)}
	t.ok(t.store.SaveInstanceChanges(t.ctx, id, changed))

	t.equal("the latest listing's time", t.pool(id).State.ListedAt, listedAt)
	got, err := t.store.Listing(t.ctx, id, listedAt)
	t.ok(err)
	t.equal("the listing", got, listed)
	got, err = t.store.InstanceChanges(t.ctx, id, listedAt)
	t.ok(err)
	t.equal("the changes since", got, changed)
}
