//go:build external

package recipes

import (
	"encoding/json"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestDaskComputesAndACancelLeavesNoProcess(t *testing.T) {
	t.Parallel()
	tool(t, "flows", "dask")
	l := startLocal(t)
	script := onLoopback(t, l)

	seen, done := map[int]string{}, make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
				maps.Copy(seen, descendants(t, l.pid))
			}
		}
	})
	stdout, merged, code := l.try(2*time.Minute, "python", script)
	close(done)
	watcher.Wait()

	id, sum, _ := strings.Cut(strings.TrimSpace(stdout), " ")
	if code != 0 || sum != strconv.Itoa(99*100*199/6) {
		t.Fatalf("the client exited with %d:\n%s", code, merged)
	}
	commands := strings.Join(slices.Collect(maps.Values(seen)), "\n")
	if strings.Count(commands, "dask scheduler") < 1 || strings.Count(commands, "dask worker") < 2 {
		t.Errorf("want a scheduler and two workers among:\n%s", commands)
	}
	if _, status, _ := l.try(time.Minute, "ecsq", "wait", "--json", id); !strings.Contains(status, `"status":"CANCELLED"`) {
		t.Fatalf("after the cancel: %s", status)
	}
	// An orphan is nobody's descendant, so this goes by the ids seen earlier.
	for pid, p := range processes(t) {
		if seen[pid] != "" {
			t.Errorf("process %d is left: %s", pid, p.command)
		}
	}
}

// onLoopback copies the recipe and returns its script. On Fargate each task has
// a network of its own; here they need a free port and must not listen widely.
func onLoopback(t *testing.T, l *local) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	must(t, listener.Close())

	var request map[string]any
	must(t, json.Unmarshal([]byte(read(t, "dask.json")), &request))
	request["env"] = l.guard
	for _, role := range request["roles"].([]any) {
		fields := role.(map[string]any)
		fields["command"] = append(fields["command"].([]any), "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
	}
	dir := t.TempDir()
	for name, content := range map[string]string{"dask.json": encode(t, request), "dask_sum.py": read(t, "dask_sum.py")} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(content, `8786"`, port+`"`)), 0o600))
	}
	return filepath.Join(dir, "dask_sum.py")
}

type process struct {
	parent  int
	command string
}

// processes lists those that are alive. It leaves out zombies, and those so far
// into their exit that ps has only a name in brackets.
func processes(t *testing.T) map[int]process {
	table, err := exec.Command("ps", "-A", "-ww", "-o", "pid=,ppid=,stat=,args=").Output()
	if err != nil {
		t.Errorf("ps: %v", err)
	}
	alive := map[int]process{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[2][0] != 'Z' && fields[3][0] != '[' {
			pid, _ := strconv.Atoi(fields[0])
			parent, _ := strconv.Atoi(fields[1])
			alive[pid] = process{parent, strings.Join(fields[3:], " ")}
		}
	}
	return alive
}

// descendants returns the command lines of the processes below one.
func descendants(t *testing.T, root int) map[int]string {
	alive, below := processes(t), map[int]string{}
	for pid, p := range alive {
		ancestor := p.parent
		for ancestor != root && ancestor > 1 {
			ancestor = alive[ancestor].parent
		}
		if ancestor == root {
			below[pid] = p.command
		}
	}
	return below
}
