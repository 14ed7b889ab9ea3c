package dispatch

import (
	"slices"
	"strings"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

// steerTo returns the instances that ECS may choose from for a task, or none to leave it free.
func steerTo(task sched.Task, option *run.Option, cluster *sched.Cluster, miss *sched.Miss) []*sched.Instance {
	const mostOwnConstraints = 8 // a task may have ten, with its definition's
	switch {
	case !task.Steer || len(option.Placement().Constraints) > mostOwnConstraints:
		return nil
	case !leavesChoiceToECS(option, cluster) && !miss.Matters():
		return task.Instances[:1]
	case task.Restricted:
		return task.Instances
	}
	return nil
}

// leavesChoiceToECS reports whether a request has wishes about its instance that only ECS can judge.
func leavesChoiceToECS(option *run.Option, cluster *sched.Cluster) bool {
	own := option.Placement()
	drawsProvider := len(cluster.Providers.Of(option.Need())) > 1
	hasOtherConstraints := len(own.Constraints) > len(option.Constraints) // distinctInstance, or an earlier release's plan
	isHard := func(expression string) bool { return !sched.Understands(expression) }
	return len(own.Strategy) > 0 || drawsProvider || hasOtherConstraints || slices.ContainsFunc(option.Constraints, isHard)
}

// steeringOf returns the constraint to some instances.
func steeringOf(instances []*sched.Instance) run.Steering {
	if len(instances) == 0 {
		return run.Steering{}
	}
	ids := make([]string, len(instances))
	for i, instance := range instances {
		ids[i] = "'" + instance.EC2ID + "'"
	}
	steering := run.Steering{Constraint: "ec2InstanceId in [" + strings.Join(ids, ", ") + "]"}
	if len(instances) == 1 {
		steering.Instance = instances[0].ID
	}
	return steering
}

func idsOf(instances []*sched.Instance) []string {
	var ids []string
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	return ids
}
