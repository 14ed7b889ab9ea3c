package submit

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// describeCache remembers what ECS said of definitions and clusters, whose Describe
// calls are throttled far below the rate at which requests can arrive.
type describeCache struct {
	*engine.Engine
	definitions cache[*types.TaskDefinition]
	clusters    cache[*types.Cluster]
	scaling     cache[bool]
	managed     cache[bool]
}

// describeCacheAsOf is the account as it was no earlier than a request was sent. So
// a revision registered just before sending is seen, yet a backlog needs one call.
type describeCacheAsOf struct {
	*describeCache
	sentAt run.Instant
}

func (a *describeCache) asOf(sentAt run.Instant) describeCacheAsOf {
	return describeCacheAsOf{a, sentAt}
}

func (a describeCacheAsOf) TaskDefinition(ctx context.Context, name string) (*types.TaskDefinition, error) {
	notBefore := a.sentAt
	if namesRevision(name) {
		notBefore = 0 // a revision never changes
	}
	return a.definitions.through(name, notBefore, a.Now(), func() (*types.TaskDefinition, error) { return a.ECS.TaskDefinition(ctx, name) })
}

// namesRevision reports whether a definition's name or ARN has more than a family.
func namesRevision(name string) bool {
	return strings.Contains(name[strings.LastIndexByte(name, '/')+1:], ":")
}

func (a describeCacheAsOf) Cluster(ctx context.Context, name string) (*types.Cluster, error) {
	return a.clusters.through(name, a.sentAt, a.Now(), func() (*types.Cluster, error) { return a.ECS.Cluster(ctx, name) })
}

func (a describeCacheAsOf) ManagedInstances(ctx context.Context, provider string) (bool, error) {
	return a.managed.through(provider, a.sentAt, a.Now(), func() (bool, error) { return a.ECS.ManagedInstances(ctx, provider) })
}

// managedScaling only words a hint, so an old answer or none will do.
func (a *describeCache) managedScaling(ctx context.Context, cluster string) bool {
	scales, _ := a.scaling.through(cluster, a.Now().Add(-10*time.Minute), a.Now(), func() (bool, error) { return a.ECS.ManagedScaling(ctx, cluster) })
	return scales
}

// cache is a bounded map whose entries know when they were fetched.
type cache[V any] struct {
	mu      sync.Mutex
	entries map[string]cached[V]
}

type cached[V any] struct {
	value     V
	fetchedAt run.Instant
}

// through returns the value under a key if it was fetched no earlier than
// notBefore, and otherwise fetches it.
func (c *cache[V]) through(key string, notBefore, now run.Instant, fetch func() (V, error)) (V, error) {
	const capacity = 200
	c.mu.Lock()
	entry, ok := c.entries[key]
	c.mu.Unlock()
	if ok && entry.fetchedAt >= notBefore {
		return entry.value, nil
	}
	value, err := fetch()
	if err != nil {
		return value, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= capacity {
		c.entries = map[string]cached[V]{}
	}
	c.entries[key] = cached[V]{value, now}
	return value, nil
}

func (c *cache[V]) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}
