package plan

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/request"
)

// chooseCapacity settles the launch type, and whether that means Fargate.
func (b *builder) chooseCapacity(ctx context.Context, d *draft) error {
	if d.ownCluster() {
		b.checkOwnCluster(d.task)
	}
	// What can't run on Fargate needs no choice of ours: the rest is for ECS to decide.
	mayUseFargate := !d.named() || d.definition.NetworkMode == types.NetworkModeAwsvpc
	switch {
	case d.task.NamesCapacity():
		d.strategy = d.task.CapacityProviderStrategy
	case d.ownCluster():
		d.input.LaunchType = types.LaunchTypeFargate
	case mayUseFargate:
		cluster, err := b.account.Cluster(ctx, d.cluster)
		if err != nil {
			return fmt.Errorf("describe cluster %s: %w", d.cluster, err)
		}
		if cluster != nil && len(cluster.DefaultCapacityProviderStrategy) > 0 {
			d.strategy = cluster.DefaultCapacityProviderStrategy
		} else {
			d.input.LaunchType = d.impliedLaunchType()
		}
	}
	d.fargate = request.IsFargate(d.input.LaunchType, d.strategy)
	return nil
}

// impliedLaunchType chooses where neither the task nor its cluster does. It
// returns "" to leave the choice to ECS.
func (d *draft) impliedLaunchType() types.LaunchType {
	switch {
	case d.task.NeedsInstance():
		return types.LaunchTypeEc2
	case d.shortForm(), !d.named() && request.FargateOnly(d.definition):
		return types.LaunchTypeFargate
	}
	return ""
}

func (b *builder) checkOwnCluster(task *request.Task) {
	const advice = `a run's own cluster has only FARGATE and FARGATE_SPOT; name a "cluster", or set the stack's DefaultCluster parameter`
	fargate := request.IsFargate(task.LaunchType, task.CapacityProviderStrategy)
	switch {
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
