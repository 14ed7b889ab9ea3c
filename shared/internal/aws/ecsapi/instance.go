package ecsapi

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

// InstanceState is the detail of an "ECS Container Instance State Change" event.
type InstanceState struct {
	ClusterARN string           `json:"clusterArn"`
	Remaining  []types.Resource `json:"remainingResources"`
}

// ParseInstanceEvent reads the detail of a container instance event.
func ParseInstanceEvent(detail []byte) (InstanceState, error) {
	var state InstanceState
	if err := json.Unmarshal(detail, &state); err != nil {
		return InstanceState{}, fmt.Errorf("reading an instance event: %w", err)
	}
	return state, nil
}

// Cluster returns the name of the instance's cluster.
func (i *InstanceState) Cluster() string { return lastPart(i.ClusterARN) }

// Room returns what the instance has free.
func (i *InstanceState) Room() run.Size { return sizeOf(i.Remaining) }

func sizeOf(resources []types.Resource) (size run.Size) {
	for _, resource := range resources {
		amount := int(resource.IntegerValue)
		switch aws.ToString(resource.Name) {
		case "CPU":
			size.CPU = amount
		case "MEMORY":
			size.Memory = amount
		case "GPU": // they are listed by id
			size.GPU = max(amount, len(resource.StringSetValue))
		}
	}
	return size
}

// Instances returns a cluster's EC2 instances that can take a task.
func (c *Client) Instances(ctx context.Context, cluster string) ([]sched.Instance, error) {
	var instances []sched.Instance
	list := &ecs.ListContainerInstancesInput{Cluster: &cluster, Status: types.ContainerInstanceStatusActive}
	for pages := ecs.NewListContainerInstancesPaginator(c.api, list); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing the instances of cluster %s: %w", cluster, err)
		}
		if len(page.ContainerInstanceArns) == 0 {
			continue
		}
		out, err := c.api.DescribeContainerInstances(ctx, &ecs.DescribeContainerInstancesInput{
			Cluster:            &cluster,
			ContainerInstances: page.ContainerInstanceArns,
		})
		if err != nil {
			return nil, fmt.Errorf("describing the instances of cluster %s: %w", cluster, err)
		}
		for _, host := range out.ContainerInstances {
			if takesTasks(host) {
				instances = append(instances, instanceOf(host))
			}
		}
	}
	return instances, nil
}

// takesTasks leaves out the hosts of ECS Anywhere too, whose ids begin with "mi-".
func takesTasks(host types.ContainerInstance) bool {
	external := strings.HasPrefix(aws.ToString(host.Ec2InstanceId), "mi-")
	return host.AgentConnected && aws.ToString(host.Status) == "ACTIVE" && !external
}

func instanceOf(host types.ContainerInstance) sched.Instance {
	return sched.Instance{
		ID:           lastPart(aws.ToString(host.ContainerInstanceArn)),
		EC2ID:        aws.ToString(host.Ec2InstanceId),
		Provider:     aws.ToString(host.CapacityProviderName),
		Registered:   sizeOf(host.RegisteredResources),
		Free:         sizeOf(host.RemainingResources),
		Tasks:        int(host.RunningTasksCount + host.PendingTasksCount),
		RegisteredAt: run.At(aws.ToTime(host.RegisteredAt)),
	}
}
