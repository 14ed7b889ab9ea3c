//go:build external

package recipes

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestBoto3(t *testing.T) {
	t.Parallel()
	l := startLocal(t, "--cluster", "batch")
	l.run("aws", "ecs", "register-task-definition", "--family", "etl", "--container-definitions",
		`[{"name": "app", "image": "etl", "memory": 512, "command": ["sh", "-c", "test $DAY = 2026-03-14 || exit 3"]}]`)
	script := filepath.Join(recipes, "enqueue.py")
	for range 2 {
		l.prints("SUCCEEDED 0", "python", script, "2026-03-14")
	}
	if stdout, merged, code := l.try(time.Minute, "python", script, "2026-03-15"); code != 1 || !strings.HasPrefix(stdout, "FAILED 3") {
		t.Errorf("for a run that fails it exited with %d:\n%s", code, merged)
	}
	changed := filepath.Join(t.TempDir(), "changed.py")
	must(t, os.WriteFile(changed, []byte(strings.Replace(read(t, "enqueue.py"), `"name": "DAY"`, `"name": "DATE"`, 1)), 0o600))
	if stdout, merged, code := l.try(time.Minute, "python", changed, "2026-03-14"); code != 2 || !strings.Contains(stdout, "belongs to a different request") {
		t.Errorf("for a changed request under a used id it exited with %d:\n%s", code, merged)
	}
	if tasks := l.stoppedTasks("batch"); tasks != 2 {
		t.Errorf("two days, one of them sent twice, had %d tasks", tasks)
	}
}

func TestAWSCLI(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	l.prints("MessageId", "sh", filepath.Join(recipes, "enqueue.sh"))
	l.prints("SUCCEEDED", "ecsq", "wait", "hello-1")
	l.prints("hello\n", "ecsq", "logs", "hello-1")
}

func TestGoClient(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	l.prints("hello-go SUCCEEDED", "goclient")
	l.prints("hello\n", "ecsq", "logs", "hello-go")
}

func TestSmoke(t *testing.T) {
	t.Parallel()
	l := startLocal(t)
	// The embedded AWS has neither CreateQueue nor Lambda's loop detection.
	l.prints("19 held, 0 did not, 3 not tested.\nNo task, cluster or queue is left.", "smoke", "--local", "--ec2-cluster", "default")
	if clusters := l.run("aws", "ecs", "list-clusters"); strings.Count(clusters, ":cluster/") != 1 {
		t.Errorf("clusters besides the default are left: %s", clusters)
	}
	if left := descendants(t, l.pid); len(left) > 0 {
		t.Errorf("processes are left: %v", left)
	}
}

func TestTemplatesPassCfnLint(t *testing.T) {
	t.Parallel()
	templates, err := filepath.Glob(filepath.Join(recipes, "*.yaml"))
	templates = slices.DeleteFunc(templates, func(name string) bool { // the rest are requests
		content, err := os.ReadFile(name)
		must(t, err)
		return !strings.Contains(string(content), "\nResources:")
	})
	if err != nil || len(templates) == 0 {
		t.Fatalf("no templates: %v", err)
	}
	// Some builds of cfn-lint have a broken launcher.
	lint := exec.CommandContext(t.Context(), tool(t, "aws", "python"), append([]string{"-c", "from cfnlint.runner import main; main()"}, templates...)...)
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestMigration(t *testing.T) {
	t.Parallel()
	l := startLocal(t, "--cluster", "prod")
	// The entry point stands in for the image, and gets the command as $0 and $1.
	l.run("aws", "ecs", "register-task-definition", "--family", "web", "--container-definitions", `[
		{"name": "nginx", "image": "nginx", "memory": 128},
		{"name": "app", "image": "example.com/web:1", "memory": 512, "environment": [{"name": "DB", "value": "prod-db"}],
		 "entryPoint": ["sh", "-c", "echo $0 $1 $DB; test -e $HOME/slow && exec sleep 600; exit 3"]}]`)
	l.run("aws", "ecs", "create-service", "--cluster", "prod", "--service-name", "web", "--task-definition", "web", "--desired-count", "2")
	script := filepath.Join(recipes, "migrate.sh")
	if stdout, merged, code := l.try(time.Minute, "sh", script, "example.com/web:2"); code != 3 || stdout != "./manage.py migrate prod-db\n" {
		t.Errorf("it exited with %d:\n%s", code, merged)
	}
	l.prints("example.com/web:2", "ecsq", "status", "--request", "--status", "FAILED")
	l.prints("example.com/web:1", "aws", "ecs", "describe-task-definition", "--task-definition", "web")

	// A CI system ends a cancelled job with SIGTERM.
	l.prints("exit 1", "sh", "-c", `touch ~/slow; sh "$0" example.com/web:3 >~/out & until test -s ~/out; do sleep 0.1; done; kill $!; wait $!; echo exit $?`, script)
	l.prints("CANCELLED", "ecsq", "list")
	if tasks := l.stoppedTasks("prod"); tasks != 2 {
		t.Errorf("%d tasks have stopped, want 2", tasks)
	}
}
