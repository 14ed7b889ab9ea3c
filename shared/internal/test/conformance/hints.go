package conformance

import (
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

func oneCallerRegisters(t *table) {
	const family = "ecsq-job"
	lock := func(holder string) error {
		return t.store.LockDefinition(t.ctx, family, holder, t.now().Add(time.Minute))
	}
	revisionIs := func(want int) {
		t.Helper()
		revision, err := t.store.Revision(t.ctx, family)
		t.ok(err)
		t.equal("the revision", revision, want)
	}
	t.ok(lock("a"))
	t.ok(lock("a"))
	t.ok(t.store.UnlockDefinition(t.ctx, family, "b"))
	t.fails(lock("b"), store.ErrChanged)
	t.ok(t.store.UnlockDefinition(t.ctx, family, "a"))
	t.ok(lock("b"))
	t.pass(time.Minute)
	t.ok(lock("c"))
	revisionIs(0)

	t.ok(t.store.SetRevision(t.ctx, family, 7))
	t.ok(t.store.UnlockDefinition(t.ctx, family, "c"))
	t.ok(t.store.ForgetRevision(t.ctx, family, 6))
	revisionIs(7)
	t.fails(lock("c"), store.ErrChanged)
	t.ok(t.store.ForgetRevision(t.ctx, family, 7))
	t.ok(lock("d"))
	revisionIs(0)
}

func counters(t *table) {
	for _, step := range []struct {
		name      string
		n, before int
	}{
		{name: "a", n: 3, before: 0},
		{name: "a", n: 4, before: 3},
		{name: "b", n: 1, before: 0},
		{name: "a", n: 1, before: 7},
	} {
		before, err := t.store.Count(t.ctx, step.name, step.n)
		t.ok(err)
		t.equal("counter "+step.name, before, step.before)
	}
	reserve := func(want run.Instant) {
		t.Helper()
		begins, err := t.store.Reserve(t.ctx, "a", time.Minute)
		t.ok(err)
		t.equal("the start of a reserved span", begins, want)
	}
	reserve(t.now())
	reserve(t.now().Add(time.Minute))
	t.pass(time.Hour)
	reserve(t.now())
}

func pauses(t *table) {
	read := func() run.Pauses {
		controls, err := t.store.Controls(t.ctx)
		t.ok(err)
		return controls.Pauses
	}
	t.equal("the pauses at first", read(), run.Pauses{})

	gpu := run.Scope{Cluster: "gpu"}
	etl := run.Scope{Share: "etl"}
	overtaken := false
	edited, err := t.store.EditPauses(t.ctx, func(pauses run.Pauses) run.Pauses {
		if !overtaken {
			overtaken = true
			_, err := t.store.EditPauses(t.ctx, func(pauses run.Pauses) run.Pauses { return pauses.Begin(gpu, t.now()) })
			t.ok(err)
		}
		return pauses.Begin(etl, t.now())
	})
	t.ok(err)
	t.equal("the pauses after two edits at once", edited, run.Pauses{{Scope: gpu, From: t.now()}, {Scope: etl, From: t.now()}})
	t.equal("the stored pauses", read(), edited)
}
