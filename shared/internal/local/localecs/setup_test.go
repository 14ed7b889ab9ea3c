package localecs_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sdktest"
	"ecsq/shared/internal/local/vtime"
)

// detail is what the tests read of both kinds of event.
type detail struct {
	localecs.RawStop
	LastStatus, DesiredStatus, Status string
	Version                           int
	RegisteredAt, UpdatedAt           time.Time
	RemainingResources                []struct{ IntegerValue int }
}

type rig struct {
	*localecs.Service
	*testing.T
	client                     *ecs.Client
	clock                      *vtime.Scheduler
	taskEvents, instanceEvents []detail
	transcript                 string
}

var oneSlot = localecs.Resources{CPU: 256, Memory: 512}

// setup has the clusters "default" and "scaled", and the families "bridge" and
// "vpc", whose tasks take oneSlot and run for a minute.
func setup(t *testing.T) *rig {
	r := &rig{T: t, clock: vtime.New(time.Unix(1_800_000_000, 0))}
	r.Service = localecs.New(r.clock, rand.New(rand.NewPCG(1, 2)), func(detailType string, encoded []byte) {
		var event detail
		r.must(json.Unmarshal(encoded, &event))
		r.transcript += string(encoded)
		if detailType == "ECS Task State Change" {
			r.taskEvents = append(r.taskEvents, event)
		} else {
			r.instanceEvents = append(r.instanceEvents, event)
		}
	})
	r.client = ecs.NewFromConfig(sdktest.Config(r.Operations()))
	r.AddCluster(localecs.Cluster{Name: "default"})
	r.AddCluster(localecs.Cluster{Name: "scaled", ManagedScaling: true})
	for _, in := range []*ecs.RegisterTaskDefinitionInput{definition("bridge", types.NetworkModeBridge), definition("vpc", types.NetworkModeAwsvpc)} {
		_, err := r.client.RegisterTaskDefinition(t.Context(), in)
		r.must(err)
	}
	return r
}

func definition(family string, mode types.NetworkMode) *ecs.RegisterTaskDefinitionInput {
	return &ecs.RegisterTaskDefinitionInput{
		Family: &family, NetworkMode: mode, Cpu: new("256"), Memory: new("512"),
		ContainerDefinitions: []types.ContainerDefinition{
			{Name: new("metrics"), Image: new("metrics"), Essential: new(false)},
			{
				Name: new("app"), Image: new("app"), Command: []string{"sleep", "60"},
				Environment: []types.KeyValuePair{{Name: new("A"), Value: new("1")}, {Name: new("B"), Value: new("1")}},
				LogConfiguration: &types.LogConfiguration{
					LogDriver: types.LogDriverAwslogs, Options: map[string]string{"awslogs-group": "logs", "awslogs-stream-prefix": "p"},
				},
			},
		},
	}
}

func onFargate() *ecs.RunTaskInput {
	return &ecs.RunTaskInput{
		TaskDefinition: new("vpc"), LaunchType: types.LaunchTypeFargate,
		NetworkConfiguration: &types.NetworkConfiguration{AwsvpcConfiguration: &types.AwsVpcConfiguration{Subnets: []string{"subnet-1"}}},
	}
}

func onInstances(cluster string) *ecs.RunTaskInput {
	return &ecs.RunTaskInput{TaskDefinition: new("bridge"), Cluster: &cluster}
}

func overriding(override types.ContainerOverride) *types.TaskOverride {
	return &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{override}}
}

// outcome sums RunTask up: the error, or the tasks' statuses and the failures' reasons.
func (r *rig) outcome(in *ecs.RunTaskInput) string {
	request := *in // the SDK writes the token it invents into its input
	out, err := r.client.RunTask(r.Context(), &request)
	if err != nil {
		return text(err)
	}
	var words []string
	for _, task := range out.Tasks {
		words = append(words, *task.LastStatus)
	}
	for _, failure := range out.Failures {
		words = append(words, *failure.Reason)
	}
	return strings.Join(words, " ")
}

func (r *rig) run(in *ecs.RunTaskInput) *localecs.Task {
	r.Helper()
	before := len(r.Tasks())
	if outcome := r.outcome(in); len(r.Tasks()) == before {
		r.Fatalf("no new task: %s", outcome)
	}
	return r.Tasks()[before]
}

// describe returns nil for a task that is MISSING.
func (r *rig) describe(task *localecs.Task) *types.Task {
	r.Helper()
	out, err := r.client.DescribeTasks(r.Context(), &ecs.DescribeTasksInput{
		Cluster: &task.Cluster, Tasks: []string{task.ARN}, Include: []types.TaskField{types.TaskFieldTags},
	})
	r.must(err)
	if len(out.Tasks) == 0 {
		r.want(*out.Failures[0].Reason, "MISSING")
		return nil
	}
	return &out.Tasks[0]
}

func (r *rig) stop(task *localecs.Task) error {
	_, err := r.client.StopTask(r.Context(), &ecs.StopTaskInput{Cluster: &task.Cluster, Task: &task.ARN})
	return err
}

func (r *rig) lastEvent() detail { return r.taskEvents[len(r.taskEvents)-1] }

func (r *rig) pass(d time.Duration) { r.must(r.clock.Sleep(r.Context(), d)) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) want(got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got, sdktest.AllFields); diff != "" {
		r.Errorf("(-want +got)\n%s", diff)
	}
}

func (r *rig) wantPart(got, part string) {
	r.Helper()
	if !strings.Contains(got, part) {
		r.Errorf("got %q, want %q in it", got, part)
	}
}

func text(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode() + ": " + refusal.ErrorMessage()
	}
	if err != nil {
		return err.Error()
	}
	return ""
}
