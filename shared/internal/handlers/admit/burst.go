package admit

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"ecsq/shared/internal/core/run"
)

const (
	// A queue is one partition of an index, which takes 1,000 writes a second.
	// What comes faster than burstRate is spread over queueShards more.
	burstRate   = 600
	queueShards = 16
	burstTime   = 10 * time.Second
	// describeRate is half of ECS's bucket for DescribeTaskDefinition.
	describeRate = 10
)

// burst is a process's part in a burst of requests.
type burst struct {
	shard int
	until run.Instant
}

// shardFor returns the shard for a batch's runs, which is 0 but in a burst.
func (v *invocation) shardFor(ctx context.Context, b *burst) int {
	const halfABatch = 5 // Lambda fills its batches when requests come fast
	if v.requests >= halfABatch && b.until <= v.Now() {
		before, err := v.countThisSecond(ctx, "intake", v.requests)
		if err != nil || before >= burstRate { // the counter is throttled only in a burst
			b.shard, b.until = cmp.Or(b.shard, 1+v.Random.IntN(queueShards)), v.Now().Add(burstTime)
		}
	}
	if b.until <= v.Now() {
		return 0
	}
	return b.shard
}

// paceDescribes waits until the stack may describe another definition. Meanwhile
// requests gather, and one answer then serves all that were sent before it.
func (v *invocation) paceDescribes(ctx context.Context) error {
	for v.HasTime(ctx, time.Second) {
		if before, err := v.countThisSecond(ctx, "describe", 1); err != nil || before < describeRate {
			return err
		}
		if err := v.Clock.Sleep(ctx, time.Second/2+time.Duration(v.Random.Int64N(int64(time.Second)))); err != nil {
			return err
		}
	}
	return errors.New("no time was left to describe the task definition")
}

func (v *invocation) countThisSecond(ctx context.Context, name string, n int) (before int, err error) {
	return v.Store.Count(ctx, name+"#"+strconv.FormatInt(v.Clock.Now().Unix(), 10), n)
}
