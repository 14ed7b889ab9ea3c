package proxy

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// The statuses of ECS that a stand-in uses. It is never PENDING or STOPPING,
// because a run can go back from either to waiting, and a task can't.
const (
	provisioning = "PROVISIONING"
	running      = "RUNNING"
	stopped      = "STOPPED"
	// pending is what ECS calls the containers of a task that is PROVISIONING.
	pending = "PENDING"
)

// queueRetention is the longest that SQS keeps a request.
const queueRetention = 14 * 24 * time.Hour

// task is an ECS task on the wire. The SDK's type won't do: it spells times differently.
type task struct {
	placement
	TaskARN       string      `json:"taskArn"`
	ClusterARN    string      `json:"clusterArn"`
	DefinitionARN string      `json:"taskDefinitionArn"`
	LastStatus    string      `json:"lastStatus"`
	DesiredStatus string      `json:"desiredStatus"`
	Containers    []container `json:"containers"`
	Group         string      `json:"group"`
	StartedBy     string      `json:"startedBy,omitempty"`
	CPU           string      `json:"cpu,omitempty"`
	Memory        string      `json:"memory,omitempty"`
	Tags          []tag       `json:"tags"`
	Version       int64       `json:"version"`

	StopCode      types.TaskStopCode `json:"stopCode,omitempty"`
	StoppedReason string             `json:"stoppedReason,omitempty"`

	CreatedAt  float64 `json:"createdAt"`
	StartedAt  float64 `json:"startedAt,omitempty"`
	StoppingAt float64 `json:"stoppingAt,omitempty"`
	StoppedAt  float64 `json:"stoppedAt,omitempty"`
}

// placement is what a stand-in takes from its real task: where it runs, never how it fares.
type placement struct {
	Attachments      json.RawMessage `json:"attachments"`
	AvailabilityZone string          `json:"availabilityZone,omitempty"`
	CapacityProvider string          `json:"capacityProviderName,omitempty"`
	InstanceARN      string          `json:"containerInstanceArn,omitempty"`
	LaunchType       string          `json:"launchType,omitempty"`
	PlatformVersion  string          `json:"platformVersion,omitempty"`
}

type container struct {
	containerPlacement
	TaskARN    string `json:"taskArn"`
	LastStatus string `json:"lastStatus"`
	ExitCode   *int   `json:"exitCode,omitempty"`
	Reason     string `json:"reason,omitempty"`
}

type containerPlacement struct {
	Name              string          `json:"name"`
	Image             string          `json:"image,omitempty"`
	RuntimeID         string          `json:"runtimeId,omitempty"`
	NetworkBindings   json.RawMessage `json:"networkBindings,omitempty"`
	NetworkInterfaces json.RawMessage `json:"networkInterfaces,omitempty"`
}

// realTask is the part of a running task that does not change.
type realTask struct {
	placement
	TaskARN    string               `json:"taskArn"`
	Containers []containerPlacement `json:"containers"`
}

type tag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func tagList(tags map[string]string) []tag {
	list := []tag{}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, tag{Key: key, Value: tags[key]})
	}
	return list
}

// arnPrefix is an ECS ARN up to its resource, as in "arn:aws:ecs:us-east-1:111122223333:".
type arnPrefix string

func prefixOf(stackARN string) arnPrefix {
	stack, _ := arn.Parse(stackARN) // CloudFormation made it, so it parses
	prefix := arn.ARN{Partition: stack.Partition, Service: "ecs", Region: stack.Region, AccountID: stack.AccountID}
	return arnPrefix(prefix.String())
}

func (p arnPrefix) task(s store.StandInEntry) string {
	return string(p) + "task/" + s.Cluster + "/" + s.ID
}

// taskOf returns a run as an ECS task. actual is nil unless the run has a running task.
func taskOf(prefix arnPrefix, s *store.StandIn, r *state, actual *realTask) task {
	t := task{
		placement:     placement{Attachments: json.RawMessage("[]"), LaunchType: s.LaunchType},
		TaskARN:       prefix.task(s.StandInEntry),
		ClusterARN:    string(prefix) + "cluster/" + s.Cluster,
		DefinitionARN: s.Definition,
		LastStatus:    lastStatus(r),
		DesiredStatus: desiredStatus(s.StandInEntry, r),
		Group:         s.Group,
		StartedBy:     s.StartedBy,
		CPU:           amount(s.Size.CPU),
		Memory:        amount(s.Size.Memory),
		Tags:          tagList(s.Tags),
		Version:       s.Version + r.Version,
		CreatedAt:     seconds(s.CreatedAt),
		StartedAt:     seconds(r.StartedAt),
		StoppingAt:    seconds(s.StopRequestedAt),
		StoppedReason: stoppedReason(s, r),
	}
	if r.Status.Final() {
		t.StoppedAt = seconds(r.FinishedAt)
		t.StoppingAt = cmp.Or(t.StoppingAt, t.StoppedAt)
		t.StopCode = stopCode(r)
	}
	var placed []containerPlacement
	if actual != nil {
		t.placement = actual.placement
		placed = actual.Containers
	}
	for i, name := range s.Containers {
		each := containerOf(t.TaskARN, r)
		each.Name = name
		if t.LastStatus != provisioning { // Dagster expects one wherever there is an exit code
			each.RuntimeID = s.ID + "-" + strconv.Itoa(i)
		}
		if at := slices.IndexFunc(placed, func(c containerPlacement) bool { return c.Name == name }); at >= 0 {
			each.containerPlacement = placed[at]
		}
		t.Containers = append(t.Containers, each)
	}
	return t
}

// containerOf returns what all the containers of a run have in common.
//
// Several launchers take the absence of bad signs for success, and each looks for
// other signs. So every container of a run that did not succeed, sidecar or not,
// has an exit code other than 0 and a reason, and none of one that did has either.
func containerOf(taskARN string, r *state) container {
	c := container{TaskARN: taskARN, LastStatus: lastStatus(r)}
	switch {
	case c.LastStatus == provisioning:
		c.LastStatus = pending
	case r.Status == run.Succeeded:
		c.ExitCode = new(0)
	case r.Status.Final():
		// An interrupted, stopped or cancelled task may well have exited 0.
		c.ExitCode = new(cmp.Or(aws.ToInt(r.ExitCode), 1))
		c.Reason = explain(r)
	}
	return c
}

func lastStatus(r *state) string {
	switch {
	case r.Status.Final():
		return stopped
	case r.StartedAt != 0:
		return running
	}
	return provisioning
}

func stoppedReason(s *store.StandIn, r *state) string {
	switch {
	case !r.Status.Final():
		return s.StopReason
	case r.Status == run.Succeeded:
		return "Essential container in task exited"
	case r.Status == run.Cancelled:
		return cmp.Or(s.StopReason, explain(r))
	}
	return explain(r)
}

func desiredStatus(s store.StandInEntry, r *state) string {
	if r.Status.Final() || s.StopRequestedAt != 0 {
		return stopped
	}
	return running
}

func stopCode(r *state) types.TaskStopCode {
	switch {
	case r.Status == run.Cancelled, r.Reason == run.Stopped, r.Reason == run.Timeout:
		return types.TaskStopCodeUserInitiated
	case r.Reason == run.Interrupted, r.Reason == run.Lost:
		return types.TaskStopCodeTerminationNotice
	case r.StartedAt != 0:
		return types.TaskStopCodeEssentialContainerExited
	}
	return types.TaskStopCodeTaskFailedToStart
}

// explain says how a run ended, as in "ecsq: FAILED WaitTimeout: It waited …".
func explain(r *state) string { return "ecsq: " + outcome(r) }

func outcome(r *state) string {
	return strings.TrimSpace(string(r.Status)+" "+string(r.Reason)) + ": " + r.Message
}

// unrecorded returns the run of a stand-in that the table has no run for.
func unrecorded(s store.StandInEntry, now run.Instant) *state {
	lostAt := s.CreatedAt.Add(queueRetention)
	if now > lostAt {
		return &state{
			Status:     run.Failed,
			Reason:     run.Lost,
			FinishedAt: lostAt,
			Message:    "The stack has no record of the run; its request never left the queue, or it ended over 30 days ago.",
		}
	}
	return &state{Status: run.Waiting}
}

// clusterOrDefault returns the name of the cluster that a call means.
func clusterOrDefault(nameOrARN string) string {
	return cmp.Or(request.ClusterName(nameOrARN), "default")
}

func seconds(at run.Instant) float64 { return float64(at) / 1000 }

func amount(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
