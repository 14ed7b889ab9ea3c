package submit

import (
	"context"
	"slices"
	"sync"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/run"
)

// defaultCreation is a process's last try to create the cluster "default",
// which a new account lacks. Runs share it: ECS allows the whole account one
// CreateCluster a second.
type defaultCreation struct {
	mu      sync.Mutex
	triedAt run.Instant
	verdict ecsapi.Verdict
}

// provideDefaultCluster creates "default" if a new run may launch there. It is
// only a head start: whatever fails here, the launch finds out and tries again.
func (v *invocation) provideDefaultCluster(ctx context.Context, a arrival) {
	inDefault := func(option run.Option) bool { return option.Cluster == plan.DefaultCluster }
	if !slices.ContainsFunc(a.plan.Roles, func(role run.Role) bool { return slices.ContainsFunc(role.Options, inDefault) }) {
		return
	}
	// That it exists is believed for good; that it does not is checked.
	for _, asOf := range []run.Instant{0, a.sentAt} {
		if cluster, err := v.described.asOf(asOf).Cluster(ctx, plan.DefaultCluster); cluster != nil || err != nil {
			return
		}
	}
	v.createDefaultCluster(ctx)
}

// createDefaultCluster asks for "default" and ECS's service-linked role, and
// returns what to tell a launch that has missed either.
func (s *submitter) createDefaultCluster(ctx context.Context) ecsapi.Verdict {
	const interval = 3 * time.Second
	last := &s.defaultCreation
	last.mu.Lock()
	due := last.triedAt == 0 || s.Now().Since(last.triedAt) >= interval
	if due {
		last.triedAt, last.verdict = s.Now(), ecsapi.Verdict{Outcome: run.RateLimited, Message: `The cluster "default" is being set up`}
	}
	verdict := last.verdict
	last.mu.Unlock()
	if !due {
		return verdict
	}

	err := s.ECS.CreateDefaultCluster(ctx)
	s.described.clusters.forget(plan.DefaultCluster)
	if err == nil {
		return verdict
	}
	if verdict = ecsapi.Classify(err); verdict.Outcome == run.Unknown {
		verdict.Outcome = run.RateLimited // of the task, nothing is unknown
	}
	if verdict.Outcome != run.RateLimited {
		verdict.Message = "The cluster \"default\" could not be created, so run `aws ecs create-cluster` or name another. " + verdict.Message
	}
	last.mu.Lock()
	defer last.mu.Unlock()
	last.verdict = verdict
	return verdict
}
