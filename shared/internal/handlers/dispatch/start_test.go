package dispatch

import (
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

func TestARunThatTwoQueuesListHasAStartForEach(t *testing.T) {
	entry := run.QueueEntry{Key: "dask"}
	ofLeader := &sched.Queue{}
	ofWorkers := &sched.Queue{}
	worker := sched.Launch{Queue: ofWorkers, Run: entry, Tasks: []sched.Task{{Role: 1}}}
	leader := sched.Launch{Queue: ofLeader, Run: entry, Tasks: []sched.Task{{Role: 0}}}

	starts := startsOf([]sched.Launch{worker, leader, worker}, make([]time.Time, 3))
	if len(starts) != 2 || len(starts[0].Tasks) != 2 || starts[1].Queue != ofLeader {
		t.Errorf("got %+v, want the two workers and then the leader", starts)
	}
}
