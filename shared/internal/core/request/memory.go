package request

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
)

// memorySteps returns the sizes from the task's own up to its maxMemory, without
// their shapes, or nil if it has no maxMemory or no memory to double.
func (t *Task) memorySteps(definition *ecs.RegisterTaskDefinitionInput, b Binding, fargate bool) []run.MemoryStep {
	taskMemory := memoryUnit.of(cmp.Or(b.Overrides.Memory, definition.Memory))
	containers := b.mainMemory(definition)
	first := taskMemory
	if first == 0 {
		for _, c := range containers {
			first = max(first, c.Memory, c.Reservation)
		}
	}
	if t.MaxMemory == 0 || first == 0 {
		return nil
	}
	steps := []run.MemoryStep{{Limit: first, Size: b.Size()}}
	for last := first; last < t.MaxMemory; last = steps[len(steps)-1].Limit {
		step := run.MemoryStep{Limit: min(2*last, t.MaxMemory)}
		if fargate {
			step.CPU, step.Limit = fargateSizeFor(b.CPU, step.Limit, isWindows(definition))
			if step.Limit <= last { // Fargate has nothing larger
				break
			}
		}
		if taskMemory > 0 {
			step.Memory = step.Limit
		}
		// A container's own limit would keep it from the new room.
		for _, c := range containers {
			step.Containers = append(step.Containers, run.ContainerMemory{
				Name:        c.Name,
				Memory:      c.Memory * step.Limit / first,
				Reservation: c.Reservation * step.Limit / first,
			})
		}
		larger := Binding{Overrides: AtStep(b.Overrides, step)}
		larger.measure(definition)
		step.Size = larger.Size()
		steps = append(steps, step)
	}
	return steps
}

// mainMemory returns the limits of those main containers that have any.
func (b *Binding) mainMemory(definition *ecs.RegisterTaskDefinitionInput) []run.ContainerMemory {
	var limits []run.ContainerMemory
	for _, container := range definition.ContainerDefinitions {
		name := aws.ToString(container.Name)
		memory := container.Memory
		reservation := container.MemoryReservation
		if i := indexOf(&b.Overrides, name); i >= 0 {
			override := b.Overrides.ContainerOverrides[i]
			memory = cmp.Or(override.Memory, memory)
			reservation = cmp.Or(override.MemoryReservation, reservation)
		}
		if slices.Contains(b.Main, name) && cmp.Or(memory, reservation) != nil {
			limits = append(limits, run.ContainerMemory{
				Name:        name,
				Memory:      int(aws.ToInt32(memory)),
				Reservation: int(aws.ToInt32(reservation)),
			})
		}
	}
	return limits
}

// AtStep returns overrides that give a task the size of a step. It leaves its argument alone.
func AtStep(overrides types.TaskOverride, step run.MemoryStep) types.TaskOverride {
	if step.CPU > 0 {
		overrides.Cpu = new(strconv.Itoa(step.CPU))
	}
	if step.Memory > 0 {
		overrides.Memory = new(strconv.Itoa(step.Memory))
	}
	overrides.ContainerOverrides = slices.Clone(overrides.ContainerOverrides)
	for _, c := range step.Containers {
		container := overrideFor(&overrides, c.Name)
		if c.Memory > 0 {
			container.Memory = new(int32(c.Memory))
		}
		if c.Reservation > 0 {
			container.MemoryReservation = new(int32(c.Reservation))
		}
	}
	return overrides
}

// checkMaxMemory refuses a bound below the memory that is written beside it. One
// that is inherited may be meant for other roles, and just leaves this one as it is.
func (p *parser) checkMaxMemory(t *Task) {
	if t.MaxMemory > 0 && t.MaxMemory < t.Memory && t.origins["maxMemory"] == t.origins["memory"] {
		p.add(t.Path("maxMemory"), "must be at least memory, which is %d MiB", t.Memory)
	}
}
