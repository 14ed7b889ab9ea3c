package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

const (
	// changeSlack is how much later than its key says a change may reach the table.
	changeSlack = 1500 * time.Millisecond
	// blindAfter is how long passes wait for the instances to be readable again. After
	// that RunTask's answers decide, as they do on Fargate, and holds can't be kept.
	blindAfter = 5 * time.Minute
)

// errNoPicture means that a round was left out, so that a failed read changes no plan.
var errNoPicture = errors.New("the instances could not be read")

// pictures reads the instances of clusters. It asks ECS for those of a small one.
// For a large one it follows the table's listing and changes, which the finalizer keeps.
type pictures struct {
	engine *engine.Engine

	mu       sync.Mutex
	followed map[run.PoolID]*followedCluster
}

// followedCluster is what this process has read of a large cluster.
type followedCluster struct {
	picture          sched.Picture
	listedAt, readAt run.Instant
}

// read returns a pool's instances as they are now.
func (c *pictures) read(ctx context.Context, pool *store.Pool) ([]sched.Instance, error) {
	if pool.State.HasListing(c.engine.Now()) {
		return c.follow(ctx, pool)
	}
	began := c.engine.Now()
	states, err := c.engine.ECS.ListInstances(ctx, pool.ID.Cluster(), ecsapi.Unpaced)
	if err != nil {
		return nil, err
	}
	if len(states) > ecsapi.DescribeBatch {
		c.engine.Log.Fault("", c.engine.Store.SaveListing(ctx, pool.ID, began, states))
	}
	return sched.Usable(states), nil
}

func (c *pictures) follow(ctx context.Context, pool *store.Pool) ([]sched.Instance, error) {
	cluster := c.take(pool.ID)
	if cluster == nil || cluster.listedAt != pool.State.ListedAt {
		states, err := c.engine.Store.Listing(ctx, pool.ID, pool.State.ListedAt)
		if err != nil {
			return nil, err
		}
		cluster = &followedCluster{listedAt: pool.State.ListedAt, readAt: pool.State.ListedAt}
		cluster.picture.Add(states)
	}
	defer c.put(pool.ID, cluster)

	began := c.engine.Now()
	changes, err := c.engine.Store.InstanceChanges(ctx, pool.ID, cluster.readAt.Add(-changeSlack))
	if err != nil {
		return nil, err
	}
	cluster.picture.Add(changes)
	cluster.readAt = began
	return cluster.picture.Usable(), nil
}

// take gives the caller sole use of what is known of a cluster, until it puts that back.
func (c *pictures) take(pool run.PoolID) *followedCluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	cluster := c.followed[pool]
	delete(c.followed, pool)
	return cluster
}

func (c *pictures) put(pool run.PoolID, cluster *followedCluster) {
	const most = 8 // of a few MB each
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.followed) >= most {
		clear(c.followed)
	}
	c.followed[pool] = cluster
}

// refresh stores how some instances of a large cluster are after launches on them.
// Their events would come too late for the next round.
func (c *pictures) refresh(ctx context.Context, pool *store.Pool, ids []string) error {
	if len(ids) == 0 || !pool.State.HasListing(c.engine.Now()) {
		return nil
	}
	slices.Sort(ids)
	states, err := c.engine.ECS.DescribeInstances(ctx, pool.ID.Cluster(), slices.Compact(ids))
	if err != nil {
		return err
	}
	return c.engine.Store.SaveInstanceChanges(ctx, pool.ID, states)
}

// readCluster returns the room that the pool's queues may use, or nil if only ECS's
// answers show that. It returns errNoPicture if the round is better left out.
func (p *pass) readCluster(ctx context.Context) (*sched.Cluster, error) {
	needsInstances := func(q *store.Queue) bool { return q.Occupied() && !q.Fargate && q.LaunchType != "EXTERNAL" }
	if !slices.ContainsFunc(p.pool.Queues, needsInstances) {
		return nil, nil
	}
	cluster, err := p.describeCluster(ctx)
	if err == nil {
		p.state.BlindSince = 0
		p.state.HasGPUs = slices.ContainsFunc(cluster.Instances, func(i sched.Instance) bool { return i.Registered.GPU > 0 })
		return cluster, nil
	}
	cause := ecsapi.Classify(err).Cause
	if cause == run.CauseClusterNotFound {
		return nil, nil
	}
	p.engine.Log.Fault("", err)
	if p.state.BlindSince == 0 {
		p.state.BlindSince = p.engine.Now()
	}
	blindFor := p.engine.Now().Since(p.state.BlindSince)
	if cause == run.CauseDenied || blindFor >= blindAfter {
		return nil, nil
	}
	p.lookAgainIn(min(max(blindFor, time.Second), 30*time.Second))
	return nil, errNoPicture
}

func (p *pass) describeCluster(ctx context.Context) (*sched.Cluster, error) {
	providers, err := p.described.Providers(ctx, p.poolID.Cluster())
	if err != nil {
		return nil, err
	}
	instances, err := p.pictures.read(ctx, p.pool)
	return &sched.Cluster{Instances: instances, Providers: providers}, err
}
