package doctor

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
)

// instance is what a container instance has in all, and has free.
type instance struct{ size, free run.Size }

func (d *Doctor) checkInstances(ctx context.Context, option *run.Option, hasStrategy bool) []Check {
	var checks []Check
	scales, err := d.ecs.ManagedScaling(ctx, option.Cluster)
	switch {
	case err != nil:
		checks = append(checks, callFailed("scaling", "ecs:DescribeCapacityProviders", err))
	case scales && option.LaunchType != "":
		checks = append(checks, found(Failed, "scaling", "launchType %s bypasses the managed scaling of cluster %s, so waiting runs add no instance", option.LaunchType, option.Cluster).
			fix("leave launchType out, or give a capacityProviderStrategy in its place"))
	case scales && !hasStrategy:
		checks = append(checks, found(Failed, "scaling", "cluster %s has managed scaling but no default strategy, so waiting runs add no instance", option.Cluster).
			fix("give a capacityProviderStrategy"))
	case scales:
		checks = append(checks, found(Passed, "scaling", "cluster %s scales out for waiting tasks", option.Cluster))
	}
	instances, err := d.instancesOf(ctx, option.Cluster)
	if err != nil {
		return append(checks, callFailed("capacity", "ecs:ListContainerInstances and ecs:DescribeContainerInstances", err))
	}
	return append(checks, judgeCapacity(option, instances, scales && hasStrategy))
}

func judgeCapacity(option *run.Option, instances []instance, scales bool) Check {
	const name = "capacity"
	switch {
	case len(instances) == 0 && scales:
		return found(Skipped, name, "cluster %s has scaled to zero, so there is no instance to compare the task with", option.Cluster)
	case len(instances) == 0:
		return found(Failed, name, "cluster %s has no active instance, so the run would wait until one joins", option.Cluster).
			fix("add an instance, scale the cluster on ecsq's waiting runs, or add a Fargate fallback")
	}
	places, free := 0, 0
	for _, host := range instances {
		places, free = places+host.size.Fits(option.Size), free+host.free.Fits(option.Size)
	}
	if places == 0 {
		largest := slices.MaxFunc(instances, func(a, b instance) int {
			return cmp.Or(cmp.Compare(a.size.GPU, b.size.GPU), cmp.Compare(a.size.Memory, b.size.Memory), cmp.Compare(a.size.CPU, b.size.CPU))
		})
		return found(Failed, name, "a task of %s is larger than every instance of cluster %s; the largest has %s", formatSize(option.Size), option.Cluster, formatSize(largest.size)).
			fix("ask for less, or add a larger instance")
	}
	return found(Passed, name, "cluster %s holds %d tasks of %s, and has room for %d now", option.Cluster, places, formatSize(option.Size), free)
}

// instancesOf returns the instances that can take a task.
func (d *Doctor) instancesOf(ctx context.Context, cluster string) ([]instance, error) {
	instances, known := d.instances[cluster]
	if known {
		return instances, nil
	}
	api := ecs.NewFromConfig(d.AWS)
	for pages := ecs.NewListContainerInstancesPaginator(api, &ecs.ListContainerInstancesInput{Cluster: &cluster}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		if len(page.ContainerInstanceArns) == 0 {
			continue
		}
		out, err := api.DescribeContainerInstances(ctx, &ecs.DescribeContainerInstancesInput{Cluster: &cluster, ContainerInstances: page.ContainerInstanceArns})
		if err != nil {
			return nil, err
		}
		for _, host := range out.ContainerInstances {
			if host.AgentConnected && aws.ToString(host.Status) == "ACTIVE" {
				instances = append(instances, instance{size: sizeOf(host.RegisteredResources), free: sizeOf(host.RemainingResources)})
			}
		}
	}
	d.instances[cluster] = instances
	return instances, nil
}

func sizeOf(resources []types.Resource) run.Size {
	amounts := map[string]int{}
	for _, resource := range resources { // GPUs are listed by id, not counted
		amounts[aws.ToString(resource.Name)] = max(int(resource.IntegerValue), len(resource.StringSetValue))
	}
	return run.Size{CPU: amounts["CPU"], Memory: amounts["MEMORY"], GPU: amounts["GPU"]}
}
