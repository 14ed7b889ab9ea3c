//go:build external

package recipes

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startLikeMWAA sources the startup script in a shell that then exits, and returns what it
// exported and printed. Like MWAA, it reads the shell's output to its end.
func startLikeMWAA(l *local, component string) (exported map[string]string, output string) {
	l.t.Helper()
	saved := filepath.Join(l.t.TempDir(), "env")
	_, output, code := l.try(2*time.Minute, "MWAA_AIRFLOW_COMPONENT="+component, "bash", "-c", `source "$0"; env -0 >"$1"`, filepath.Join(recipes, "mwaa-startup.sh"), saved)
	if code != 0 {
		l.t.Fatalf("the script exited with %d:\n%s", code, output)
	}
	text, err := os.ReadFile(saved)
	must(l.t, err)
	exported = map[string]string{}
	for pair := range strings.SplitSeq(strings.TrimSuffix(string(text), "\x00"), "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		exported[name] = value
	}
	if pid, err := strconv.Atoi(exported["ECSQ_PROXY_PID"]); err == nil {
		l.t.Cleanup(func() { must(l.t, syscall.Kill(pid, syscall.SIGKILL)) })
	}
	return exported, output
}

func TestMWAAsStartupScriptQueuesTheOperatorsTasks(t *testing.T) {
	t.Parallel()
	bucket := http.NewServeMux()
	s3 := httptest.NewServer(bucket)
	defer s3.Close()
	l := roomForFour(t)
	l.export(map[string]string{"AWS_ENDPOINT_URL_S3": s3.URL})

	exported, output := startLikeMWAA(l, "worker")
	if exported["AWS_ENDPOINT_URL_ECS"] != "" || !strings.Contains(output, "ecsq did not start") {
		t.Errorf("with an empty bucket, it exported an endpoint or said nothing:\n%s", output)
	}
	bucket.HandleFunc("/my-mwaa-bucket/ecsq", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		http.ServeFile(w, r, filepath.Join(binaries, "ecsq"))
	})
	if exported, _ := startLikeMWAA(l, "webserver"); exported["ECSQ_PROXY_PID"] != "" {
		t.Error("the web server got a proxy")
	}

	exported, output = startLikeMWAA(l, "worker")
	if output != "" {
		t.Errorf("the script, whose output goes to a log, printed:\n%s", output)
	}
	l.export(exported)
	var outcomes []outcome
	stdout, output, code := l.try(6*time.Minute, "python", "testdata/launchers/airflow_operator.py")
	if code != 0 || json.Unmarshal([]byte(stdout), &outcomes) != nil {
		t.Fatalf("the operator exited with %d:\n%s", code, output)
	}
	checkOutcomes(t, outcomes, map[string]int{"good": 20, "fails": 1, "never fits": 1})
}
