package dispatch

import (
	"context"
	"slices"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

// Preload reads what a new run's first try goes by. A batch is preloaded one
// message at a time, so that it reads each pool once.
func (d *Invocation) Preload(ctx context.Context, p *run.Plan) {
	option := p.Option(0, 0)
	if p.Count > 0 || option.Cluster == "" {
		return // an array launches nothing itself, and a run's own cluster has no pool yet
	}
	pool := run.PoolOf(option.Cluster, option.Fargate)
	_, _ = d.conditions.of(ctx, pool) // the first try reports an error
}

// firstTry stores a new run. It launches the run if nothing waits in its pool,
// and otherwise puts it in its queue.
func (d *Invocation) firstTry(ctx context.Context, record *store.Record, queue *run.Queue) (launchResult, error) {
	current, err := d.conditions.of(ctx, queue.Pool())
	if err != nil {
		return launchResult{}, err
	}
	entry := record.Run.QueueEntry(record.Plan)
	if why, must := current.mustQueue(queue, entry); must {
		return d.enqueue(ctx, record, why)
	}

	permits, err := d.limiter.reserve(ctx, 1, costOf(queue.Fargate), thisSecond)
	d.engine.Log.Fault(record.Run.ID, err)
	if len(permits) == 0 {
		return d.enqueue(ctx, record, run.WaitBehindOthers)
	}
	target := d.capacityOf(ctx, queue)
	if target.Capacity == sched.Scaling {
		// ECS would take hundreds of tasks for a provider that scales, and then set their order.
		return d.enqueue(ctx, record, run.Wait{})
	}

	claim := run.Claim{Slots: []int{0}, Binpack: d.shouldBinpack(target, record.Plan)}
	if err := d.limiter.await(ctx, permits[0]); err != nil {
		return launchResult{}, err
	}
	result, err := d.launcher.launch(ctx, record, claim, permits)
	if err == nil && result.miss != nil {
		misses := []queueMiss{{queue: target, why: *result.miss}}
		d.engine.Log.Fault(record.Run.ID, noteMisses(ctx, d.engine, queue.Cluster, len(misses), misses))
	}
	return result, err
}

// enqueue leaves a run to the scheduler.
func (d *Invocation) enqueue(ctx context.Context, record *store.Record, why run.Wait) (launchResult, error) {
	return launchResult{}, d.engine.Apply(ctx, record, run.Enqueue{Wait: why})
}

// shouldBinpack reports whether ECS is told to pack a run. Left alone it would
// spread runs that have no strategy, and leave no instance free for a large one.
func (d *Invocation) shouldBinpack(target *sched.Queue, p *run.Plan) bool {
	if target.Capacity != sched.Fixed || d.engine.Stack.ReserveAfter <= 0 {
		return false
	}
	return len(p.Option(0, 0).Placement().Strategy) == 0
}

// capacityOf returns a queue as the scheduler sees it, with no runs yet.
func (d *Invocation) capacityOf(ctx context.Context, queue *run.Queue) *sched.Queue {
	target := &sched.Queue{Queue: *queue}
	if !seesInstances(queue) {
		return target
	}
	providers, err := d.Described.Providers(ctx, queue.Cluster)
	if err != nil {
		d.engine.Log.Fault("", err)
		return target
	}
	return withProviders(target, providers)
}

// seesInstances is false for Fargate and for ECS Anywhere, where it is not known
// that a constraint can name an instance.
func seesInstances(q *run.Queue) bool { return !q.Fargate && q.LaunchType != "EXTERNAL" }

// withProviders fills in what kind of capacity a queue has, and returns the queue.
func withProviders(q *sched.Queue, cluster ecsapi.Providers) *sched.Queue {
	if q.LaunchType == "" && len(q.Providers) == 0 {
		q.Providers = cluster.Default
	}
	among := func(names []string) bool {
		return slices.ContainsFunc(q.Providers, func(provider string) bool { return slices.Contains(names, provider) })
	}
	switch {
	case among(ecsapi.FargateProviders):
		q.Capacity = sched.Unseen
	case among(cluster.Scaling):
		q.Capacity = sched.Scaling
	default:
		q.Capacity = sched.Fixed
		q.BypassesScaling = q.LaunchType != "" && len(cluster.Scaling) > 0
	}
	return q
}
