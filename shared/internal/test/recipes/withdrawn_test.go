//go:build external

package recipes

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"
)

func TestALaunchersWaitingRunsEndWithTheirFlowRuns(t *testing.T) {
	t.Parallel()
	l := roomForFour(t)
	l.export(map[string]string{"PREFECT_API_URL": startPrefect(t)})
	stdout, output, code := l.try(3*time.Minute, "ecsq", "--local", "wrap", "--cancel-on-exit", "--", "python", "testdata/launchers/prefect_withdraws.py")
	var seen map[string]string
	if code != 0 || json.Unmarshal([]byte(stdout), &seen) != nil {
		t.Fatalf("it exited with %d:\n%s", code, output)
	}
	want := map[string]string{
		"kept": "PROVISIONING", "cancelled": "Its Prefect flow run was cancelled.", "its state": "Cancelled", "deleted": "Its Prefect flow run was deleted.",
	}
	if !maps.Equal(seen, want) {
		t.Errorf("got %q, want %q", seen, want)
	}
	if !strings.HasSuffix(output, "ecsq: cancelled 1 unfinished run at exit\n") {
		t.Errorf("wrap did not count the run that was kept:\n%s", output)
	}
}
