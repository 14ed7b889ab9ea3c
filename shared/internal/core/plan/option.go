package plan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// draft is a run.Option while it is being planned.
type draft struct {
	task *request.Task
	// input and definition are copies, whose top-level fields may be set.
	input      ecs.RunTaskInput
	definition *ecs.RegisterTaskDefinitionInput
	// attributes are what ECS says that a named definition needs of a host.
	attributes []types.Attribute
	cluster    string
	// strategy is the request's, or else the cluster's if that decides.
	strategy []types.CapacityProviderStrategyItem
	fargate  bool
	gpus     request.GPUNeed
}

func (d *draft) named() bool { return d.task.TaskDefinition != nil }

// option plans one way to launch a task. If it adds to b.problems, its result
// is of no use.
func (b *builder) option(ctx context.Context, task *request.Task, leader bool) (run.Option, error) {
	d := &draft{task: task, input: task.RunTaskInput, definition: task.OwnDefinition(), cluster: b.clusterOf(task)}
	// Refuse a forbidden cluster or definition before asking ECS about it.
	if mayUseCluster, isLocal := b.checkCluster(d), b.checkLocal(task, "taskDefinition", task.TaskDefinition); !mayUseCluster || !isLocal {
		return run.Option{}, nil
	}
	if d.named() {
		described, err := b.describe(ctx, *task.TaskDefinition)
		if err != nil {
			return run.Option{}, err
		}
		d.definition, d.attributes = registered(described), described.RequiresAttributes
		d.input.TaskDefinition = new(fmt.Sprintf("%s:%d", aws.ToString(described.Family), described.Revision))
	}
	if err := b.chooseCapacity(ctx, d); err != nil {
		return run.Option{}, err
	}
	if managed, err := b.onManagedInstances(ctx, d); err != nil {
		return run.Option{}, err
	} else if managed {
		b.adaptToManagedInstances(d)
	}
	binding := task.Bind(d.definition, d.fargate, &b.problems)
	d.gpus = binding.GPUs
	b.checkRoles(d)
	if !d.named() {
		b.checkHostAccess(d)
		b.completeDefinition(d, binding)
	}
	b.chooseNetwork(d)

	d.input.Cluster, d.input.Overrides = nil, nil
	if len(binding.Overrides.ContainerOverrides) == 0 {
		binding.Overrides.ContainerOverrides = nil
	}
	if !reflect.ValueOf(binding.Overrides).IsZero() {
		d.input.Overrides = &binding.Overrides
	}
	d.input.Tags = slices.DeleteFunc(slices.Clone(d.input.Tags), func(tag types.Tag) bool {
		value, ofTheRun := b.req.Tags[*tag.Key]
		return ofTheRun && value == *tag.Value
	})
	option := run.Option{
		Cluster:    d.cluster,
		Size:       binding.Size(),
		GPUKind:    binding.GPUs.Kind,
		Fargate:    d.fargate,
		LaunchType: string(d.input.LaunchType),
		Main:       binding.Main,
		RunTask:    request.Wire(&d.input),
	}
	for _, container := range d.definition.ContainerDefinitions {
		name := aws.ToString(container.Name)
		essential := container.Essential == nil || *container.Essential
		if slices.Index(binding.Main, name) == 0 {
			option.MainNotEssential = !essential
			_, option.LogGroup, option.LogPrefix = LogOf(container)
		}
		if essential && !slices.Contains(binding.Main, name) {
			option.Sidecars = append(option.Sidecars, name)
		}
	}
	option.Shape = shapeOf(d, option.Size)
	for _, step := range binding.MemorySteps {
		step.Shape = shapeOf(d, step.Size)
		option.MemorySteps = append(option.MemorySteps, step)
	}
	if !d.named() {
		option.Family = familyOf(d.definition)
		d.definition.Family = &option.Family
		option.Definition = request.Wire(d.definition)
	}
	b.checkLeaderAddress(d, option, leader)
	return option, nil
}

// clusterOf returns a cluster's name, or "" for a cluster of the run's own.
func (b *builder) clusterOf(task *request.Task) string {
	cluster := cmp.Or(task.Cluster(), request.ClusterName(b.stack.DefaultCluster))
	if cluster == "" && !b.req.MultiRole {
		return DefaultCluster
	}
	return cluster
}

// chooseCapacity settles the launch type, and whether that means Fargate.
func (b *builder) chooseCapacity(ctx context.Context, d *draft) error {
	task := d.task
	if d.cluster == "" {
		b.checkOwnCluster(task)
	}
	switch {
	case task.NamesCapacity():
		d.strategy = task.CapacityProviderStrategy
	case d.cluster == "":
		d.input.LaunchType = types.LaunchTypeFargate
	case d.named() && d.definition.NetworkMode != types.NetworkModeAwsvpc:
		// It can't run on Fargate, and the rest is for ECS to decide.
	default:
		cluster, err := b.account.Cluster(ctx, d.cluster)
		if err != nil {
			return fmt.Errorf("describe cluster %s: %w", d.cluster, err)
		}
		switch {
		case cluster != nil && len(cluster.DefaultCapacityProviderStrategy) > 0:
			d.strategy = cluster.DefaultCapacityProviderStrategy
			d.fargate = request.IsFargate("", d.strategy)
			return nil
		case task.NeedsInstance():
			d.input.LaunchType = types.LaunchTypeEc2
		case task.Image != "" || (!d.named() && request.FargateOnly(d.definition)):
			d.input.LaunchType = types.LaunchTypeFargate
		}
	}
	d.fargate = request.IsFargate(d.input.LaunchType, d.input.CapacityProviderStrategy)
	return nil
}

func (b *builder) checkOwnCluster(task *request.Task) {
	const advice = `a run's own cluster has only FARGATE and FARGATE_SPOT; name a "cluster", or set the stack's DefaultCluster parameter`
	switch fargate := request.IsFargate(task.LaunchType, task.CapacityProviderStrategy); {
	case task.LaunchType != "" && !fargate:
		b.problems.Add(task.Path("launchType"), advice)
	case task.NamesCapacity() && !fargate:
		b.problems.Add(task.Path("capacityProviderStrategy"), advice)
	case task.GPU != "":
		b.problems.Add(task.Path("gpu"), advice)
	case task.NeedsInstance():
		b.problems.Add(task.Path("networkMode"), advice)
	}
}

func (b *builder) chooseNetwork(d *draft) {
	inherited := d.task.Inherits("networkConfiguration")
	switch {
	case d.definition.NetworkMode != types.NetworkModeAwsvpc:
		// ECS refuses a network configuration in any other mode. A role or
		// fallback has no way to unset one that it inherits, so drop it here.
		if inherited {
			d.input.NetworkConfiguration = nil
		}
	case d.input.NetworkConfiguration != nil:
		// Drop an inherited public address too: ECS allows one only on Fargate.
		if inherited && !d.fargate {
			network := *d.input.NetworkConfiguration.AwsvpcConfiguration
			network.AssignPublicIp = ""
			d.input.NetworkConfiguration = &types.NetworkConfiguration{AwsvpcConfiguration: &network}
		}
	case len(b.stack.Subnets) == 0:
		b.problems.Add(d.task.Path("networkConfiguration"), "is required for an awsvpc task, as all on Fargate and most on Managed Instances are; add it, or set the stack's Subnets parameter")
	default:
		network := &types.AwsVpcConfiguration{Subnets: b.stack.Subnets, SecurityGroups: b.stack.SecurityGroups}
		if d.fargate && b.stack.AssignPublicIP {
			network.AssignPublicIp = types.AssignPublicIpEnabled
		}
		d.input.NetworkConfiguration = &types.NetworkConfiguration{AwsvpcConfiguration: network}
	}
}

// checkLeaderAddress refuses a worker that asks for an address that its leader
// won't have: ECS reports one only for an awsvpc task.
func (b *builder) checkLeaderAddress(d *draft, option run.Option, leader bool) {
	const reference = "${" + request.EnvLeaderAddress + "}"
	if leader {
		b.leaderHasNoAddress = b.leaderHasNoAddress || d.definition.NetworkMode != types.NetworkModeAwsvpc
	} else if b.leaderHasNoAddress && bytes.Contains(option.RunTask, []byte(reference)) {
		b.problems.Add("roles[0]", "has no address for %s unless its network mode is awsvpc; with \"image\", add a networkConfiguration or set the stack's Subnets parameter", reference)
	}
}
