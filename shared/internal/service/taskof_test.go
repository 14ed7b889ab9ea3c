package service

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/request"
)

// The embedded ECS has neither task sets nor deployments.
func TestTaskOfAService(t *testing.T) {
	for described, want := range map[string]string{
		`{"taskDefinition": "web:3", "launchType": "EC2", "taskSets": [
			{"status": "PRIMARY", "taskDefinition": "web:2", "launchType": "FARGATE", "platformVersion": "1.4.0"},
			{"status": "ACTIVE", "taskDefinition": "web:3"}]}`: `{"launchType":"FARGATE","platformVersion":"1.4.0","taskDefinition":"web:2"}`,
		`{"placementConstraints": [{"type": "distinctInstance"}, {"type": "memberOf", "expression": "e"}]}`: `{"placementConstraints":[{"expression":"e","type":"memberOf"}]}`,
		`{"deployments": [
			{"status": "PRIMARY", "volumeConfigurations": [{"name": "new", "managedEBSVolume": {"roleArn": "r", "sizeInGiB": 5}}]},
			{"status": "ACTIVE", "volumeConfigurations": [{"name": "old", "managedEBSVolume": {"roleArn": "r"}}]}]}`: `{"volumeConfigurations":[{"managedEBSVolume":{"roleArn":"r","sizeInGiB":5},"name":"new"}]}`,
	} {
		var service types.Service
		if err := request.ReadWire([]byte(described), &service); err != nil {
			t.Fatal(err)
		}
		if got := string(request.Wire(taskOf(&service))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
