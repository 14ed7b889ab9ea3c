package ecsapi

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
)

// TaskState is the part of an ECS task that ecsq reads, as its events spell it.
// The overrides are left out on purpose: they hold environment values.
type TaskState struct {
	TaskARN              string            `json:"taskArn"`
	ClusterARN           string            `json:"clusterArn"`
	StartedBy            string            `json:"startedBy"`
	Version              int64             `json:"version"`
	LastStatus           string            `json:"lastStatus"`
	DesiredStatus        string            `json:"desiredStatus"`
	LaunchType           string            `json:"launchType"`
	CapacityProviderName string            `json:"capacityProviderName"`
	ContainerInstanceARN string            `json:"containerInstanceArn"`
	CPU                  string            `json:"cpu"`
	Memory               string            `json:"memory"`
	StartedAt            time.Time         `json:"startedAt"`
	StopCode             string            `json:"stopCode"`
	StoppedReason        string            `json:"stoppedReason"`
	Containers           []containerState  `json:"containers"`
	Attachments          []attachmentState `json:"attachments"`
}

type containerState struct {
	Name              string           `json:"name"`
	ExitCode          *int             `json:"exitCode"`
	Reason            string           `json:"reason"`
	GPUIDs            []string         `json:"gpuIds"`
	NetworkInterfaces []interfaceState `json:"networkInterfaces"`
}

type interfaceState struct {
	Address string `json:"privateIpv4Address"`
}

type attachmentState struct {
	Details []namedValue `json:"details"`
}

type namedValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// ParseTaskEvent reads the detail of an "ECS Task State Change" event.
func ParseTaskEvent(detail []byte) (TaskState, error) {
	var state TaskState
	if err := json.Unmarshal(detail, &state); err != nil {
		return TaskState{}, fmt.Errorf("reading a task event: %w", err)
	}
	return state, nil
}

func stateOf(task *types.Task) TaskState {
	state := TaskState{
		TaskARN: aws.ToString(task.TaskArn), StartedBy: aws.ToString(task.StartedBy), Version: task.Version,
		LastStatus: aws.ToString(task.LastStatus), DesiredStatus: aws.ToString(task.DesiredStatus),
		LaunchType: string(task.LaunchType), CapacityProviderName: aws.ToString(task.CapacityProviderName),
		ContainerInstanceARN: aws.ToString(task.ContainerInstanceArn), StartedAt: aws.ToTime(task.StartedAt),
		StopCode: string(task.StopCode), StoppedReason: aws.ToString(task.StoppedReason),
	}
	for _, c := range task.Containers {
		container := containerState{Name: aws.ToString(c.Name), Reason: aws.ToString(c.Reason)}
		if c.ExitCode != nil {
			container.ExitCode = new(int(*c.ExitCode))
		}
		for _, network := range c.NetworkInterfaces {
			container.NetworkInterfaces = append(container.NetworkInterfaces, interfaceState{aws.ToString(network.PrivateIpv4Address)})
		}
		state.Containers = append(state.Containers, container)
	}
	for _, a := range task.Attachments {
		var attachment attachmentState
		for _, detail := range a.Details {
			attachment.Details = append(attachment.Details, namedValue{aws.ToString(detail.Name), aws.ToString(detail.Value)})
		}
		state.Attachments = append(state.Attachments, attachment)
	}
	return state
}

// Cluster returns the name of the task's cluster.
func (t *TaskState) Cluster() string { return lastPart(t.ClusterARN) }

func lastPart(arn string) string { return arn[strings.LastIndexByte(arn, '/')+1:] }

// ClusterOfTask returns the cluster in a task's ARN, or "" in the old format.
func ClusterOfTask(arn string) string {
	if parts := strings.Split(arn, "/"); len(parts) == 3 {
		return parts[1]
	}
	return ""
}

// Fargate reports whether the task is on Fargate.
func (t *TaskState) Fargate() bool {
	return t.LaunchType == "FARGATE" || t.CapacityProviderName == "FARGATE" || t.CapacityProviderName == "FARGATE_SPOT"
}

// Size returns the room that the task takes.
func (t *TaskState) Size() run.Size {
	var size run.Size
	size.CPU, _ = strconv.Atoi(t.CPU)
	size.Memory, _ = strconv.Atoi(t.Memory)
	for _, c := range t.Containers {
		size.GPU += len(c.GPUIDs)
	}
	return size
}

// Observation returns the task as the state machine sees it, and whether this
// stack launched it.
func (t *TaskState) Observation(stack string) (run.Task, bool) {
	launch, ours := run.ParseToken(stack, t.StartedBy)
	task := run.Task{
		ARN: t.TaskARN, Launch: launch, Version: t.Version, Status: t.LastStatus,
		Placed:        t.LastStatus != "PROVISIONING" && t.DesiredStatus != "STOPPED" || t.ContainerInstanceARN != "" || t.Fargate(),
		StopRequested: t.DesiredStatus == "STOPPED", Address: t.address(), StartedAt: run.At(t.StartedAt),
	}
	if task.Status == "DELETED" { // what DescribeTasks may call a stopped task
		task.Status = "STOPPED"
	}
	switch {
	case task.Status != "STOPPED":
	case t.StopCode == "" && t.StoppedReason == "" && len(t.Containers) == 0:
		task.Status = "" // all that a repeated RunTask says of a stopped task
	default:
		task.Stop = t.stop()
	}
	return task, ours
}

func (t *TaskState) address() string {
	for _, attachment := range t.Attachments {
		for _, detail := range attachment.Details {
			if detail.Name == "privateIPv4Address" {
				return detail.Value
			}
		}
	}
	for _, c := range t.Containers {
		if len(c.NetworkInterfaces) > 0 {
			return c.NetworkInterfaces[0].Address
		}
	}
	return ""
}
