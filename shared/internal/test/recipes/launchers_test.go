//go:build external

package recipes

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// outcome is what a program in testdata/launchers made of one job.
type outcome struct {
	Kind, ID, Why string
	Succeeded     bool
	Log           []string
}

func roomForFour(t *testing.T) *local {
	t.Helper()
	return startLocal(t, "--instance-cpu", "4096", "--fargate-quota", "4")
}

func TestLaunchersFinishEveryJobOnRoomForFour(t *testing.T) {
	t.Parallel()
	const wrapped = "ecsq --local wrap -- python "
	// A pipe has a wrap on each side, so the second knows only what the table says.
	commands := map[string]string{
		"Prefect's worker":             wrapped + "prefect_worker.py",
		"Airflow's operator":           wrapped + "airflow_operator.py",
		"Airflow's operator, deferred": wrapped + "airflow_operator.py defer | " + wrapped + "airflow_operator.py trigger",
		"Airflow's executor":           wrapped + "airflow_executor.py launch | " + wrapped + "airflow_executor.py adopt",
		"Dagster":                      wrapped + "dagster_launcher.py",
		"Dask":                         wrapped + "dask_cluster.py",
		"ecspresso":                    wrapped + "ecspresso_run.py",
		"the AWS CLI":                  wrapped + "aws_cli.py",
	}
	var all sync.WaitGroup // they mostly wait, so more run at once than t.Parallel allows
	for name, command := range commands {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				l, want := roomForFour(t), map[string]int{"good": 20, "fails": 1, "never fits": 1}
				switch name {
				case "Prefect's worker":
					l.export(map[string]string{"PREFECT_API_URL": startPrefect(t)})
				case "Dask": // it asks only whether a task starts
					delete(want, "fails")
				}
				var outcomes []outcome
				// The limit is generous, since all of them share the processor.
				stdout, output, code := l.try(6*time.Minute, "sh", "-c", "cd testdata/launchers && "+command)
				if code != 0 || json.Unmarshal([]byte(stdout), &outcomes) != nil {
					t.Fatalf("it exited with %d:\n%s", code, output)
				}
				checkOutcomes(t, outcomes, want)
			})
		})
	}
	all.Wait()
}

func checkOutcomes(t *testing.T, outcomes []outcome, want map[string]int) {
	t.Helper()
	kinds := map[string]int{}
	for _, o := range outcomes {
		kinds[o.Kind]++
		log, why := []string{"hello from " + o.ID}, ""
		switch o.Kind {
		case "fails":
			why = "ecsq: FAILED ExitCode"
		case "never fits":
			log, why = nil, "ecsq: FAILED WaitTimeout"
		}
		if o.Succeeded != (why == "") || !strings.HasPrefix(o.Why, why) || !slices.Equal(o.Log, log) {
			t.Errorf("got %+v, want the log %q and the failure %q", o, log, why)
		}
	}
	if !maps.Equal(kinds, want) {
		t.Errorf("the jobs are %v, want %v", kinds, want)
	}
}

func TestALauncherThatIsNotWrappedLosesJobs(t *testing.T) {
	t.Parallel()
	_, output, code := roomForFour(t).try(time.Minute, "python", "testdata/launchers/dagster_launcher.py")
	if code == 0 || !strings.Contains(output, "RESOURCE:CPU") {
		t.Errorf("it exited with %d:\n%s", code, output)
	}
}

func TestALaunchersRunsEndWhenItIsKilled(t *testing.T) {
	t.Parallel()
	l := roomForFour(t)
	l.run("aws", "ecs", "register-task-definition", "--family", "worker", "--container-definitions",
		`[{"name": "app", "image": "dask", "cpu": 1024, "memory": 512, "command": ["sleep", "600"]}]`)
	script := `aws ecs run-task --task-definition worker --count 5 --query 'tasks[].taskArn' --output text; kill -KILL $$`
	arns, output, code := l.try(time.Minute, "ecsq", "--local", "wrap", "--cancel-on-exit", "--", "sh", "-c", script)
	if code != 137 {
		t.Fatalf("wrap exited with %d:\n%s", code, output)
	}
	wait := []string{"ecsq", "wait", "--json"}
	for arn := range strings.FieldsSeq(arns) {
		wait = append(wait, filepath.Base(arn))
	}
	if statuses, output, _ := l.try(time.Minute, wait...); strings.Count(statuses, "Cancelled on request") != 5 {
		t.Errorf("of 5 runs:\n%s", output)
	}
}

// startPrefect returns the API of a new Prefect server, once that answers.
func startPrefect(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	must(t, listener.Close())

	l := newShell(t)
	l.export(quietPrefect)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	server := exec.CommandContext(t.Context(), tool(t, "flows", "prefect"), "server", "start", "--no-services", "--host", "127.0.0.1", "--port", port)
	server.Env, server.Stdout, server.Stderr = l.env, log, log
	inOwnGroup(server)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it reports the signal that ended it

	api := "http://127.0.0.1:" + port + "/api"
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if response, err := http.Get(api + "/health"); err == nil && response.Body.Close() == nil {
			return api
		}
	}
	output, _ := os.ReadFile(log.Name())
	t.Fatalf("Prefect did not start:\n%s", output)
	return ""
}

// quietPrefect keeps Prefect from calling home.
var quietPrefect = map[string]string{
	"PREFECT_SERVER_UI_ENABLED": "false", "PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1",
	"PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false", "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
