package localecs_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localecs"
)

func TestRefusalsLeaveTheTokenUnused(t *testing.T) {
	type request = ecs.RunTaskInput
	for want, spoil := range map[string]func(*request){
		"ClusterNotFoundException":   func(in *request) { in.Cluster = new("other") },
		"TaskDefinition not found":   func(in *request) { in.TaskDefinition = new("vpc:2") },
		"count must be":              func(in *request) { in.Count = new(int32(11)) },
		"startedBy must be":          func(in *request) { in.StartedBy = new("a:b") },
		"must be provided when":      func(in *request) { in.NetworkConfiguration = nil },
		"not support launch_type":    func(in *request) { in.TaskDefinition = new("bridge") },
		"No Container Instances":     func(in *request) { in.LaunchType = types.LaunchTypeEc2 },
		"No Fargate configuration":   func(in *request) { in.Overrides = &types.TaskOverride{Memory: new("3 GB")} },
		"named other is not":         func(in *request) { in.Overrides = overriding(types.ContainerOverride{Name: new("other")}) },
		"must not start with aws:":   func(in *request) { in.Tags = []types.Tag{{Key: new("AWS:x")}} },
		"contain invalid characters": func(in *request) { in.Tags = []types.Tag{{Key: new("id"), Value: new("a#1")}} },
		"both a launch type and": func(in *request) {
			in.CapacityProviderStrategy = []types.CapacityProviderStrategyItem{{CapacityProvider: new("FARGATE")}}
		},
		"must be at most 8192": func(in *request) {
			in.Overrides = overriding(types.ContainerOverride{Name: new("app"), Command: []string{strings.Repeat("x", 8150)}})
		},
	} {
		t.Run(want, func(t *testing.T) {
			r, bad, good := setup(t), onFargate(), onFargate()
			bad.ClientToken, good.ClientToken = new("token"), new("token")
			spoil(bad)
			r.wantPart(r.outcome(bad), want)
			r.want(r.outcome(good), "PROVISIONING")
			r.wantPart(r.outcome(bad), want)
		})
	}
}

func TestEveryFieldIsAccepted(t *testing.T) {
	r, in := setup(t), onFargate()
	r.AddInstance("default", oneSlot)
	in.LaunchType, in.Group, in.ReferenceId, in.PlatformVersion = types.LaunchTypeEc2, new("g"), new("r"), new("LATEST")
	in.EnableECSManagedTags, in.EnableExecuteCommand, in.PropagateTags = true, true, types.PropagateTagsTaskDefinition
	in.PlacementConstraints = []types.PlacementConstraint{{Type: types.PlacementConstraintTypeDistinctInstance}}
	in.PlacementStrategy = []types.PlacementStrategy{{Type: types.PlacementStrategyTypeRandom}}
	in.VolumeConfigurations = []types.TaskVolumeConfiguration{{Name: new("v")}}
	in.Overrides = overriding(types.ContainerOverride{Name: new("app"), Environment: []types.KeyValuePair{{Name: new("B"), Value: new("2")}}})
	in.Overrides.TaskRoleArn = new("role")
	task := r.run(in)
	r.want(task.Env, map[string]string{"A": "1", "B": "2"})
	r.want(r.describe(task).Overrides, in.Overrides)
}

func TestATokenReplaysItsTaskUntilAnHourAfterItStops(t *testing.T) {
	r, in := setup(t), onFargate()
	in.ClientToken = new("token")
	task := r.run(in)
	r.pass(time.Second)
	r.want(r.outcome(in), "RUNNING")

	changed := *in
	changed.Group = new("other")
	_, err := r.client.RunTask(t.Context(), &changed)
	conflict, _ := errors.AsType[*types.ConflictException](err)
	r.want(conflict.ResourceIds, []string{task.ARN})

	r.pass(time.Hour)
	out, err := r.client.RunTask(t.Context(), in)
	r.must(err)
	r.want(out.Tasks, []types.Task{{TaskArn: &task.ARN, LastStatus: new("STOPPED"), DesiredStatus: new("STOPPED")}})
	r.pass(time.Minute)
	r.want(r.describe(task) == nil, true)
	r.want(r.outcome(in), "PROVISIONING")

	in.Cluster = new("scaled")
	r.run(in)
	r.want(len(r.Tasks()), 3)
}

func TestATokenReplaysAMissForADay(t *testing.T) {
	r, in := setup(t), onInstances("default")
	in.ClientToken = new("token")
	r.AddInstance("default", localecs.Resources{CPU: 256, Memory: 1})
	r.want(r.outcome(in), "RESOURCE:MEMORY")
	r.AddInstance("default", oneSlot)
	r.want(r.outcome(in), "RESOURCE:MEMORY")
	r.pass(23 * time.Hour)
	r.wantPart(r.outcome(in), "1 failures")
	r.pass(time.Hour)
	r.want(r.outcome(in), "PENDING")
}

func TestPlacement(t *testing.T) {
	r, in := setup(t), onInstances("default")
	r.AddInstance("default", localecs.Resources{CPU: 512, Memory: 4096, GPU: 1})
	in.Count = new(int32(3))
	r.want(r.outcome(in), "PENDING PENDING RESOURCE:CPU")
	r.pass(2 * time.Minute)
	in.Overrides = overriding(types.ContainerOverride{
		Name: new("app"), ResourceRequirements: []types.ResourceRequirement{{Type: types.ResourceTypeGpu, Value: new("1")}},
	})
	r.want(r.outcome(in), "PENDING RESOURCE:GPU")

	var freeCPU []int
	for i, event := range r.instanceEvents {
		freeCPU = append(freeCPU, event.RemainingResources[0].IntegerValue)
		r.want(event.Version, i+1)
		r.want(event.UpdatedAt.Equal(event.RegisteredAt), i < 3)
	}
	r.want(freeCPU, []int{512, 256, 0, 256, 512, 256})

	listed, err := r.client.ListContainerInstances(t.Context(), &ecs.ListContainerInstancesInput{})
	r.must(err)
	out, err := r.client.DescribeContainerInstances(t.Context(), &ecs.DescribeContainerInstancesInput{ContainerInstances: listed.ContainerInstanceArns})
	r.must(err)
	r.want(out.ContainerInstances[0].PendingTasksCount, int32(1))
	r.want(out.ContainerInstances[0].RemainingResources[1].IntegerValue, int32(3584))
}

func TestTheFargateQuota(t *testing.T) {
	r := setup(t)
	r.FargateQuota = 1
	r.run(onFargate())
	r.wantPart(r.outcome(onFargate()), "reached the limit on the number of tasks")
	r.pass(2 * time.Minute)
	r.run(onFargate())
}

func TestManagedScaling(t *testing.T) {
	r, in := setup(t), onInstances("scaled")
	r.Script = func(*localecs.Task) localecs.Behaviour { return localecs.Behaviour{Forever: true} }
	in.Count = new(int32(10))
	for range 50 {
		r.run(in)
	}
	r.want(r.outcome(onInstances("scaled")), "ClientException: Tasks provisioning capacity limit exceeded.")
	r.want(r.describe(r.Tasks()[0]).ContainerInstanceArn == nil, true)
	placed := func() *localecs.Task {
		return r.Tasks()[slices.IndexFunc(r.Tasks(), func(task *localecs.Task) bool { return task.EC2InstanceID != "" && task.StoppedAt.IsZero() })]
	}

	arn := r.AddInstance("scaled", oneSlot)
	first := placed()
	r.want(r.describe(first).ContainerInstanceArn, &arn)
	r.must(r.stop(first))
	r.pass(30 * time.Minute)
	r.want(placed().LastStatus, "RUNNING")
	r.want(r.lastEvent().RawStop, localecs.RawStop{
		StopCode: "TaskFailedToStart", StoppedReason: "TaskFailedToStart: RESOURCE:MEMORY", Containers: []localecs.ContainerExit{},
	})

	in.LaunchType = types.LaunchTypeEc2
	r.want(r.outcome(in), "RESOURCE:MEMORY")
}

func TestThrottles(t *testing.T) {
	tenOnFargate := onFargate()
	tenOnFargate.Count = new(int32(10))
	for name, c := range map[string]struct {
		call             func(*rig) string
		burst, perSecond int
	}{
		"RunTask":          {func(r *rig) string { return r.outcome(onInstances("default")) }, 100, 40},
		"Fargate calls":    {func(r *rig) string { return r.outcome(onFargate()) }, 20, 20},
		"Fargate launches": {func(r *rig) string { return r.outcome(tenOnFargate) }, 10, 2},
		"ListTasks": {func(r *rig) string {
			_, err := r.client.ListTasks(r.Context(), &ecs.ListTasksInput{})
			return text(err)
		}, 100, 20},
		"ListContainerInstances": {func(r *rig) string {
			_, err := r.client.ListContainerInstances(r.Context(), &ecs.ListContainerInstancesInput{})
			return text(err)
		}, 100, 20},
		"DescribeContainerInstances": {func(r *rig) string {
			_, err := r.client.DescribeContainerInstances(r.Context(), &ecs.DescribeContainerInstancesInput{ContainerInstances: []string{"a"}})
			return text(err)
		}, 100, 20},
		"CreateCluster": {func(r *rig) string {
			_, err := r.client.CreateCluster(r.Context(), &ecs.CreateClusterInput{})
			return text(err)
		}, 20, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := setup(t)
			for _, allowed := range []int{c.burst, c.perSecond} {
				calls := 0
				for calls <= allowed && c.call(r) != "ThrottlingException: Rate exceeded" {
					calls++
				}
				r.want(calls, allowed)
				r.pass(time.Second)
			}
		})
	}
	t.Run("StopTask shares RunTask's", func(t *testing.T) {
		r := setup(t)
		task := r.run(onFargate())
		for range 99 {
			r.must(r.stop(task))
		}
		r.wantPart(r.outcome(onFargate()), "Rate exceeded")
		r.wantPart(text(r.stop(task)), "Rate exceeded")
		for range 52 {
			_, _ = r.client.DescribeTaskDefinition(t.Context(), &ecs.DescribeTaskDefinitionInput{TaskDefinition: new("vpc")})
		}
		r.want(r.Counts(), localecs.Counts{
			RunTask: 2, ThrottledRunTask: 1, StopTask: 100, ThrottledStopTask: 1, DescribeTaskDefinition: 52, ThrottledDescribeTaskDefinition: 2,
		})
	})
}

func TestASeedReplays(t *testing.T) {
	play := func() string {
		r, in := setup(t), onInstances("scaled")
		in.Count = new(int32(10))
		r.run(in)
		r.AddInstance("scaled", oneSlot)
		r.AddInstance("scaled", oneSlot)
		r.pass(time.Hour)
		return r.transcript
	}
	if first, second := play(), play(); first != second {
		t.Errorf("the events differ:\n%s", []string{first, second})
	}
}
