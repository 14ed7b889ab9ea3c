package scenario

import (
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
)

// largeCluster has more instances than ECS describes at once, all too small for
// the runs that wait. It returns the instances' ARNs.
func largeCluster(t *testing.T, waiting int) (*stack, []string) {
	s := newStack(t)
	var instances []string
	for range 150 {
		arn := s.ECS.AddInstance("batch", localecs.Resources{CPU: 512, Memory: 512})
		instances = append(instances, arn)
	}
	s.sendMany("run", waiting, sleeps(60))
	s.Pass(30 * time.Second)
	return s, instances
}

func (s *stack) listingsBy(function string) *int {
	listings := new(0)
	s.Observe = func(call *localaws.Call, _ []byte, _ error) {
		if call.Operation == "ListContainerInstances" && call.Function == function {
			*listings++
		}
	}
	return listings
}

func TestAPassDoesNotListALargeCluster(t *testing.T) {
	s, _ := largeCluster(t, 30)
	listings := s.listingsBy("Submitter")
	before := s.Calls()["ecs:RunTask"]
	for range 3 {
		s.AddSlots("batch", 1)
	}
	// Ten rounds of a minute outlast any one listing.
	s.Pass(9*time.Minute + 30*time.Second)
	calls := s.Calls()["ecs:RunTask"] - before
	if launched := s.launched("run"); launched != 30 || calls != 30 || *listings != 0 {
		t.Errorf("%d runs were launched, with %d RunTask calls and %d listings", launched, calls, *listings)
	}
}

func TestALargeClustersInstanceThatDrainsGetsNoTask(t *testing.T) {
	s, _ := largeCluster(t, 3)
	drained := s.AddSlots("batch", 1)
	s.Pass(10 * time.Second)
	s.ECS.SetDraining(drained, true)
	before := s.Calls()["ecs:RunTask"]
	s.Pass(3 * time.Minute)
	if calls := s.Calls()["ecs:RunTask"] - before; s.launched("run") != 1 || calls != 0 {
		t.Errorf("%d runs have had a task, and %d more calls were made", s.launched("run"), calls)
	}
}

func TestTheSweepMendsWhatEventsMissedOfALargeCluster(t *testing.T) {
	s, _ := largeCluster(t, 1)
	s.loseEvents()
	s.AddSlots("batch", 1)
	if s.Pass(4 * time.Minute); s.launched("run") != 1 {
		t.Errorf("the run is %s", s.report("run-0").Message)
	}
}

func TestALargeClusterInWhichNobodyWaitsIsNoLongerFollowed(t *testing.T) {
	s, instances := largeCluster(t, 1)
	s.send(cancel("run-0"))
	s.Pass(15 * time.Minute)
	listings := s.listingsBy("Finalizer")
	writes := s.Calls()["dynamodb:PutItem"]
	s.ECS.SetDraining(instances[0], true)
	s.Pass(5 * time.Minute)
	if writes = s.Calls()["dynamodb:PutItem"] - writes; writes != 0 || *listings != 0 {
		t.Errorf("it still makes %d writes and %d listings", writes, *listings)
	}
}
