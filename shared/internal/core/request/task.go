package request

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// MainContainer is the name of the short form's container.
const MainContainer = "main"

const maxDefinitionBytes = 64 << 10

// Task is one way to launch a role's task, with all that it inherits. Exactly
// one of TaskDefinition, Definition and Image is set.
type Task struct {
	// RunTaskInput holds the RunTask fields but count, clientToken and startedBy.
	ecs.RunTaskInput
	// Definition is an inline task definition.
	Definition *ecs.RegisterTaskDefinitionInput

	Image            string
	Command          []string
	Env              map[string]string
	Secrets          map[string]string
	CPU              int
	Memory           int
	GPU              GPUs
	MaxMemory        int
	TaskRoleArn      string
	ExecutionRoleArn string
	MainContainer    string
	NetworkMode      types.NetworkMode

	path    string
	origins map[string]string
	// longest holds ecsq's variables, each with its longest possible value.
	longest Variables
}

// Cluster returns the name of the cluster that the task names, if any.
func (t *Task) Cluster() string { return ClusterName(aws.ToString(t.RunTaskInput.Cluster)) }

// Path returns where the sender wrote a field, such as overrides.cpu, or for
// one that is unset, where it could be added.
func (t *Task) Path(field string) string {
	key := field
	if end := strings.IndexAny(field, ".["); end >= 0 {
		key = field[:end]
	}
	origin, isSet := t.origins[key]
	if !isSet {
		origin = t.path
	}
	return join(origin, field)
}

// Inherits reports whether a field comes from outside the role or fallback.
func (t *Task) Inherits(key string) bool {
	origin, isSet := t.origins[key]
	return isSet && origin != t.path
}

// NamesCapacity reports whether the task has a launch type or a strategy.
func (t *Task) NamesCapacity() bool { return t.LaunchType != "" || len(t.CapacityProviderStrategy) > 0 }

// NeedsInstance reports whether the task is a short form that Fargate can't run.
func (t *Task) NeedsInstance() bool {
	return t.Image != "" && (t.GPU != "" || t.NetworkMode == types.NetworkModeBridge)
}

// OwnDefinition returns a copy of the inline definition, or the one that the
// short form stands for, and nil if the task names its definition.
func (t *Task) OwnDefinition() *ecs.RegisterTaskDefinitionInput {
	if t.Definition != nil {
		definition := *t.Definition
		definition.ContainerDefinitions = slices.Clone(definition.ContainerDefinitions)
		return &definition
	}
	if t.Image == "" {
		return nil
	}
	container := types.ContainerDefinition{Name: new(MainContainer), Image: &t.Image, Essential: new(true)}
	for _, name := range slices.Sorted(maps.Keys(t.Secrets)) {
		container.Secrets = append(container.Secrets, types.Secret{Name: &name, ValueFrom: new(t.Secrets[name])})
	}
	container.ResourceRequirements = withGPUs(nil, t.GPU)
	overrides := cmp.Or(t.Overrides, &types.TaskOverride{})
	cpu := cmp.Or(t.CPU, cpuUnit.of(overrides.Cpu), DefaultCPU)
	memory := cmp.Or(t.Memory, memoryUnit.of(overrides.Memory), leastMemory(cpu))
	return &ecs.RegisterTaskDefinitionInput{
		ContainerDefinitions: []types.ContainerDefinition{container},
		Cpu:                  new(strconv.Itoa(cpu)),
		Memory:               new(strconv.Itoa(memory)),
		NetworkMode:          t.NetworkMode,
		TaskRoleArn:          optional(t.TaskRoleArn),
		ExecutionRoleArn:     optional(t.ExecutionRoleArn),
	}
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// checkTask finds what is wrong with a task whatever the account holds.
func (p *parser) checkTask(t *Task) {
	p.checkPlacement(t)
	p.checkMaxMemory(t)
	if _, isSet := t.Env[EnvItem]; isSet && t.longest[EnvItem] != "" {
		p.add(t.Path("env."+EnvItem), `with "items", ecsq sets it itself; use another name`)
	}
	if len(t.Tags) > MaxTags {
		p.add(t.Path("tags"), "has %d tags; the limit is %d, since ecsq adds 3", len(t.Tags), MaxTags)
	}
	usable := p.checkSource(t)
	if !usable || p.anyBroken("taskDefinition", "image", "overrides", "cpu", "memory", "mainContainer") {
		return
	}
	fargate := IsFargate(t.LaunchType, t.CapacityProviderStrategy)
	if definition := t.OwnDefinition(); definition != nil {
		impliesFargate := !t.NamesCapacity() && FargateOnly(definition)
		t.Bind(definition, fargate || impliesFargate, &p.problems)
	} else {
		t.checkUnbound(fargate, &p.problems)
	}
}

// FargateOnly reports whether a definition asks to run on Fargate and no other.
func FargateOnly(definition *ecs.RegisterTaskDefinitionInput) bool {
	return slices.Equal(definition.RequiresCompatibilities, []types.Compatibility{types.CompatibilityFargate})
}

// checkSource reports whether the task has one definition that can be used.
func (p *parser) checkSource(t *Task) bool {
	defined := t.TaskDefinition != nil || t.Definition != nil
	switch {
	case defined && t.Image != "":
		p.add(t.Path("image"), `excludes "taskDefinition"; give one of them`)
		return false
	case !defined && t.Image == "":
		inherited := strings.HasPrefix(t.path, "fallback") // reported for the request already
		misspelt := p.anyBroken("taskDefinition", "image", "cancel")
		mayBeInRoles := t.path == "" && p.anyBroken("roles")
		if !inherited && !misspelt && !mayBeInRoles {
			p.add(join(t.path, "taskDefinition"), `is required, or else "image"`)
		}
		return false
	case defined && len(t.Secrets) > 0:
		p.add(t.Path("secrets"), `goes with "image"; ECS can't override a task definition's secrets`)
	case defined && t.NetworkMode != "":
		p.add(t.Path("networkMode"), `goes with "image"; a task definition has its own`)
	}
	if t.Definition != nil {
		if size := len(Wire(t.Definition)); size > maxDefinitionBytes {
			p.add(t.Path("taskDefinition"), "has %d bytes; ECS's limit is %d", size, maxDefinitionBytes)
		}
		p.checkDistinct(t.Path("taskDefinition.containerDefinitions"), containerNames(t.Definition))
	}
	p.checkDistinct(t.Path("overrides.containerOverrides"), t.overridden())
	return true
}

func (p *parser) checkDistinct(path string, names []string) {
	seen := map[string]bool{}
	for i, name := range names {
		if name != "" && seen[name] {
			p.add(itemPath(path, i)+".name", "the container %s is listed twice", Quote(name))
		}
		seen[name] = true
	}
}

func (p *parser) checkPlacement(t *Task) {
	switch {
	case t.LaunchType != "" && len(t.CapacityProviderStrategy) > 0:
		p.add(t.Path("launchType"), `excludes "capacityProviderStrategy"; remove one of them`)
	case t.LaunchType == types.LaunchTypeManagedInstances:
		p.add(t.Path("launchType"), `ECS reaches Managed Instances only through "capacityProviderStrategy"; name their provider there`)
	}
	for i, constraint := range t.PlacementConstraints {
		if constraint.Type == types.PlacementConstraintTypeMemberOf && constraint.Expression == nil && !p.anyBroken("expression") {
			p.add(itemPath(t.Path("placementConstraints"), i)+".expression", "is required with memberOf")
		}
	}
}

// Warnings returns what will be refused if a short form that names no capacity
// lands on Fargate, as it does unless its cluster has another default strategy.
// Only the account can tell, so parsing lets it pass.
func (r *Request) Warnings() []Problem {
	var problems Problems
	for _, role := range r.Roles {
		for _, task := range role.Options {
			if task.Image != "" && !task.NeedsInstance() && !task.NamesCapacity() {
				const fargate = true
				task.Bind(task.OwnDefinition(), fargate, &problems)
			}
		}
	}
	return problems
}
