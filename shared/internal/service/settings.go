package service

import (
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"ecsq/shared/internal/core/settings"
)

// Settings returns those of the functions' settings that planning reads.
func (stack Stack) Settings() settings.Stack {
	id, _ := arn.Parse(stack.ARN) // CloudFormation made it, so it parses
	list := func(parameter string) []string { return settings.List(stack.Parameters[parameter]) }
	return settings.Stack{
		Name:            stack.Name,
		Account:         id.AccountID,
		Region:          id.Region,
		TaskLogGroup:    stack.Outputs["TaskLogGroupName"],
		ExecutionRole:   stack.Outputs["TaskExecutionRoleArn"],
		DefaultCluster:  stack.Parameters["DefaultCluster"],
		Subnets:         list("Subnets"),
		SecurityGroups:  list("SecurityGroups"),
		AssignPublicIP:  stack.Parameters["AssignPublicIp"] == "ENABLED",
		AllowedClusters: list("AllowedClusters"),
		PassableRoles:   list("PassableRoles"),
		AllowHostAccess: stack.Parameters["AllowHostAccess"] == "true",
	}
}
