//go:build external

package recipes

import (
	"strings"
	"testing"
	"time"
)

// failDaskStart returns what wrap and the script printed.
func (l *local) failDaskStart(cluster string) string {
	l.t.Helper()
	const script = "testdata/launchers/dask_failed_start.py"
	_, output, code := l.try(2*time.Minute, "ecsq", "--local", "wrap", "--clean-up-on-exit", "--", "python", script, cluster)
	if code == 0 {
		l.t.Fatalf("the start worked:\n%s", output)
	}
	return output
}

func (l *local) hasCluster(name string) bool {
	return strings.Contains(l.run("aws", "ecs", "list-clusters"), "cluster/"+name)
}

// A wrap that is killed is left to the proxy's own tests, where its lease lapses in virtual time.
func TestAFailedDaskStartLeavesNothingInECS(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	l.run("aws", "ecs", "create-cluster", "--cluster-name", "before")
	for _, name := range []string{"dask-new", "before"} {
		if output := l.failDaskStart(name); !strings.Contains(output, "No Fargate configuration exists") {
			t.Fatalf("it failed for another reason:\n%s", output)
		}
	}
	if l.hasCluster("dask-new") || !l.hasCluster("before") {
		t.Errorf("the clusters are %s", l.run("aws", "ecs", "list-clusters"))
	}
	if active := l.run("aws", "ecs", "list-task-definitions"); strings.Contains(active, "task-definition/") {
		t.Errorf("still registered: %s", active)
	}
}
