package conformance

import (
	"errors"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

const smallQueue = run.QueueID("batch/small")

var smallSize = run.Size{CPU: 256, Memory: 512, GPU: 1}

func (t *table) join(id run.QueueID) {
	t.Helper()
	t.pass(time.Second)
	t.ok(t.store.Join(t.ctx, id, smallSize, true))
}

func (t *table) waitQueue() *store.WaitQueue {
	t.Helper()
	queue, err := t.store.WaitQueue(t.ctx, smallQueue)
	t.ok(err)
	return queue
}

func (t *table) waitQueuesAre(scope string, want ...run.QueueID) {
	t.Helper()
	queues, err := t.store.WaitQueues(t.ctx, scope)
	t.ok(err)
	var ids []run.QueueID
	for _, queue := range queues {
		ids = append(ids, queue.ID)
	}
	t.equal("the wait queues of "+scope, ids, want)
}

func (t *table) lease() error {
	_, err := t.store.Lease(t.ctx, smallQueue, t.now().Add(time.Minute))
	return err
}

func waitQueuesByScope(t *table) {
	t.equal("a wait queue without an item", t.waitQueue(), &store.WaitQueue{ID: smallQueue})
	t.fails(t.lease(), store.ErrChanged)
	_, err := t.store.Release(t.ctx, smallQueue)
	t.ok(errors.Join(err, t.store.NoteMiss(t.ctx, smallQueue, "full"), t.store.EndBackoff(t.ctx, smallQueue)))
	t.waitQueuesAre("") // none of those made it

	t.join("batch2/small")
	t.join("batch/large")
	t.join(smallQueue)
	t.equal("the wait queue", t.waitQueue(), &store.WaitQueue{ID: smallQueue, Size: smallSize, Fargate: true, JoinedAt: t.now()})
	t.waitQueuesAre("batch", "batch/large", smallQueue)
	t.waitQueuesAre("", "batch/large", smallQueue, "batch2/small")
}

func waitQueueIsLeasedAndBacksOff(t *table) {
	t.join(smallQueue)
	want := t.waitQueue()
	t.ok(t.lease())
	t.fails(t.lease(), store.ErrChanged)
	t.pass(time.Minute)
	t.ok(t.lease())

	t.ok(t.store.BackOff(t.ctx, smallQueue, "no memory", 3, t.now().Add(time.Minute)))
	released, err := t.store.Release(t.ctx, smallQueue)
	t.ok(err)
	want.Message, want.MissedAt, want.Misses, want.NextTryAt = "no memory", t.now(), 3, t.now().Add(time.Minute)
	t.equal("the released wait queue", released, want)
	t.fails(t.lease(), store.ErrChanged)

	t.pass(time.Second)
	t.ok(errors.Join(t.store.NoteMiss(t.ctx, smallQueue, "no CPU"), t.store.EndBackoff(t.ctx, smallQueue)))
	want.Message, want.MissedAt, want.NextTryAt = "no CPU", t.now(), 0
	t.equal("the wait queue after its backoff", t.waitQueue(), want)
	t.ok(t.lease())
}

func waitQueueIsDroppedOnlyIfNobodyJoined(t *table) {
	t.join(smallQueue)
	stale := t.waitQueue()
	t.join(smallQueue)
	t.ok(t.store.BackOff(t.ctx, smallQueue, "full", 1, t.now().Add(time.Minute)))
	current := t.waitQueue()
	t.ok(errors.Join(t.store.NoteEmpty(t.ctx, stale), t.store.DropQueue(t.ctx, stale)))
	t.equal("the wait queue that a run joined meanwhile", t.waitQueue(), current)

	t.ok(t.store.NoteEmpty(t.ctx, current))
	t.equal("the empty wait queue", t.waitQueue(), &store.WaitQueue{ID: smallQueue, Size: smallSize, Fargate: true, JoinedAt: t.now(), EmptyAt: t.now()})
	t.ok(t.store.DropQueue(t.ctx, current))
	t.waitQueuesAre("")
}

func oneCallerRegisters(t *table) {
	const family = "ecsq-job"
	lease := func(holder string) error {
		return t.store.LeaseDefinition(t.ctx, family, holder, t.now().Add(time.Minute))
	}
	revisionIs := func(want int) {
		t.Helper()
		revision, err := t.store.Revision(t.ctx, family)
		t.ok(err)
		t.equal("the revision", revision, want)
	}
	t.ok(errors.Join(lease("a"), lease("a"), t.store.ReleaseDefinition(t.ctx, family, "b")))
	t.fails(lease("b"), store.ErrChanged)
	t.ok(errors.Join(t.store.ReleaseDefinition(t.ctx, family, "a"), lease("b")))
	t.pass(time.Minute)
	t.ok(lease("c"))
	revisionIs(0)

	t.ok(errors.Join(t.store.SetRevision(t.ctx, family, 7), t.store.ReleaseDefinition(t.ctx, family, "c"), t.store.ForgetRevision(t.ctx, family, 6)))
	revisionIs(7)
	t.fails(lease("c"), store.ErrChanged)
	t.ok(errors.Join(t.store.ForgetRevision(t.ctx, family, 7), lease("d")))
	revisionIs(0)
}

func counters(t *table) {
	for _, step := range []struct {
		name      string
		n, before int
	}{{"a", 3, 0}, {"a", 4, 3}, {"b", 1, 0}, {"a", 1, 7}} {
		before, err := t.store.Count(t.ctx, step.name, step.n)
		t.ok(err)
		t.equal("counter "+step.name, before, step.before)
	}
}

func pauses(t *table) {
	read := func() run.Pauses {
		pauses, err := t.store.Pauses(t.ctx)
		t.ok(err)
		return pauses
	}
	t.equal("the pauses at first", read(), run.Pauses{})

	overtaken := false
	edited, err := t.store.EditPauses(t.ctx, func(pauses run.Pauses) run.Pauses {
		if !overtaken {
			overtaken = true
			_, err := t.store.EditPauses(t.ctx, func(pauses run.Pauses) run.Pauses { return pauses.Begin("gpu", t.now()) })
			t.ok(err)
		}
		return pauses.Begin("batch", t.now())
	})
	t.ok(err)
	t.equal("the pauses after two edits at once", edited, run.Pauses{{Cluster: "gpu", From: t.now()}, {Cluster: "batch", From: t.now()}})
	t.equal("the stored pauses", read(), edited)
}
