//go:build external

package recipes

import (
	"strings"
	"testing"
	"time"
)

// failDaskStart returns what wrap and the script printed.
func (l *local) failDaskStart(flags []string, args ...string) string {
	l.t.Helper()
	// The script's parent is wrap's supervisor, so it is told which process wrap is.
	command := []string{"sh", "-c", `WRAP_PID=$$ exec "$@"`, "sh", "ecsq", "--local", "wrap"}
	command = append(command, flags...)
	command = append(command, "--", "python", "testdata/launchers/dask_failed_start.py")
	_, output, code := l.try(2*time.Minute, append(command, args...)...)
	if code == 0 {
		l.t.Fatalf("the start worked:\n%s", output)
	}
	return output
}

func (l *local) hasCluster(name string) bool {
	return strings.Contains(l.run("aws", "ecs", "list-clusters"), "cluster/"+name)
}

func TestAFailedDaskStartLeavesNothingInECS(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	l.run("aws", "ecs", "create-cluster", "--cluster-name", "before")
	for _, name := range []string{"dask-new", "before"} {
		if output := l.failDaskStart([]string{"--clean-up-on-exit"}, name); !strings.Contains(output, "No Fargate configuration exists") {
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

// It takes the two or three minutes of a real lease. The proxy's own tests have the same in virtual time.
func TestAKilledWrapLeavesNoClusterOnceItsLeaseHasLapsed(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	l.run("aws", "ecs", "create-cluster", "--cluster-name", "before")
	for _, name := range []string{"before", "dask-new"} {
		output := l.failDaskStart([]string{"--clean-up-on-exit", "--set", "lease.for=1m"}, name, "kill")
		if !l.hasCluster(name) {
			t.Fatalf("the killed wrap had no cluster to leave:\n%s", output)
		}
	}
	for deadline := time.Now().Add(6 * time.Minute); l.hasCluster("dask-new"); time.Sleep(15 * time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("its cluster is still there")
		}
	}
	if !l.hasCluster("before") {
		t.Error("the cluster that was there before is gone")
	}
}
