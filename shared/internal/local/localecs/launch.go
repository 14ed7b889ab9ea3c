package localecs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"ecsq/shared/internal/local/wire"
)

const (
	maxCount           = 10
	maxStartedByLength = 128
	maxTokenLength     = 64
	maxOverridesLength = 8192
	maxSubnets         = 16
	maxSecurityGroups  = 5
)

type runInput struct {
	Cluster, TaskDefinition, ClientToken, StartedBy, Group  string
	LaunchType, PlatformVersion, PropagateTags, ReferenceID string
	Count                                                   *int
	CapacityProviderStrategy                                strategy
	NetworkConfiguration                                    struct{ AwsvpcConfiguration *network }
	Overrides                                               json.RawMessage
	Tags                                                    []tag
	EnableECSManagedTags, EnableExecuteCommand              bool
	PlacementConstraints                                    []constraint
	PlacementStrategy                                       []placementStrategy
	VolumeConfigurations                                    []json.RawMessage
}

type network struct {
	Subnets, SecurityGroups []string
	AssignPublicIP          string
}

// launch is a valid RunTask request, shared by the tasks that it starts.
type launch struct {
	constraints constraints
	request     runInput
	cluster     *cluster
	definition  *definition
	count       int
	group       string
	// provider is empty for a request with a launch type.
	launchType, provider string
	providerKind         providerKind
	// containers have the overrides applied.
	containers []container
	main       *container
	need       Resources
	gpus       gpuNeed
	// taskMemory is zero if only the containers have limits.
	taskMemory int
}

func (s *Service) newLaunch(in runInput) (*launch, error) {
	l := &launch{request: in, count: 1, definition: s.findDefinition(in.TaskDefinition)}
	if in.Count != nil {
		l.count = *in.Count
	}
	if err := cmp.Or(l.checkFields(), checkStrategies(in.PlacementStrategy), checkTags(in.Tags)); err != nil {
		return nil, err
	}
	var err error
	l.cluster, err = s.activeCluster(in.Cluster)
	switch {
	case err != nil:
		return nil, err
	case l.definition == nil:
		return nil, clientError("TaskDefinition not found.")
	case l.definition.Status != active:
		return nil, invalidParameter("TaskDefinition is inactive")
	}
	l.group = cmp.Or(in.Group, "family:"+l.definition.Family)
	l.constraints, err = parseConstraints(slices.Concat(in.PlacementConstraints, l.definition.PlacementConstraints))
	overridesErr := l.applyOverrides()
	capacityErr := s.chooseCapacity(l)
	if err := cmp.Or(err, overridesErr, capacityErr); err != nil {
		return nil, err
	}
	return l, cmp.Or(l.checkFargate(), l.checkManagedInstances(), l.checkNetwork(), s.role.assume(s.clock.Now()))
}

func (l *launch) checkFields() error {
	in := &l.request
	switch {
	case l.count < 1 || l.count > maxCount:
		return invalidParameter("count must be between 1 and %d.", maxCount)
	case len(in.StartedBy) > maxStartedByLength || !startedByText.MatchString(in.StartedBy):
		return invalidParameter("startedBy must be at most %d letters, numbers, hyphens, forward slashes and underscores.", maxStartedByLength)
	case len(in.ClientToken) > maxTokenLength || strings.ContainsFunc(in.ClientToken, outsideVisibleASCII):
		return invalidParameter("clientToken must be at most %d characters in the ASCII range 33-126.", maxTokenLength)
	case len(in.Group) > maxNameLength:
		return invalidParameter("group must be at most %d characters.", maxNameLength)
	case in.PropagateTags == "SERVICE":
		return invalidParameter("Invalid value for propagateTags: SERVICE.")
	case in.LaunchType != "" && len(in.CapacityProviderStrategy) > 0:
		return invalidParameter("Specifying both a launch type and capacity provider strategy is not supported. Remove one and try again.")
	}
	return nil
}

func outsideVisibleASCII(r rune) bool { return r < '!' || r > '~' }

// taskOverrides are the overrides that have an effect here.
type taskOverrides struct {
	CPU, Memory        string
	EphemeralStorage   *ephemeralStorage
	ContainerOverrides []containerOverride
}

func parseOverrides(raw json.RawMessage) (taskOverrides, error) {
	var overrides taskOverrides
	if raw == nil {
		return overrides, nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil {
		return overrides, wire.Errorf("SerializationException", "%v", err)
	}
	if err := json.Unmarshal(raw, &overrides); err != nil {
		return overrides, wire.Errorf("SerializationException", "%v", err)
	}
	if utf8.RuneCount(compact.Bytes()) > maxOverridesLength {
		return overrides, invalidParameter("Container Overrides length must be at most %d", maxOverridesLength)
	}
	return overrides, nil
}

func (l *launch) applyOverrides() error {
	overrides, err := parseOverrides(l.request.Overrides)
	if err != nil {
		return err
	}
	l.containers = slices.Clone(l.definition.containers)
	for _, override := range overrides.ContainerOverrides {
		i := indexOfContainer(l.containers, override.Name)
		if i < 0 {
			return invalidParameter("Override for container named %s is not a container in the TaskDefinition.", override.Name)
		}
		l.containers[i].apply(override)
	}
	l.main = mainContainer(l.containers, overrides.ContainerOverrides)
	size, err := parseSize(cmp.Or(overrides.CPU, l.definition.CPU), cmp.Or(overrides.Memory, l.definition.Memory))
	l.need = reservation(size, l.containers)
	l.taskMemory = size.Memory
	_, l.gpus = gpusOf(l.containers)
	return cmp.Or(err, overrides.EphemeralStorage.check(), checkGPUs(l.containers))
}

// chooseCapacity settles the launch type and the capacity provider.
func (s *Service) chooseCapacity(l *launch) error {
	switch l.request.LaunchType {
	case "":
		return s.chooseProvider(l)
	case ec2, fargate:
		l.launchType = l.request.LaunchType
		return nil
	case "EXTERNAL":
		return wire.Unsupported("the launch type EXTERNAL")
	}
	return invalidParameter("launchType %s cannot be used with RunTask.", l.request.LaunchType)
}

// chooseProvider follows the request's strategy, or else the cluster's. With neither, the launch type is EC2.
func (s *Service) chooseProvider(l *launch) error {
	providers := l.request.CapacityProviderStrategy
	if len(providers) == 0 {
		providers = l.cluster.DefaultStrategy
	}
	if err := providers.check(l.cluster.Providers); err != nil {
		return err
	}
	if len(providers) > 0 {
		l.provider = providers.choose(s.random)
	}
	l.providerKind = s.providers[l.provider]
	switch l.providerKind {
	case builtIn:
		l.launchType = fargate
	case managedFleet:
		l.launchType = managedInstances
	default:
		l.launchType = ec2
	}
	return nil
}

// checkManagedInstances follows AWS's documented rules. The wording is ours.
func (l *launch) checkManagedInstances() error {
	switch {
	case l.launchType != managedInstances:
		return nil
	case !slices.Contains(l.definition.Compatibilities, managedInstances):
		return invalidParameter("Task definition does not support launch_type MANAGED_INSTANCES.")
	case len(l.request.PlacementStrategy) > 0:
		return invalidParameter("Placement strategies are not supported with Managed Instances.")
	case l.constraints.namesInstance:
		return invalidParameter("Placement constraints on ec2InstanceId are not supported with Managed Instances.")
	}
	return nil
}

func (l *launch) checkFargate() error {
	switch {
	case l.launchType != fargate:
		return nil
	case !slices.Contains(l.definition.Compatibilities, fargate):
		return invalidParameter("Task definition does not support launch_type FARGATE.")
	case len(l.request.PlacementConstraints)+len(l.request.PlacementStrategy) > 0:
		return invalidParameter("Placement constraints and strategies are not supported with FARGATE launch type.")
	}
	return checkFargateSize(l.need, l.definition.windows())
}

func (l *launch) checkNetwork() error {
	vpc := l.request.NetworkConfiguration.AwsvpcConfiguration
	switch {
	case vpc == nil && l.definition.awsvpc():
		return invalidParameter("Network Configuration must be provided when networkMode 'awsvpc' is specified.")
	case vpc == nil:
		return nil
	case !l.definition.awsvpc():
		return invalidParameter("Network Configuration is not valid for the given networkMode of this task definition.")
	case len(vpc.Subnets) == 0 || len(vpc.Subnets) > maxSubnets || slices.Contains(vpc.Subnets, ""):
		return invalidParameter("subnets can not be empty or more than %d.", maxSubnets)
	case len(vpc.SecurityGroups) > maxSecurityGroups:
		return invalidParameter("securityGroups can have at most %d items.", maxSecurityGroups)
	case vpc.AssignPublicIP == "ENABLED" && l.launchType != fargate:
		return invalidParameter("Assign public IP is not supported for this launch type.")
	}
	return nil
}

// managed reports whether the tasks wait for room rather than fail without it.
func (l *launch) managed() bool {
	return l.providerKind == scalingGroup || l.providerKind == managedFleet
}

func (l *launch) tags() map[string]string {
	tags := l.request.Tags
	if l.request.PropagateTags == "TASK_DEFINITION" {
		tags = slices.Concat(l.definition.tags, tags)
	}
	if len(tags) == 0 {
		return nil
	}
	merged := make(map[string]string, len(tags))
	for _, t := range tags {
		merged[t.Key] = t.Value
	}
	return merged
}
