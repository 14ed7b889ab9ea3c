package submit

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
func (v *invocation) revisionsOf(ctx context.Context, record *store.Record) (map[string]int, error) {
	revisions := map[string]int{}
	// A doubt may be another process's finding that the revision is gone.
	var notBefore run.Instant
	if slices.ContainsFunc(record.Run.Slots, func(s run.Slot) bool { return s.RetryableErrors > 0 }) {
		notBefore = v.Now()
	}
	for _, role := range record.Plan.Roles {
		option := &role.Options[record.Run.Option]
		if option.Family == "" {
			continue
		}
		revision, err := v.revisions.through(option.Family, notBefore, v.Now(), func() (int, error) { return v.revision(ctx, option) })
		if err != nil {
			return nil, err
		}
		revisions[option.Family] = revision
	}
	return revisions, nil
}

// revision has one invocation register a definition while the others wait for it.
func (v *invocation) revision(ctx context.Context, option *run.Option) (int, error) {
	const polls, pause = 8, 250 * time.Millisecond
	holder := run.NewNonce(v.Random)
	for range polls {
		if revision, err := v.Store.Revision(ctx, option.Family); revision != 0 || err != nil {
			return revision, err
		}
		err := v.Store.LeaseDefinition(ctx, option.Family, holder, v.leaseUntil)
		if err == nil {
			return v.register(ctx, option, holder)
		}
		if !errors.Is(err, store.ErrChanged) {
			return 0, err
		}
		if err := v.Clock.Sleep(ctx, pause); err != nil {
			return 0, err
		}
	}
	return 0, unregistered{ecsapi.Verdict{Outcome: run.RateLimited, Message: "Its task definition is being registered"}}
}

func (v *invocation) register(ctx context.Context, option *run.Option, holder string) (int, error) {
	// An earlier holder may have registered it and died. The family is unique
	// to the content, so any active revision is the right one.
	revision, err := v.ECS.ActiveRevision(ctx, option.Family)
	mayExist := false
	if err == nil && revision == 0 {
		revision, err = v.ECS.Register(ctx, option.Definition)
		mayExist = err != nil && ecsapi.Classify(err).Outcome == run.Unknown
	}
	if err == nil {
		return revision, v.Store.SetRevision(ctx, option.Family, revision)
	}
	if !mayExist { // else the lease runs out first, which gives ECS time to show it
		v.Log.Fault("", v.Store.ReleaseDefinition(ctx, option.Family, holder))
	}
	return 0, unregistered{ecsapi.Classify(err)}
}

// forgetRevision has a definition that someone deregistered registered again.
func (v *invocation) forgetRevision(ctx context.Context, family string, revision int) error {
	v.revisions.forget(family)
	return v.Store.ForgetRevision(ctx, family, revision)
}
