package dispatch

import (
	"cmp"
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
	if option := p.Option(0, 0); p.Count == 0 && option.Cluster != "" {
		_, _, _ = d.conditions(ctx, run.PoolOf(option.Cluster, option.Fargate)) // the first try reports an error
	}
}

// conditions returns a pool, and the controls too if nobody waits in it.
func (d *Invocation) conditions(ctx context.Context, id run.PoolID) (controls *store.Controls, pool *store.Pool, err error) {
	d.mu.Lock()
	controls, pool = d.controls, d.pools[id]
	d.mu.Unlock()
	if pool == nil {
		if pool, err = d.Store.Pool(ctx, id); err != nil {
			return nil, nil, err
		}
	}
	if controls == nil && !pool.Occupied() {
		read, err := d.Store.Controls(ctx)
		if controls = &read; err != nil {
			return nil, nil, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.controls, d.pools[id] = cmp.Or(controls, d.controls), pool
	return controls, pool, nil
}

// mustQueue reports whether a new run must wait for the scheduler, and why as far
// as is known. With the zero Wait, the scheduler will say.
func mustQueue(queue *run.Queue, entry run.QueueEntry, controls *store.Controls, pool *store.Pool) (why run.Wait, must bool) {
	switch known := pool.Queue(queue.ID); {
	case known.Occupied() && known.Head.Compare(entry) < 0:
		return known.Wait.Behind(), true
	case pool.Occupied():
		return known.Wait, true
	case controls.Pauses.Stops(run.Scope{Cluster: queue.Cluster, Share: queue.Share}):
		return run.WaitForResume, true
	default:
		return known.Wait, known.Miss.Matters() || controls.Shares[queue.Share].Capped()
	}
}

// firstTry stores a new run: with the intent to launch it if nothing waits in its
// pool, and otherwise in its queue.
func (d *Invocation) firstTry(ctx context.Context, record *store.Record, queue *run.Queue) (launchResult, error) {
	enqueue := func(why run.Wait) (launchResult, error) {
		return launchResult{}, d.Apply(ctx, record, run.Enqueue{Wait: why})
	}
	controls, pool, err := d.conditions(ctx, queue.Pool())
	if err != nil {
		return launchResult{}, err
	}
	if why, must := mustQueue(queue, record.Run.QueueEntry(record.Plan), controls, pool); must {
		return enqueue(why)
	}
	permits, err := d.reserve(ctx, 1, queue.Fargate, 1)
	if d.Log.Fault(record.Run.ID, err); len(permits) == 0 {
		return enqueue(run.WaitBehindOthers)
	}
	// ECS takes hundreds of tasks for a provider that scales, and then sets their order.
	target := d.capacityOf(ctx, queue)
	if target.Capacity == sched.Scaling {
		return enqueue(run.Wait{})
	}
	// ECS would spread such runs, and leave no instance free for a large one.
	binpack := target.Capacity == sched.Fixed && d.Stack.ReserveAfter > 0 && len(record.Plan.Option(0, 0).Placement().Strategy) == 0
	if err := d.awaitPermit(ctx, permits[0]); err != nil {
		return launchResult{}, err
	}
	result, err := d.launch(ctx, record, run.Claim{Slots: []int{0}, Binpack: binpack}, permits)
	if err == nil && result.miss != nil {
		d.Log.Fault(record.Run.ID, d.noteMisses(ctx, queue.Cluster, 1, []queueMiss{{target, *result.miss, nil}}))
	}
	return result, err
}

// capacityOf returns a queue as the scheduler sees it, with no runs yet.
func (d *Invocation) capacityOf(ctx context.Context, queue *run.Queue) *sched.Queue {
	target := &sched.Queue{Queue: *queue}
	if !seesInstances(queue) {
		return target
	}
	providers, err := d.Described.Providers(ctx, queue.Cluster)
	if d.Log.Fault("", err); err != nil {
		return target
	}
	return withProviders(target, providers)
}

// seesInstances is false for Fargate and for ECS Anywhere, where it is not known
// that a constraint can name an instance.
func seesInstances(q *run.Queue) bool { return !q.Fargate && q.LaunchType != "EXTERNAL" }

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
		q.Capacity, q.BypassesScaling = sched.Fixed, q.LaunchType != "" && len(cluster.Scaling) > 0
	}
	return q
}
