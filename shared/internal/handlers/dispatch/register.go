package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// unregistered is why an inline definition has no revision yet.
type unregistered struct{ ecsapi.Verdict }

func (u unregistered) Error() string { return u.Message }

// revisionsOf registers the inline definitions of all of a run's roles, so that
// a bad worker is found before a leader or a cluster is made for it.
func (d *Invocation) revisionsOf(ctx context.Context, record *store.Record) (map[string]int, error) {
	revisions := map[string]int{}
	// A doubt may be another process's finding that the revision is gone.
	var notBefore run.Instant
	if slices.ContainsFunc(record.Run.Slots, func(s run.Slot) bool { return s.Backoff.RetryableErrors > 0 }) {
		notBefore = d.Now()
	}
	for _, role := range record.Plan.Roles {
		option := &role.Options[record.Run.Fallbacks]
		if option.Family == "" {
			continue
		}
		revision, err := d.revisions.Get(option.Family, notBefore, d.Now(), func() (int, error) { return d.revision(ctx, option) })
		if err != nil {
			return nil, err
		}
		revisions[option.Family] = revision
	}
	return revisions, nil
}

// revision has one invocation register a definition while the others wait for it.
func (d *Invocation) revision(ctx context.Context, option *run.Option) (int, error) {
	const polls, pause = 8, 250 * time.Millisecond
	holder := run.NewNonce(d.Random)
	for range polls {
		if revision, err := d.Store.Revision(ctx, option.Family); revision != 0 || err != nil {
			return revision, err
		}
		err := d.Store.LockDefinition(ctx, option.Family, holder, d.lockUntil)
		if err == nil {
			return d.register(ctx, option, holder)
		}
		if !errors.Is(err, store.ErrChanged) {
			return 0, err
		}
		if err := d.Clock.Sleep(ctx, pause); err != nil {
			return 0, err
		}
	}
	return 0, unregistered{ecsapi.Verdict{Outcome: run.RateLimited, Message: "Its task definition is being registered"}}
}

func (d *Invocation) register(ctx context.Context, option *run.Option, holder string) (int, error) {
	// An earlier holder may have registered it and died. The family is unique
	// to the content, so any active revision is the right one.
	revision, err := d.ECS.ActiveRevision(ctx, option.Family)
	mayExist := false
	if err == nil && revision == 0 {
		revision, err = d.ECS.Register(ctx, option.Definition)
		mayExist = err != nil && ecsapi.Classify(err).Outcome == run.Unknown
	}
	if err == nil {
		return revision, d.Store.SetRevision(ctx, option.Family, revision)
	}
	if !mayExist { // else the lock runs out first, which gives ECS time to show it
		d.Log.Fault("", d.Store.UnlockDefinition(ctx, option.Family, holder))
	}
	return 0, unregistered{ecsapi.Classify(err)}
}

// forgetRevision has a definition that someone deregistered registered again.
func (d *Invocation) forgetRevision(ctx context.Context, family string, revision int) error {
	d.revisions.Forget(family)
	return d.Store.ForgetRevision(ctx, family, revision)
}
