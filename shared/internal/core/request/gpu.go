package request

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
)

const (
	maxGPUs = 64
	allGPUs = "ALL"
)

// GPUs is the value of a GPU requirement: a whole number, a fraction or ALL. It is empty for none.
type GPUs string

// UnmarshalJSON reads the normalised value of the key "gpu".
func (g *GPUs) UnmarshalJSON(data []byte) error {
	if value := strings.Trim(string(data), `"`); value != "0" {
		*g = GPUs(value)
	}
	return nil
}

func readGPUs(text string) (any, error) {
	if strings.EqualFold(text, allGPUs) {
		return choice(allGPUs), nil
	}
	if count, ok := wholeNumber(text); ok && count >= 0 && count <= maxGPUs {
		return count, nil
	}
	if part, ok := decimal(text); ok && part >= 0.001 && part < 1 {
		return json.Number(strconv.FormatFloat(part, 'f', -1, 64)), nil
	}
	return nil, fmt.Errorf(`must be a whole number from 0 to %d, a fraction such as 0.25, or "ALL"`, maxGPUs)
}

// GPUNeed is what a task's containers ask for together.
type GPUNeed struct {
	// Count is how many of an instance's GPUs it keeps from other tasks, at least.
	Count int
	Kind  run.GPUKind
	// Amount is a fraction of a GPU, or the MiB of a shared one.
	Amount float64
}

func (g GPUNeed) any() bool { return g != GPUNeed{} }

func (g GPUNeed) plus(requirement types.ResourceRequirement) GPUNeed {
	value := strings.TrimSpace(aws.ToString(requirement.Value))
	number, _ := decimal(value)
	mps, shares := requirement.SharingStrategy.(*types.SharingStrategyMemberNvidiaMps)
	isCount := number == math.Trunc(number) && number >= 0 && number <= math.MaxUint16
	switch {
	case shares: // the task's containers get the same GPU
		g.Kind = run.SharedGPU
		g.Amount += float64(aws.ToInt32(mps.Value.Memory))
	case strings.EqualFold(value, allGPUs):
		g.Kind = run.AllGPUs
		g.Count = 1
	case number > 0 && number < 1:
		g = GPUNeed{Count: 1, Kind: run.FractionalGPU, Amount: number}
	case isCount && value != "":
		g.Count += int(number)
	default:
		g.Count++ // ECS will judge it
	}
	return g
}

func isGPU(requirement types.ResourceRequirement) bool {
	return requirement.Type == types.ResourceTypeGpu
}

// gpuRequirements returns those of a task's containers, once overridden.
func gpuRequirements(definition *ecs.RegisterTaskDefinitionInput, overrides *types.TaskOverride) []types.ResourceRequirement {
	var all []types.ResourceRequirement
	for _, container := range definition.ContainerDefinitions {
		at := indexOf(overrides, aws.ToString(container.Name))
		if at < 0 || overrides.ContainerOverrides[at].ResourceRequirements == nil {
			all = append(all, container.ResourceRequirements...)
		}
	}
	for _, override := range overrides.ContainerOverrides {
		all = append(all, override.ResourceRequirements...)
	}
	return slices.DeleteFunc(all, func(r types.ResourceRequirement) bool { return !isGPU(r) })
}

var errValueAndSharing = errors.New(`takes "value" or "sharingStrategy", not both; to share a GPU, leave "value" out`)

// withGPUs returns requirements whose GPUs are replaced, unless there are none to put.
func withGPUs(requirements []types.ResourceRequirement, gpus GPUs) []types.ResourceRequirement {
	if gpus == "" {
		return requirements
	}
	others := slices.DeleteFunc(slices.Clone(requirements), isGPU)
	return append(others, types.ResourceRequirement{Type: types.ResourceTypeGpu, Value: new(string(gpus))})
}
