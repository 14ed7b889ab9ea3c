package localecs_test

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localecs"
)

// growing has the cluster "growing", which adds instances of two slots for tasks that never end.
func growing(t *testing.T, most int) *rig {
	r := setup(t)
	r.Script = func(*localecs.Task) localecs.Behaviour { return localecs.Behaviour{Forever: true} }
	r.AddCluster(localecs.Cluster{Name: "growing", ManagedScaling: true, Scaling: localecs.Scaling{Instance: localecs.Instance{Size: slots(2)}, Max: most}})
	return r
}

// sizes returns the number of instances just after each of the next minutes.
func (r *rig) sizes(minutes int) (sizes []int) {
	r.pass(time.Second)
	for range minutes {
		r.pass(time.Minute)
		listed, err := r.client.ListContainerInstances(r.Context(), &ecs.ListContainerInstancesInput{Cluster: new("growing")})
		r.must(err)
		sizes = append(sizes, len(listed.ContainerInstanceArns))
	}
	return sizes
}

func TestScalingStartsWithTwoAndWaitsForTheWarmUp(t *testing.T) {
	for most, final := range map[int]int{0: 5, 4: 4} {
		r := growing(t, most)
		r.run(times(9, onInstances("growing")))
		r.want(r.sizes(13), append([]int{0, 2, 2, 2, 2, 2}, slices.Repeat([]int{final}, 7)...))
		r.want(r.PeakProvisioning(), 9)
	}
}

func TestWhatCountsAsDemand(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*ecs.RunTaskInput)
		want   int
	}{
		"plain":   {func(*ecs.RunTaskInput) {}, 2},
		"too big": {func(in *ecs.RunTaskInput) { in.Overrides = &types.TaskOverride{Memory: new("2048")} }, 0},
		"memberOf": {func(in *ecs.RunTaskInput) {
			in.PlacementConstraints = memberOf("ec2InstanceId != i-a").PlacementConstraints
		}, 0},
		"distinct": {func(in *ecs.RunTaskInput) {
			in.PlacementConstraints = []types.PlacementConstraint{{Type: "distinctInstance"}}
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			r, in := growing(t, 0), times(4, onInstances("growing"))
			c.change(in)
			r.run(in)
			r.want(r.sizes(31)[30], c.want)
			r.want(r.Tasks()[0].LastStatus == "STOPPED", c.want == 0)
		})
	}
}

func TestWaitingTasksArePlacedInNoOrder(t *testing.T) {
	r := setup(t)
	r.run(times(10, onInstances("scaled")))
	r.AddInstance("scaled", oneSlot)
	r.pass(20 * time.Minute)
	r.want(r.lastEvent().StopCode, "EssentialContainerExited")
	r.want(slices.IsSortedFunc(r.Tasks(), func(a, b *localecs.Task) int { return a.PlacedAt.Compare(b.PlacedAt) }), false)
}

func TestEachProviderScalesForItsOwnTasks(t *testing.T) {
	r := setup(t)
	r.Script = func(*localecs.Task) localecs.Behaviour { return localecs.Behaviour{Forever: true} }
	instance := localecs.Instance{Size: slots(2)}
	r.AddCluster(localecs.Cluster{Name: "growing", ScalingGroups: map[string]localecs.Scaling{
		"capped": {Instance: instance, Max: 1},
		"free":   {Instance: instance},
		"unused": {Instance: instance},
	}})
	for _, provider := range []string{"capped", "free"} {
		in := times(4, onInstances("growing"))
		in.CapacityProviderStrategy = []types.CapacityProviderStrategyItem{{CapacityProvider: &provider, Weight: 1}}
		r.run(in)
	}
	// Neither waits for the other's warm-up.
	r.want(r.sizes(10), append([]int{0}, slices.Repeat([]int{3}, 9)...))
	running := map[string]int{}
	for _, task := range r.Tasks() {
		if task.LastStatus == "RUNNING" {
			running[task.Provider]++
		}
	}
	r.want(running, map[string]int{"capped": 2, "free": 4})
}
