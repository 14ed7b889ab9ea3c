package doctor

import (
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service/servicetest"
)

func TestWhatKeepsARunFromEverFitting(t *testing.T) {
	r := servicetest.New(t, nil)
	r.AddSlots("plain", 4)
	r.AddSlots("watched", 4)
	r.ECS.AddDaemon("watched", "log-agent", localecs.Resources{CPU: 128, Memory: 256})
	const whole = `"taskDefinition": "job", "cpu": 4096, "memory": 8192`
	r.Submit(`{"id": "busy", "cluster": "plain", "taskDefinition": "job", "command": ["sleep", "600"]}`)
	r.Pass(10 * time.Second)
	r.Submit(
		`{"id": "waits", "cluster": "plain", `+whole+`}`,
		`{"id": "daemon", "cluster": "watched", `+whole+`}`,
		`{"id": "many", "cluster": "plain", "taskDefinition": "job", "roles": [{"name": "leader"}, {"name": "worker", "count": 4}]}`,
		`{"id": "choosy", "cluster": "plain", "taskDefinition": "job", "placementConstraints": [{"type": "memberOf", "expression": "attribute:rack == b"}]}`,
	)
	r.Pass(time.Minute)

	for id, want := range map[string]string{
		"waits":  "",
		"daemon": "log-agent",
		"many":   "its 5 tasks at once",
		"choosy": "placement constraints",
	} {
		checks, err := New(r.Service).CheckRun(t.Context(), id)
		r.Must(err)
		got := ""
		for _, check := range checks {
			if check.Name == "fit" && check.Result == Failed {
				got = check.Detail
			}
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("for %s it finds %q, want %q", id, got, want)
		}
	}
}
