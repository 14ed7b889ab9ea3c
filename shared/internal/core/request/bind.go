package request

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
)

// MaxOverridesLength is ECS's limit on a task's overrides, as JSON.
const MaxOverridesLength = 8192

// Binding is what follows from a task and its definition together.
type Binding struct {
	// Main names the containers that must exit 0.
	Main []string
	// Overrides are the request's, with command, env and the like folded in.
	Overrides types.TaskOverride
	// CPU, Memory and GPUs are the room that the task takes.
	CPU         int
	Memory      int
	GPUs        GPUNeed
	MemorySteps []run.MemoryStep
}

// Size returns the room that the task takes.
func (b *Binding) Size() run.Size { return run.Size{CPU: b.CPU, Memory: b.Memory, GPU: b.GPUs.Count} }

// Bind fits a task to its definition, and adds what does not fit to problems.
func (t *Task) Bind(definition *ecs.RegisterTaskDefinitionInput, fargate bool, problems *Problems) Binding {
	names := containerNames(definition)
	checkKnown := func(path, name string) {
		if !problems.full() && !slices.Contains(names, name) {
			problems.Add(path, "the task definition has no container %s; it has %s", Quote(name), listNames(names))
		}
	}
	for i, name := range t.overridden() {
		checkKnown(itemPath(t.Path("overrides.containerOverrides"), i)+".name", name)
	}
	if t.MainContainer != "" {
		checkKnown(t.Path("mainContainer"), t.MainContainer)
	}
	b := Binding{Main: t.mainContainers(definition)}
	switch {
	case len(b.Main) == 0:
		problems.Add(t.Path("taskDefinition"), "has no essential container")
	case len(names) > maxContainers:
		problems.Add(t.Path("taskDefinition"), "has %d containers; ECS's limit is %d", len(names), maxContainers)
		return b
	case len(b.Main) > 1 && (t.Command != nil || t.GPU != ""):
		problems.Add(t.Path("mainContainer"), "is required, to say which of %s gets the command or the GPUs", listNames(b.Main))
	}
	b.Overrides = t.fold(definition, b.Main)
	b.measure(definition)
	b.MemorySteps = t.memorySteps(definition, b, fargate)
	t.checkLength(b, problems)
	if fargate {
		t.checkFargate(definition, b, problems)
	}
	return b
}

// maxContainers is ECS's quota of containers in a task definition.
const maxContainers = 10

// checkUnbound checks what can be known of a task whose definition is a name.
func (t *Task) checkUnbound(fargate bool, problems *Problems) {
	// The main container is taken to be whichever makes the overrides shortest.
	firstOverridden := cmp.Or(t.overridden()...)
	main := cmp.Or(t.MainContainer, firstOverridden, "?")
	b := Binding{Main: []string{main}}
	definition := &ecs.RegisterTaskDefinitionInput{}
	b.Overrides = t.fold(definition, b.Main)
	b.measure(definition)
	t.checkLength(b, problems)
	if !fargate {
		return
	}
	t.checkFargateFeatures(b, problems)
	if b.CPU > 0 && b.Memory > 0 {
		const windows = false // Linux has every size
		t.checkFargateSize(b.CPU, b.Memory, windows, problems)
	}
}

func containerNames(definition *ecs.RegisterTaskDefinitionInput) []string {
	var names []string
	for _, container := range definition.ContainerDefinitions {
		names = append(names, aws.ToString(container.Name))
	}
	return names
}

func listNames(names []string) string { return shorten(strings.Join(names, ", "), 4*maxShownRunes) }

// overridden returns the containers that the request's overrides name.
func (t *Task) overridden() []string {
	var names []string
	if t.Overrides != nil {
		for _, container := range t.Overrides.ContainerOverrides {
			names = append(names, aws.ToString(container.Name))
		}
	}
	return names
}

func (t *Task) mainContainers(definition *ecs.RegisterTaskDefinitionInput) []string {
	if t.MainContainer != "" {
		return []string{t.MainContainer}
	}
	var essential, routers, overridden []string
	named := t.overridden()
	for _, container := range definition.ContainerDefinitions {
		if container.Essential != nil && !*container.Essential {
			continue
		}
		name := aws.ToString(container.Name)
		if container.FirelensConfiguration != nil {
			routers = append(routers, name)
			continue
		}
		essential = append(essential, name)
		if slices.Contains(named, name) {
			overridden = append(overridden, name)
		}
	}
	switch {
	case len(essential) == 0:
		return routers
	case len(overridden) == 1:
		return overridden
	}
	return essential
}

// measure sets the size as ECS reckons it for placement: the task's own, or
// else the sum of what its containers reserve.
func (b *Binding) measure(definition *ecs.RegisterTaskDefinitionInput) {
	var cpu, memory int
	for _, container := range definition.ContainerDefinitions {
		var override types.ContainerOverride
		if i := indexOf(&b.Overrides, aws.ToString(container.Name)); i >= 0 {
			override = b.Overrides.ContainerOverrides[i]
		}
		cpu += int(cmp.Or(aws.ToInt32(override.Cpu), container.Cpu))
		reserved := cmp.Or(override.MemoryReservation, container.MemoryReservation, override.Memory, container.Memory)
		memory += int(aws.ToInt32(reserved))
	}
	b.GPUs = GPUNeed{}
	for _, requirement := range gpuRequirements(definition, &b.Overrides) {
		b.GPUs = b.GPUs.plus(requirement)
	}
	b.CPU = cmp.Or(cpuUnit.of(b.Overrides.Cpu), cpuUnit.of(definition.Cpu), cpu)
	b.Memory = cmp.Or(memoryUnit.of(b.Overrides.Memory), memoryUnit.of(definition.Memory), memory)
}

func (t *Task) checkLength(b Binding, problems *Problems) {
	if steps := b.MemorySteps; steps != nil {
		b.Overrides = AtStep(b.Overrides, steps[len(steps)-1])
	}
	overrides := t.longest.Apply(b.Overrides, b.Main)
	length := utf8.RuneCount(Wire(overrides))
	if length <= MaxOverridesLength {
		return
	}
	key := "overrides"
	if t.Overrides == nil && t.Env != nil {
		key = "env"
	} else if t.Overrides == nil && t.Command != nil {
		key = "command"
	}
	problems.Add(t.Path(key), "the overrides come to %d characters as JSON, counting command, env and ecsq's own variables; ECS's limit is %d, so pass large inputs by reference (the largest: %s)",
		length, MaxOverridesLength, t.largestEntries(overrides))
}

// largestEntries names what takes the most room in overrides, without any value.
func (t *Task) largestEntries(overrides *types.TaskOverride) string {
	lengths := map[string]int{}
	count := func(name string, value any) { lengths[name] += utf8.RuneCount(encode(value)) }
	fields := wireValue(reflect.ValueOf(overrides)).(object)
	for _, container := range objects(fields, "containerOverrides") {
		for _, variable := range objects(container, "environment") {
			name := get[string](variable, "name")
			if name == EnvItem && t.longest[name] != "" {
				count("the longest item", variable)
			} else if t.longest[name] == "" {
				count("the variable "+strconv.Quote(shorten(name, maxShownRunes)), variable)
			}
		}
		for key, value := range container {
			if key != "environment" && key != "name" {
				count(key, value)
			}
		}
	}
	for key, value := range fields {
		if key != "containerOverrides" {
			count(key, value)
		}
	}
	const mostShown = 3
	longestFirst := func(a, b string) int { return cmp.Or(lengths[b]-lengths[a], cmp.Compare(a, b)) }
	names := slices.SortedFunc(maps.Keys(lengths), longestFirst)
	names = names[:min(len(names), mostShown)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%s with %d", name, lengths[name])
	}
	return strings.Join(names, ", ")
}

func (t *Task) checkFargate(definition *ecs.RegisterTaskDefinitionInput, b Binding, problems *Problems) {
	t.checkFargateFeatures(b, problems)
	mode := definition.NetworkMode
	if mode == "" && t.TaskDefinition == nil {
		mode = types.NetworkModeAwsvpc // as ecsq will choose for a definition of its own
	}
	if t.NetworkMode == types.NetworkModeBridge {
		problems.Add(t.Path("networkMode"), `Fargate needs awsvpc; for bridge, use "launchType": "EC2" or a capacity provider with instances`)
	} else if mode != types.NetworkModeAwsvpc {
		problems.Add(t.Path("taskDefinition"), "has the network mode %s, and Fargate needs awsvpc", cmp.Or(mode, types.NetworkModeBridge))
	}
	cpu := cmp.Or(b.Overrides.Cpu, definition.Cpu)
	memory := cmp.Or(b.Overrides.Memory, definition.Memory)
	t.checkFargateSize(cpuUnit.of(cpu), memoryUnit.of(memory), isWindows(definition), problems)
}

func isWindows(definition *ecs.RegisterTaskDefinitionInput) bool {
	platform := definition.RuntimePlatform
	return platform != nil && strings.HasPrefix(string(platform.OperatingSystemFamily), "WINDOWS")
}

func (t *Task) checkFargateFeatures(b Binding, problems *Problems) {
	if b.GPUs.any() {
		key := "taskDefinition"
		if t.GPU != "" {
			key = "gpu"
		} else if t.Overrides != nil && slices.ContainsFunc(t.Overrides.ContainerOverrides, asksForGPUs) {
			key = "overrides"
		}
		problems.Add(t.Path(key), `Fargate has no GPUs; use "launchType": "EC2" or a capacity provider that has them`)
	}
	if len(t.PlacementConstraints) > 0 {
		problems.Add(t.Path("placementConstraints"), "Fargate takes no placement constraints")
	}
	if len(t.PlacementStrategy) > 0 {
		problems.Add(t.Path("placementStrategy"), "Fargate takes no placement strategy")
	}
}

func asksForGPUs(override types.ContainerOverride) bool {
	return slices.ContainsFunc(override.ResourceRequirements, isGPU)
}

func (t *Task) checkFargateSize(cpu, memory int, windows bool, problems *Problems) {
	err := CheckFargateSize(cpu, memory, windows)
	if err == nil {
		return
	}
	key := "taskDefinition"
	switch {
	case t.Memory > 0:
		key = "memory"
	case t.CPU > 0:
		key = "cpu"
	case t.Overrides != nil && t.Overrides.Memory != nil:
		key = "overrides.memory"
	case t.Overrides != nil && t.Overrides.Cpu != nil:
		key = "overrides.cpu"
	}
	problems.Add(t.Path(key), "%v", err)
}
