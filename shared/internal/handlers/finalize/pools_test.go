package finalize

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

func TestWhichQueuesASweepChecks(t *testing.T) {
	now := run.At(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC))
	queue := func(id run.QueueID, joins int, joinedAgo, emptyAgo time.Duration) *store.Queue {
		return &store.Queue{Queue: run.Queue{ID: id}, Head: run.QueueEntry{Key: run.Key(id)}, Joins: joins, JoinedAt: now.Add(-joinedAgo), EmptyAt: now.Add(-emptyAgo)}
	}
	pool := &store.Pool{Queues: []*store.Queue{
		queue("joined so lately that the index may lag", 1, time.Second, time.Hour),
		queue("emptied just now", 0, 10*time.Second, 5*time.Second),
		queue("emptied a minute ago", 0, 2*time.Minute, time.Minute),
		queue("emptied before the last sweep", 0, 3*time.Minute, 2*time.Minute),
		queue("about to be dropped", 0, 10*time.Minute, 9*time.Minute),
		queue("drawn first", 5, time.Minute, time.Hour),
		queue("drawn second", 5, time.Minute, time.Hour),
	}}
	ids := func(queues []*store.Queue) (ids []run.QueueID) {
		for _, q := range queues {
			ids = append(ids, q.ID)
		}
		return ids
	}

	picked, others := toCheck(pool, []int{0, 1, 2, 3, 4, 5, 6}, now)
	if diff := cmp.Diff([]run.QueueID{"emptied a minute ago", "about to be dropped", "drawn first"}, ids(picked)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]run.QueueID{"drawn second"}, ids(others)); diff != "" {
		t.Error(diff)
	}
}
