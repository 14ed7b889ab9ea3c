package dispatch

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

// ProvideDefaultCluster creates "default" if a new run may launch there. It is
// only a head start: whatever fails here, the launch finds out and tries again.
func (d *Invocation) ProvideDefaultCluster(ctx context.Context, p *run.Plan, sentAt run.Instant) {
	inDefault := func(option run.Option) bool { return option.Cluster == plan.DefaultCluster }
	if !slices.ContainsFunc(p.Roles, func(role run.Role) bool { return slices.ContainsFunc(role.Options, inDefault) }) {
		return
	}
	// That it exists is believed for good; that it does not is checked.
	for _, asOf := range []run.Instant{0, sentAt} {
		if cluster, err := d.Described.AsOf(asOf).Cluster(ctx, plan.DefaultCluster); cluster != nil || err != nil {
			return
		}
	}
	d.createDefaultCluster(ctx)
}

// createDefaultCluster asks for "default" and ECS's service-linked role, and
// returns what to tell a launch that has missed either.
func (d *Dispatcher) createDefaultCluster(ctx context.Context) ecsapi.Verdict {
	const interval = 3 * time.Second
	last := &d.defaultCreation
	last.mu.Lock()
	due := last.triedAt == 0 || d.Now().Since(last.triedAt) >= interval
	if due {
		last.triedAt, last.verdict = d.Now(), ecsapi.Verdict{Outcome: run.RateLimited, Message: `The cluster "default" is being set up`}
	}
	verdict := last.verdict
	last.mu.Unlock()
	if !due {
		return verdict
	}

	err := d.ECS.CreateDefaultCluster(ctx)
	d.Described.ForgetCluster(plan.DefaultCluster)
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
