package plan

import (
	"errors"
	"strings"
	"testing"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/settings"
)

func wantRefusal(t *testing.T, stack settings.Stack, fields, path, text string) {
	t.Helper()
	_, err := Build(t.Context(), parse(t, `"id": "i", "taskToken": "t", `+fields), stack, &account{})
	refusal, refused := errors.AsType[*request.Refusal](err)
	if !refused || refusal.ID != "i" || refusal.TaskToken != "t" || refusal.Problems[0].Path != path || !strings.Contains(refusal.Problems[0].Text, text) {
		t.Errorf("%.200s\ngot  %v\nwant %s: ...%s...", fields, err, path, text)
	}
}

func TestRefusals(t *testing.T) {
	stack := testStack()
	stack.Subnets, stack.AllowedClusters = nil, []string{"default", "ecs*", "FARGATE_SPOT"}
	const etl = `"taskDefinition": "etl", `
	for _, c := range [][3]string{
		{etl + `"cluster": "prod"`, "cluster", "AllowedClusters"},
		{etl + `"fallback": [{"after": 5, "cluster": "prod"}]`, "fallback[0].cluster", "AllowedClusters"},
		{etl + `"cluster": "ecsq_abc"`, "cluster", "runs' own clusters"},
		{etl + `"cluster": "arn:aws:ecs:eu-west-1:111122223333:cluster/default"`, "cluster", "another account or Region"},
		{`"taskDefinition": "arn:aws:ecs:us-east-1:444455556666:task-definition/etl:1"`, "taskDefinition", "another account or Region"},
		{`"taskDefinition": "admin"`, "taskDefinition.taskRoleArn", "PassableRoles"},
		{`"image": "a", "executionRoleArn": "etl-12"`, "executionRoleArn", "PassableRoles"},
		{etl + `"overrides": {"taskRoleArn": "arn:aws:iam::444455556666:role/etl-1"}`, "overrides.taskRoleArn", "PassableRoles"},
		{etl + `"volumeConfigurations": [{"name": "v", "managedEBSVolume": {"roleArn": "ebs"}}]`, "volumeConfigurations[0].managedEBSVolume.roleArn", "PassableRoles"},
		{`"taskDefinition": {"executionRoleArn": "x", "containerDefinitions": [{"name": "c", "image": "i"}]}`, "taskDefinition.executionRoleArn", "PassableRoles"},
		{`"image": "a"`, "networkConfiguration", "Subnets"},
		{`"image": "a", "cpu": 8192, "memory": 8192`, "memory", "the nearest are"},
		{`"image": "a", "cluster": "FARGATE_SPOT", "gpu": 1`, "gpu", "Fargate has no GPUs"},
		{`"taskDefinition": "web", "launchType": "FARGATE", "memory": 4096`, "memory", "cpu 256 with memory 4096"},
		{etl + `"fallback": [{"after": 5, "launchType": "FARGATE"}]`, "taskDefinition", "Fargate needs awsvpc"},
		{etl + `"mainContainer": "x"`, "mainContainer", "it has app"},
		{etl + `"overrides": {"containerOverrides": [{"name": "x"}]}`, "overrides.containerOverrides[0].name", "it has app"},
		{`"taskDefinition": "pair", "command": ["x"]`, "mainContainer", "which of a, b"},
		{`"taskDefinition": "pair", "env": {"A": "` + strings.Repeat("x", 4000) + `"}`, "env", `ECS's limit is 8192, so pass large inputs by reference (the largest: the variable "A" with 8046)`},
		{`"image": "a", "launchType": "EC2", "roles": [{"name": "l"}]`, "launchType", "DefaultCluster"},
		{`"image": "a", "roles": [{"name": "l", "gpu": 1}]`, "roles[0].gpu", "DefaultCluster"},
		{`"image": "a", "capacityProviderStrategy": [{"capacityProvider": "p"}], "roles": [{"name": "l"}]`, "capacityProviderStrategy", "DefaultCluster"},
		{etl + `"cluster": "default", "roles": [{"name": "l"}, {"name": "w", "command": ["${ECSQ_LEADER_ADDRESS}"]}]`, "roles[0]", "awsvpc"},
	} {
		wantRefusal(t, stack, c[0], c[1], c[2])
	}
}

func TestHostAccess(t *testing.T) {
	allowing := testStack()
	allowing.AllowHostAccess = true
	for path, c := range map[string]struct{ container, rest string }{
		"networkMode":                {"", `, "networkMode": "host"`},
		"pidMode":                    {"", `, "pidMode": "host"`},
		"ipcMode":                    {"", `, "ipcMode": "host"`},
		"volumes[0].host.sourcePath": {"", `, "volumes": [{"name": "v", "host": {"sourcePath": "/"}}]`},
		"volumes[0].dockerVolumeConfiguration.driverOpts":          {"", `, "volumes": [{"name": "v", "dockerVolumeConfiguration": {"driverOpts": {"o": "bind"}}}]`},
		"containerDefinitions[0].privileged":                       {`, "privileged": "TRUE"`, ""},
		"containerDefinitions[0].dockerSecurityOptions":            {`, "dockerSecurityOptions": ["apparmor:unconfined"]`, ""},
		"containerDefinitions[0].linuxParameters.capabilities.add": {`, "linuxParameters": {"capabilities": {"add": ["SYS_ADMIN"]}}`, ""},
		"containerDefinitions[0].linuxParameters.devices":          {`, "linuxParameters": {"devices": [{"hostPath": "/dev/sda"}]}`, ""},
	} {
		fields := `"taskDefinition": {"containerDefinitions": [{"name": "c", "image": "i", "memory": 64` + c.container + `}]` + c.rest + `}`
		wantRefusal(t, testStack(), fields, "taskDefinition."+path, "AllowHostAccess")
		build(t, allowing, fields)
	}
	build(t, testStack(), `"taskDefinition": "trusted"`)
}

func TestOnlyStarAndQuestionMarkAreWildcards(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"*", "", true},
		{"role/*", "role/team/job", true},
		{"*-gpu-*", "a-gpu-b", true},
		{"job-?", "job-1", true},
		{"job-?", "job-", false},
		{"job", "job-1", false},
		{"job", "my-job", false},
		{"job", "job\n", false},
		{"a.c", "abc", false},
		{"a+b|c", "c", false},
		{"a+[b", "a+[b", true},
		{`a\*`, `a\b`, true},
		{"\xff", "a", false},
	} {
		if got := matches(c.pattern, c.text); got != c.want {
			t.Errorf("matches(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}
