package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// placement is all that decides whether a cluster has room for a task. When one
// task finds none, neither would another with the same placement.
type placement struct {
	Size             run.Size
	GPUKind          run.GPUKind
	GPUAmount        float64
	LaunchType       types.LaunchType
	Strategy         []types.CapacityProviderStrategyItem
	PlatformVersion  *string
	NetworkMode      types.NetworkMode
	Subnets          []string
	Constraints      []types.PlacementConstraint
	Group            string
	OwnConstraints   []types.TaskDefinitionPlacementConstraint
	Platform         *types.RuntimePlatform
	TrustedExecution *types.TrustedExecutionConfiguration
	// HostNeeds holds ports, attributes, devices and kinds of volume, sorted.
	HostNeeds []string
}

// shapeOf returns a hash of a draft's placement. Runs of one shape in one
// cluster share a wait queue.
func shapeOf(d *draft, size run.Size) string {
	p := placement{
		Size:             size,
		GPUKind:          d.gpus.Kind,
		GPUAmount:        d.gpus.Amount,
		LaunchType:       d.input.LaunchType,
		Strategy:         d.input.CapacityProviderStrategy,
		PlatformVersion:  d.input.PlatformVersion,
		NetworkMode:      cmp.Or(d.definition.NetworkMode, types.NetworkModeBridge),
		Constraints:      d.input.PlacementConstraints,
		OwnConstraints:   d.definition.PlacementConstraints,
		Platform:         d.definition.RuntimePlatform,
		TrustedExecution: d.definition.TrustedExecutionConfiguration,
	}
	if network := d.input.NetworkConfiguration; network != nil {
		p.Subnets = slices.Sorted(slices.Values(network.AwsvpcConfiguration.Subnets))
	}
	// distinctInstance keeps apart the tasks of one group, by default a family.
	if slices.ContainsFunc(p.Constraints, isDistinctInstance) {
		p.Group = groupOf(d)
	}
	// Every Fargate task has a host to itself, with all that it may ask for.
	if !d.fargate {
		p.HostNeeds = hostNeeds(d, p.NetworkMode)
	}
	const hashBytes = 6
	return digest(request.Wire(p), hashBytes)
}

func isDistinctInstance(constraint types.PlacementConstraint) bool {
	return constraint.Type == types.PlacementConstraintTypeDistinctInstance
}

// memberOfExpressions returns those of the request and of its definition.
func memberOfExpressions(d *draft) []string {
	var expressions []string
	for _, constraint := range d.input.PlacementConstraints {
		if constraint.Type == types.PlacementConstraintTypeMemberOf {
			expressions = append(expressions, aws.ToString(constraint.Expression))
		}
	}
	for _, constraint := range d.definition.PlacementConstraints {
		expressions = append(expressions, aws.ToString(constraint.Expression))
	}
	return expressions
}

// exclusiveOf returns a value that two tasks have in common if no instance takes
// both, or "": their group under distinctInstance, or else their host ports.
func exclusiveOf(d *draft) string {
	const hashBytes = 3
	if slices.ContainsFunc(d.input.PlacementConstraints, isDistinctInstance) {
		return digest([]byte(groupOf(d)), hashBytes)
	}
	var ports []string
	for _, container := range d.definition.ContainerDefinitions {
		ports = append(ports, hostPorts(container, cmp.Or(d.definition.NetworkMode, types.NetworkModeBridge))...)
	}
	if len(ports) == 0 {
		return ""
	}
	return digest(request.Wire(ports), hashBytes)
}

func groupOf(d *draft) string {
	if group := cmp.Or(d.input.Group, d.input.TaskDefinition); group != nil {
		return *group
	}
	return familyOf(d.definition)
}

func hostNeeds(d *draft, mode types.NetworkMode) []string {
	var needs []string
	for _, attribute := range d.attributes {
		needs = append(needs, "attribute "+aws.ToString(attribute.Name)+"="+aws.ToString(attribute.Value))
	}
	for _, container := range d.definition.ContainerDefinitions {
		needs = append(needs, hostPorts(container, mode)...)
		for _, requirement := range container.ResourceRequirements {
			if requirement.Type != types.ResourceTypeGpu {
				needs = append(needs, "resource "+string(request.Wire(requirement)))
			}
		}
		if aws.ToBool(container.Privileged) {
			needs = append(needs, "privileged")
		}
		// For a named definition, the attributes say this.
		if logs := container.LogConfiguration; logs != nil && !d.named() {
			needs = append(needs, "logs "+string(logs.LogDriver))
		}
	}
	for _, volume := range d.definition.Volumes {
		if kind := volumeKind(volume); kind != "" {
			needs = append(needs, "volume "+kind)
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}

// hostPorts returns the ports that a container keeps from all others on a host.
func hostPorts(container types.ContainerDefinition, mode types.NetworkMode) []string {
	var ports []string
	for _, mapping := range container.PortMappings {
		port := aws.ToInt32(mapping.HostPort)
		protocol := cmp.Or(mapping.Protocol, types.TransportProtocolTcp)
		switch {
		case mode == types.NetworkModeHost:
			single := aws.ToInt32(mapping.ContainerPort)
			span := aws.ToString(mapping.ContainerPortRange)
			ports = append(ports, fmt.Sprintf("port %d%s/%s", single, span, protocol))
		case mode == types.NetworkModeBridge && port != 0:
			ports = append(ports, fmt.Sprintf("port %d/%s", port, protocol))
		}
	}
	return ports
}

func volumeKind(volume types.Volume) string {
	switch {
	case volume.DockerVolumeConfiguration != nil:
		return "docker " + aws.ToString(volume.DockerVolumeConfiguration.Driver)
	case volume.EfsVolumeConfiguration != nil:
		return "efs"
	case volume.FsxWindowsFileServerVolumeConfiguration != nil:
		return "fsx"
	case volume.S3filesVolumeConfiguration != nil:
		return "s3files"
	case aws.ToBool(volume.ConfiguredAtLaunch):
		return "ebs"
	}
	return ""
}
