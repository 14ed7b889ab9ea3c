package service_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service"
	"ecsq/shared/internal/service/servicetest"
)

// withService adds the service "web" in the cluster "prod", whose family has a newer revision than it runs.
func withService(t *testing.T) (*servicetest.Rig, *ecs.Client) {
	r := servicetest.New(t, nil)
	r.ECS.AddCluster(localecs.Cluster{Name: "prod"})
	r.AddSubnet("subnet-0web")
	api := ecs.NewFromConfig(r.Config())
	var definition ecs.RegisterTaskDefinitionInput
	r.Must(request.ReadWire([]byte(`{"family": "web", "cpu": "512", "memory": "1024", "networkMode": "awsvpc", "containerDefinitions": [
		{"name": "nginx", "image": "nginx:1"},
		{"name": "app", "image": "example.com:5000/web:1", "environment": [{"name": "DB", "value": "prod"}]},
		{"name": "assets", "image": "example.com:5000/web:1", "essential": false}]}`), &definition))
	for range 2 {
		_, err := api.RegisterTaskDefinition(t.Context(), &definition)
		r.Must(err)
		r.Pass(time.Second)
	}
	var create ecs.CreateServiceInput
	r.Must(request.ReadWire([]byte(`{"cluster": "prod", "serviceName": "web", "taskDefinition": "web:1",
		"capacityProviderStrategy": [{"capacityProvider": "FARGATE_SPOT", "weight": 1}],
		"networkConfiguration": {"awsvpcConfiguration": {"subnets": ["subnet-0web"], "securityGroups": ["sg-0web"]}}}`), &create))
	_, err := api.CreateService(t.Context(), &create)
	r.Must(err)
	return r, api
}

func contains(t *testing.T, text []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%s lacks %s", text, part)
		}
	}
}

func TestAMigrationRunsLikeItsService(t *testing.T) {
	r, _ := withService(t)
	like, err := r.Service.RequestLike(t.Context(), "prod", "web")
	r.Must(err)
	contains(t, like.JSON(), `task-definition/web:1"`)
	req, err := r.Service.WithImage(t.Context(), like, "example.com:5000/web@sha256:abc", request.Fields{"command": []string{"exit", "3"}})
	r.Must(err)

	sent := map[string][]byte{}
	r.Observe = func(call *localaws.Call, _ []byte, _ error) { sent[call.Operation] = call.Body }
	report := r.Wait(r.Submit(string(req.JSON())))[0]
	expect(t, report, run.Failed, run.ExitCode, "3")
	contains(t, sent["RunTask"], `"cluster":"prod"`, "FARGATE_SPOT", "subnet-0web", "sg-0web", `"command":["exit","3"]`)
	contains(t, sent["RegisterTaskDefinition"], `"family":"ecsq-web-`, "nginx:1", `"value":"prod"`)
	if images := strings.Count(string(sent["RegisterTaskDefinition"]), "web@sha256:abc"); images != 2 || r.ECS.Revisions()["web"] != 2 {
		t.Errorf("%d containers have the new image, and the family has %d revisions; want 2 and 2", images, r.ECS.Revisions()["web"])
	}

	if _, err := r.Service.WithImage(t.Context(), like, "other:2", request.Fields{}); err == nil || !strings.Contains(err.Error(), "nginx, app") {
		t.Errorf("with an image that could be either container's: %v", err)
	}
	req, err = r.Service.WithImage(t.Context(), like, "other:2", request.Fields{"mainContainer": "nginx"})
	r.Must(err)
	contains(t, req.JSON(), `"image":"other:2"`, "web:1")
}

func TestAServiceOutlivesItsRevision(t *testing.T) {
	r, api := withService(t)
	_, err := api.DeregisterTaskDefinition(t.Context(), &ecs.DeregisterTaskDefinitionInput{TaskDefinition: new("web:1")})
	r.Must(err)
	like, err := r.Service.RequestLike(t.Context(), "", "arn:aws:ecs:us-east-1:123456789012:service/prod/web")
	r.Must(err)
	like, err = like.With(request.Fields{"mainContainer": "app", "command": []string{"true"}})
	r.Must(err)
	expect(t, r.Wait(r.Submit(string(like.JSON())))[0], run.Succeeded, "", "")

	for _, cluster := range []string{"", "none"} {
		if _, err := r.Service.RequestLike(t.Context(), cluster, "web"); !errors.As(err, new(service.UsageError)) || !strings.Contains(err.Error(), "--cluster") {
			t.Errorf("in cluster %q: %v", cluster, err)
		}
	}
}

func TestWaitUntilRunning(t *testing.T) {
	r := servicetest.New(t, nil)
	receipts := r.Submit(`{"image": "a", "command": ["sleep", "600"]}`, `{"image": "a", "launchType": "EC2", "maxWait": 60}`)
	reports, err := r.Service.WaitUntil(t.Context(), receipts, run.Running, nil)
	r.Must(err)
	expect(t, reports[0], run.Running, "", "")
	expect(t, reports[1], run.Failed, run.WaitTimeout, "")
}
