package ecsapi

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
)

var launch = run.Launch{Key: run.KeyOf("a"), Nonce: "abcdefgh", Number: 1}

// A task event with the oddities that real ones have: a container's cpu of
// "null", an injected sidecar, and no tags.
var taskEvent = `{
	"taskArn": "arn:aws:ecs:us-east-1:123456789012:task/batch/1", "clusterArn": "arn:aws:ecs:us-east-1:123456789012:cluster/batch",
	"startedBy": "` + launch.Token("ecsq") + `", "version": 5, "lastStatus": "STOPPED", "desiredStatus": "STOPPED",
	"capacityProviderName": "FARGATE_SPOT", "cpu": "256", "memory": "512", "startedAt": "2026-01-02T03:04:05.678Z",
	"stopCode": "EssentialContainerExited", "stoppedReason": "Essential container in task exited",
	"attachments": [{"type": "eni", "details": [{"name": "subnetId", "value": "subnet-1"}, {"name": "privateIPv4Address", "value": "10.0.1.5"}]}],
	"overrides": {"containerOverrides": [{"name": "app", "environment": [{"name": "PASSWORD", "value": "secret"}]}]},
	"containers": [{"name": "aws-guardduty-agent-x", "cpu": "null"}, {"name": "app", "exitCode": 0, "cpu": "0"}]}`

const instanceEvent = `{
	"containerInstanceArn": "arn:aws:ecs:us-east-1:123456789012:container-instance/gpu/1", "clusterArn": "arn:aws:ecs:us-east-1:123456789012:cluster/gpu",
	"status": "ACTIVE", "agentConnected": true, "registeredAt": "2026-01-02T03:04:05.678Z",
	"remainingResources": [{"name": "CPU", "type": "INTEGER", "integerValue": 4096}, {"name": "MEMORY", "type": "INTEGER", "integerValue": 15000},
		{"name": "PORTS", "type": "STRINGSET", "stringSetValue": ["22"]}, {"name": "GPU", "type": "STRINGSET", "stringSetValue": ["GPU-a", "GPU-b"]}]}`

var eventTime = time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC)

func TestATaskEvent(t *testing.T) {
	state, err := ParseTaskEvent([]byte(taskEvent))
	if err != nil {
		t.Fatal(err)
	}
	got, ours := state.Observation("ecsq")
	want := run.Task{
		ARN: state.TaskARN, Launch: launch, Version: 5, Status: "STOPPED", Placed: true, StopRequested: true, Address: "10.0.1.5", StartedAt: run.At(eventTime),
		Stop: &run.Stop{
			Cause: run.Exited, Message: "Essential container in task exited",
			Containers: []run.Container{{Name: "aws-guardduty-agent-x"}, {Name: "app", ExitCode: new(0)}},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" || !ours {
		t.Errorf("ours is %v: %s", ours, diff)
	}
	if state.Cluster() != "batch" || !state.Fargate() {
		t.Errorf("cluster %q, Fargate %v", state.Cluster(), state.Fargate())
	}
}

func TestADeletedTaskHasStopped(t *testing.T) {
	state := TaskState{LastStatus: "DELETED", StopCode: "EssentialContainerExited"}
	if task, _ := state.Observation("ecsq"); task.Stop == nil || task.Status != "STOPPED" {
		t.Errorf("got %+v", task)
	}
}

func TestAnInstanceEvent(t *testing.T) {
	cluster, state, err := ParseInstanceEvent([]byte(instanceEvent))
	if err != nil {
		t.Fatal(err)
	}
	if cluster != "gpu" || state.Free != (run.Size{CPU: 4096, Memory: 15000, GPU: 2}) {
		t.Errorf("cluster %q, room %+v", cluster, state.Free)
	}
}

func FuzzEvents(f *testing.F) {
	for _, seed := range []string{taskEvent, instanceEvent, "null", `{"lastStatus":"STOPPED","containers":[null,{"exitCode":null}]}`} {
		f.Add([]byte(seed))
	}
	option := run.Option{Cluster: "batch", Main: []string{"app"}}
	plan := &run.Plan{Roles: []run.Role{{Count: 1, Min: 1, Options: []run.Option{option}}}, MaxWait: time.Hour}
	now := run.At(eventTime)
	accepted := run.Accept(&run.Run{}, plan, run.Arrival{ID: "a", Nonce: launch.Nonce, SentAt: now}, now)
	launching := run.Decide(accepted, plan, run.Claim{Slots: []int{0}, Holder: "h"}, now).Run

	f.Fuzz(func(t *testing.T, detail []byte) {
		if _, instance, err := ParseInstanceEvent(detail); err == nil && instance.Free.Fits(run.Size{CPU: 1}) < 0 {
			t.Error("negative room")
		}
		state, err := ParseTaskEvent(detail)
		if err != nil {
			return
		}
		task, ours := state.Observation("ecsq")
		next := run.Decide(launching, plan, run.Observe{Tasks: []run.Task{task}}, now).Run
		switch {
		case next == nil:
		case !ours:
			t.Errorf("someone else's task changed the run to %+v", next)
		case next.Status == run.Succeeded && (next.ExitCode == nil || *next.ExitCode != 0), len(next.Message) > 2100:
			t.Errorf("got %+v", next)
		}
	})
}
