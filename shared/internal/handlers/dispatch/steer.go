package dispatch

import (
	"strings"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

// steerTo returns the instances that ECS may choose from, or none to leave it free.
func steerTo(launch sched.Launch, own run.Placement) []sched.Instance {
	// An expression has 2,000 characters, and a task ten constraints with its definition's.
	const (
		mostInstances      = 60
		mostOwnConstraints = 8
	)
	hasOwnPlacement := len(own.Constraints)+len(own.Strategy) > 0
	switch {
	case launch.Queue.Capacity != sched.Fixed, len(launch.Instances) == 0, len(own.Constraints) > mostOwnConstraints:
		return nil
	case !hasOwnPlacement && !launch.Queue.Miss.Matters():
		return launch.Instances[:1]
	case launch.Restricted: // ECS knows which of them suit the task, and we don't
		return launch.Instances[:min(len(launch.Instances), mostInstances)]
	}
	return nil
}

// memberOf returns the expression of a constraint to these instances, or "" for none.
func memberOf(instances []sched.Instance) string {
	if len(instances) == 0 {
		return ""
	}
	ids := make([]string, len(instances))
	for i, instance := range instances {
		ids[i] = "'" + instance.EC2ID + "'"
	}
	return "ec2InstanceId in [" + strings.Join(ids, ", ") + "]"
}

func idsOf(instances []sched.Instance) (ids []string) {
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	return ids
}
