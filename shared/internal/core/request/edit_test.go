package request_test

import (
	"strings"
	"testing"

	"ecsq/shared/internal/core/request"
)

func parsed(t *testing.T, body string) *request.Request {
	t.Helper()
	req, err := request.ParseRequest([]byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func TestWith(t *testing.T) {
	for _, c := range []struct {
		name, base string
		changes    request.Fields
		want       string
	}{
		{"maps merge", `{"id": "a", "image": "i", "env": {"A": "1", "B": "1"}, "tags": {"x": "1"}}`,
			request.Fields{"env": map[string]string{"B": "2"}, "tags": map[string]string{"y": "2"}},
			`{"env":{"A":"1","B":"2"},"id":"a","image":"i","tags":[{"key":"x","value":"1"},{"key":"y","value":"2"}]}`},
		{"nothing given", `{"image": "i", "command": ["c"], "env": {"A": ""}, "taskToken": "t"}`, request.Fields{"command": []string{}, "env": map[string]string{}},
			`{"command":["c"],"env":{"A":""},"image":"i","taskToken":"t"}`},
		{"zero resets", `{"image": "i", "priority": 5}`, request.Fields{"priority": "0"}, `{"image":"i"}`},
		{"count replaces indexes", `{"image": "i", "indexes": [4]}`, request.Fields{"count": "3"}, `{"count":3,"image":"i"}`},
		{"launch type replaces strategy", `{"image": "i", "capacityProviderStrategy": [{"capacityProvider": "p"}]}`, request.Fields{"launchType": "ec2"},
			`{"image":"i","launchType":"EC2"}`},
		{"less CPU keeps the memory", `{"image": "i", "cpu": 2048, "memory": 4096}`, request.Fields{"cpu": "1 vCPU"}, `{"cpu":1024,"image":"i","memory":4096}`},
		{"a role would win", `{"image": "i", "roles": [{"name": "a", "memory": 1024}]}`, request.Fields{"memory": "2 GB"}, `roles[0].memory: would win`},
		{"a fallback would run old code", `{"image": "i", "fallback": [{"after": 5, "taskDefinition": "d"}]}`, request.Fields{"image": "j"},
			`fallback[0].taskDefinition: would win`},
		{"a bad value", `{"image": "i"}`, request.Fields{"memory": "lots"}, `memory: `},
	} {
		t.Run(c.name, func(t *testing.T) {
			base := parsed(t, c.base)
			before := string(base.JSON())
			changed, err := base.With(c.changes)
			if err != nil && !strings.HasPrefix(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			} else if err == nil && string(changed.JSON()) != c.want {
				t.Errorf("got %s, want %s", changed.JSON(), c.want)
			}
			if string(base.JSON()) != before {
				t.Errorf("the original became %s", base.JSON())
			}
		})
	}
}

func TestHideEnvironment(t *testing.T) {
	req := parsed(t, `{"taskToken": "hunter2", "env": {"A": "hunter2", "environment": "hunter2"}, "tags": {"env": "prod"},
		"taskDefinition": {"containerDefinitions": [{"name": "a", "image": "i", "memory": 64, "environment": {"B": "hunter2"}, "dockerLabels": {"env": "prod"}}]},
		"roles": [{"name": "r", "overrides": {"containerOverrides": [{"name": "a", "environment": {"C": "hunter2"}}]}}],
		"fallback": [{"after": 5, "env": {"D": "hunter2"}}]}`)
	body, hidden := req.HideEnvironment()
	if text := string(body); hidden != 5 || strings.Contains(text, "hunter2") || strings.Count(text, "prod") != 2 || !strings.Contains(text, `"name":"C"`) {
		t.Errorf("hid %d: %s", hidden, body)
	}
	if _, err := request.ParseMessage(body); err == nil {
		t.Error("a request without its values can be sent")
	}
	if strings.Count(string(req.JSON()), "hunter2") != 6 {
		t.Errorf("the original became %s", req.JSON())
	}
}
