package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// onManagedInstances reports whether a definition that ecsq writes is to run on
// Managed Instances, which only a strategy's providers can tell.
func (b *builder) onManagedInstances(ctx context.Context, d *draft) (bool, error) {
	mayUseInstances := !d.fargate && !d.ownCluster()
	if d.named() || !mayUseInstances || len(d.strategy) == 0 {
		return false, nil
	}
	// A strategy cannot mix kinds of provider.
	provider := aws.ToString(d.strategy[0].CapacityProvider)
	managed, err := b.account.ManagedInstances(ctx, provider)
	if err != nil {
		return false, fmt.Errorf("describe capacity provider %s: %w", provider, err)
	}
	return managed, nil
}

// adaptToManagedInstances fills in what Managed Instances require, and refuses
// the settings that ECS would refuse there.
func (b *builder) adaptToManagedInstances(d *draft) {
	definition := d.definition
	if definition.NetworkMode == "" {
		definition.NetworkMode = types.NetworkModeAwsvpc
	}
	if definition.NetworkMode != types.NetworkModeAwsvpc && definition.NetworkMode != types.NetworkModeHost {
		key := "taskDefinition.networkMode"
		if d.shortForm() {
			key = "networkMode"
		}
		b.problems.Add(d.task.Path(key), "must be awsvpc or host on Managed Instances; leave it out for awsvpc")
	}
	if required := definition.RequiresCompatibilities; !slices.Contains(required, types.CompatibilityManagedInstances) {
		definition.RequiresCompatibilities = append(slices.Clone(required), types.CompatibilityManagedInstances)
	}
	if d.task.Inherits("placementStrategy") {
		d.input.PlacementStrategy = nil
	} else if len(d.input.PlacementStrategy) > 0 {
		b.problems.Add(d.task.Path("placementStrategy"), "is not supported on Managed Instances; leave it out")
	}
}
