package proxy

import (
	"context"
	"maps"
	"sync"
	"time"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/aws/store"
)

// cache keeps values for maxAge, and reads those that it lacks in batches that all
// its callers share. So calls to AWS follow how many tasks are polled, not how often.
type cache[V any] struct {
	clock  platform.Clock
	maxAge time.Duration
	// gap is the least time from one read to the next.
	gap time.Duration
	// read is given up to store.ReadBatch keys. One that it leaves out has the zero value.
	read func(ctx context.Context, keys []string) (map[string]V, error)
	// keep, if set, picks the values that are good for maxAge. The rest last for a second.
	keep func(V) bool

	mu      sync.Mutex
	entries map[string]cached[V]
	// wanted are the keys that may fill up the next read, and reading those being read.
	wanted, reading     map[string]bool
	nextRead, nextPurge time.Time
}

type cached[V any] struct {
	value           V
	readAt, staleAt time.Time
}

// isAging reports whether a quarter of the value's life has passed.
func (e cached[V]) isAging(now time.Time) bool {
	return now.Sub(e.readAt) >= e.staleAt.Sub(e.readAt)/4
}

// get returns a value for every key.
func (c *cache[V]) get(ctx context.Context, keys ...string) (map[string]V, error) {
	const othersRead = 5 * time.Millisecond // the clock may be virtual, so this polls
	values := make(map[string]V, len(keys))
	began := c.clock.Now()
	for {
		missing, batch := c.take(keys, values, began)
		if len(missing) == 0 {
			return values, nil
		}
		keys = missing
		var err error
		if len(batch) > 0 {
			err = c.load(ctx, batch)
		} else {
			err = c.clock.Sleep(ctx, max(othersRead, c.gap/10))
		}
		if err != nil {
			return nil, err
		}
	}
}

// take copies into values those that were good when the caller began. It returns the
// other keys, and a batch if it is the caller's turn to read one.
func (c *cache[V]) take(keys []string, values map[string]V, began time.Time) (missing, batch []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	c.purge(now)
	mayRead := !now.Before(c.nextRead)
	for i, key := range keys {
		if len(batch) == store.ReadBatch {
			missing = append(missing, keys[i:]...)
			break
		}
		entry := c.entries[key]
		// Reading a key early, beside others, brings separate pollers into step.
		if entry.isAging(now) && !c.reading[key] {
			c.wanted[key] = true
		}
		if entry.staleAt.After(began) {
			values[key] = entry.value
			continue
		}
		missing = append(missing, key)
		if mayRead {
			batch = c.claim(batch, key)
		}
	}
	if len(batch) == 0 {
		return missing, nil
	}
	for key := range c.wanted {
		if len(batch) == store.ReadBatch {
			break
		}
		batch = c.claim(batch, key)
	}
	c.nextRead = now.Add(c.gap)
	return missing, batch
}

// claim adds a key to a batch, unless it is being read already.
func (c *cache[V]) claim(batch []string, key string) []string {
	if c.reading[key] {
		return batch
	}
	c.reading[key] = true
	delete(c.wanted, key)
	return append(batch, key)
}

func (c *cache[V]) load(ctx context.Context, batch []string) error {
	readAt := c.clock.Now()
	found, err := c.read(ctx, batch)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range batch {
		delete(c.reading, key)
		if err == nil && c.entries[key].readAt.Before(readAt) { // a put since then is newer
			c.store(key, found[key], readAt)
		}
	}
	return err
}

// put stores a value that the caller has just written.
func (c *cache[V]) put(key string, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	c.purge(now)
	c.store(key, value, now)
}

func (c *cache[V]) store(key string, value V, readAt time.Time) {
	life := c.maxAge
	if c.keep != nil && !c.keep(value) {
		life = time.Second
	}
	c.entries[key] = cached[V]{value: value, readAt: readAt, staleAt: c.clock.Now().Add(life)}
}

// purge drops what has gone stale, once in every maxAge. Its first call makes the maps.
func (c *cache[V]) purge(now time.Time) {
	if c.entries == nil {
		c.entries = map[string]cached[V]{}
		c.wanted = map[string]bool{}
		c.reading = map[string]bool{}
	}
	if now.After(c.nextPurge) {
		maps.DeleteFunc(c.entries, func(_ string, entry cached[V]) bool { return entry.staleAt.Before(now) })
		maps.DeleteFunc(c.wanted, func(key string, _ bool) bool { return c.entries[key].staleAt.IsZero() })
		c.nextPurge = now.Add(c.maxAge)
	}
}

// all returns the values that are still good.
func (c *cache[V]) all() map[string]V {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	c.purge(now)
	values := map[string]V{}
	for key, entry := range c.entries {
		if entry.staleAt.After(now) {
			values[key] = entry.value
		}
	}
	return values
}

// one returns the value of a key.
func (c *cache[V]) one(ctx context.Context, key string) (V, error) {
	values, err := c.get(ctx, key)
	return values[key], err
}

// single returns a cache of one value, under the key "".
func single[V any](clock platform.Clock, maxAge time.Duration, read func(context.Context) (V, error)) *cache[V] {
	return &cache[V]{clock: clock, maxAge: maxAge, read: func(ctx context.Context, _ []string) (map[string]V, error) {
		value, err := read(ctx)
		return map[string]V{"": value}, err
	}}
}
