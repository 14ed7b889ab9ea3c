package conformance

import (
	"errors"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

const smallLine = run.QueueID("batch/small")

var smallSize = run.Size{CPU: 256, Memory: 512, GPU: 1}

func (t *table) join(id run.QueueID) {
	t.Helper()
	t.pass(time.Second)
	t.ok(t.store.Join(t.ctx, id, smallSize, true))
}

func (t *table) line() *store.WaitQueue {
	t.Helper()
	line, err := t.store.WaitQueue(t.ctx, smallLine)
	t.ok(err)
	return line
}

func (t *table) linesAre(scope string, want ...run.QueueID) {
	t.Helper()
	lines, err := t.store.WaitQueues(t.ctx, scope)
	t.ok(err)
	var ids []run.QueueID
	for _, line := range lines {
		ids = append(ids, line.ID)
	}
	t.equal("the lines of "+scope, ids, want)
}

func (t *table) lease() error {
	_, err := t.store.Lease(t.ctx, smallLine, t.now().Add(time.Minute))
	return err
}

func linesByScope(t *table) {
	t.equal("a line without an item", t.line(), &store.WaitQueue{ID: smallLine})
	t.fails(t.lease(), store.ErrChanged)
	_, err := t.store.Release(t.ctx, smallLine)
	t.ok(errors.Join(err, t.store.NoteMiss(t.ctx, smallLine, "full"), t.store.EndBackoff(t.ctx, smallLine)))
	t.linesAre("") // none of those made it

	t.join("batch2/small")
	t.join("batch/large")
	t.join(smallLine)
	t.equal("the line", t.line(), &store.WaitQueue{ID: smallLine, Size: smallSize, Fargate: true, JoinedAt: t.now()})
	t.linesAre("batch", "batch/large", smallLine)
	t.linesAre("", "batch/large", smallLine, "batch2/small")
}

func lineIsLeasedAndRested(t *table) {
	t.join(smallLine)
	want := t.line()
	t.ok(t.lease())
	t.fails(t.lease(), store.ErrChanged)
	t.pass(time.Minute)
	t.ok(t.lease())

	t.ok(t.store.BackOff(t.ctx, smallLine, "no memory", 3, t.now().Add(time.Minute)))
	released, err := t.store.Release(t.ctx, smallLine)
	t.ok(err)
	want.Message, want.MissedAt, want.Misses, want.NextTryAt = "no memory", t.now(), 3, t.now().Add(time.Minute)
	t.equal("the released line", released, want)
	t.fails(t.lease(), store.ErrChanged)

	t.pass(time.Second)
	t.ok(errors.Join(t.store.NoteMiss(t.ctx, smallLine, "no CPU"), t.store.EndBackoff(t.ctx, smallLine)))
	want.Message, want.MissedAt, want.NextTryAt = "no CPU", t.now(), 0
	t.equal("the line after its rest", t.line(), want)
	t.ok(t.lease())
}

func lineIsDroppedOnlyIfNobodyJoined(t *table) {
	t.join(smallLine)
	stale := t.line()
	t.join(smallLine)
	t.ok(t.store.BackOff(t.ctx, smallLine, "full", 1, t.now().Add(time.Minute)))
	current := t.line()
	t.ok(errors.Join(t.store.NoteEmpty(t.ctx, stale), t.store.DropQueue(t.ctx, stale)))
	t.equal("the line that a run joined meanwhile", t.line(), current)

	t.ok(t.store.NoteEmpty(t.ctx, current))
	t.equal("the empty line", t.line(), &store.WaitQueue{ID: smallLine, Size: smallSize, Fargate: true, JoinedAt: t.now(), EmptyAt: t.now()})
	t.ok(t.store.DropQueue(t.ctx, current))
	t.linesAre("")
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
