//go:build external && prefect

package recipes

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestPrefectFansOutOverTwentySlots(t *testing.T) {
	tool(t, "flows", "prefect")
	l := startLocal(t, "--cluster", "batch", "--instance-cpu", "20480", "--instance-memory", "40960")
	l.export(quietPrefect)
	l.export(map[string]string{"PREFECT_SERVER_EPHEMERAL_ENABLED": "true", "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180"})
	began := time.Now()
	_, output, code := l.try(8*time.Minute, "python", filepath.Join(recipes, "prefect_flow.py"))
	took := time.Since(began)
	if code != 0 || !strings.Contains(output, "200 of 200 runs succeeded") {
		t.Fatalf("the flow exited with %d:\n%s", code, output[max(len(output)-6000, 0):])
	}
	tasks := l.stoppedTasks("batch")
	if tasks != 200 {
		t.Errorf("200 runs had %d tasks", tasks)
	}
	t.Logf("200 of 200 runs succeeded with %d tasks, in %s with Prefect's start", tasks, took.Round(time.Second))
}
