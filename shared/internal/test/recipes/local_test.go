//go:build external

package recipes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// binaries holds ecsq, smoke and goclient, built from this checkout.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "ecsq-recipes-"); err != nil {
		panic(err)
	}
	code := 1
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binaries, "ecsq/shared/cmd/ecsq", "ecsq/shared/internal/smoke", "ecsq/docs/recipes/goclient")
	if output, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building: %v\n%s", err, output)
	} else {
		code = m.Run()
	}
	os.RemoveAll(binaries)
	os.Exit(code)
}

// tool returns the path of a program in one of CI's environments.
func tool(t *testing.T, environment, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv("ECSQ_CI_TOOLS"), environment, "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; set ECSQ_CI_TOOLS to where .ci/tools installed them", err)
	}
	return path
}

// local is a running "ecsq local --exec", and the only AWS that its env knows.
type local struct {
	t   *testing.T
	pid int
	env []string
	// guard is the part of env that keeps Python on loopback.
	guard map[string]string
}

// newShell returns an environment with the tools, and as yet no AWS.
func newShell(t *testing.T) *local {
	t.Helper()
	home := t.TempDir()
	site, err := filepath.Abs("testdata/loopback")
	must(t, err)
	path := []string{binaries, filepath.Dir(tool(t, "flows", "python")), filepath.Dir(tool(t, "aws", "aws")), os.Getenv("PATH")}
	l := &local{
		t: t, guard: map[string]string{"PYTHONPATH": site, "REFUSED_HOSTS": filepath.Join(home, "refused")},
		env: []string{"PATH=" + strings.Join(path, ":"), "HOME=" + home, "TMPDIR=" + home, "AWS_EC2_METADATA_DISABLED=true", "AWS_PAGER="},
	}
	l.export(l.guard)
	t.Cleanup(func() {
		if refused, err := os.ReadFile(l.guard["REFUSED_HOSTS"]); err == nil {
			t.Errorf("Python tried to leave loopback:\n%s", refused)
		}
	})
	return l
}

func startLocal(t *testing.T, flags ...string) *local {
	t.Helper()
	l := newShell(t)
	server := exec.CommandContext(t.Context(), filepath.Join(binaries, "ecsq"), append([]string{"local", "--exec", "--json", "--listen", "127.0.0.1:0"}, flags...)...)
	server.Env, server.Stderr, server.WaitDelay = l.env, os.Stderr, 15*time.Second
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	stdout, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it reports the signal that ended it
	var announced struct {
		QueueURL string
		Env      map[string]string
	}
	must(t, json.NewDecoder(stdout).Decode(&announced))
	announced.Env["QUEUE_URL"], l.pid = announced.QueueURL, server.Process.Pid
	l.export(announced.Env)
	return l
}

func (l *local) export(variables map[string]string) {
	for name, value := range variables {
		l.env = append(l.env, name+"="+value)
	}
}

// try runs a program as a user's shell would. It returns the standard output,
// that merged with the standard error, and the exit code.
func (l *local) try(limit time.Duration, args ...string) (stdout, merged string, code int) {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), limit)
	defer cancel()
	var out, errs bytes.Buffer
	command := exec.CommandContext(ctx, "env", args...) // env searches the PATH in l.env
	command.Env, command.Stdout, command.Stderr, command.WaitDelay = l.env, &out, &errs, 5*time.Second
	inOwnGroup(command)
	if err := command.Run(); command.ProcessState == nil {
		l.t.Fatal(err)
	}
	return out.String(), out.String() + errs.String(), command.ProcessState.ExitCode()
}

// inOwnGroup has a command's children killed with it when its context ends.
func inOwnGroup(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}

// run returns the standard output of a program that must succeed.
func (l *local) run(args ...string) string {
	l.t.Helper()
	stdout, merged, code := l.try(2*time.Minute, args...)
	if code != 0 {
		l.t.Fatalf("%s exited with %d:\n%s", strings.Join(args, " "), code, merged)
	}
	return stdout
}

func (l *local) prints(want string, args ...string) {
	l.t.Helper()
	if got := l.run(args...); !strings.Contains(got, want) {
		l.t.Fatalf("%s printed %q, which lacks %q", strings.Join(args, " "), got, want)
	}
}

// stoppedTasks asks ECS, not ecsq, how many tasks a cluster has had.
func (l *local) stoppedTasks(cluster string) int {
	l.t.Helper()
	return strings.Count(l.run("aws", "ecs", "list-tasks", "--cluster", cluster, "--desired-status", "STOPPED"), ":task/")
}
