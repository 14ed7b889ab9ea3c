//go:build unix

package localexec_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/localexec"
	"ecsq/shared/internal/local/vtime"
)

type rig struct {
	*localexec.Runner
	t     *testing.T
	lines chan string
	exits chan int
}

func setup(t *testing.T) *rig {
	ctx, cancel := context.WithCancel(context.Background())
	clock := vtime.New(time.Now())
	go clock.Follow(ctx)
	r := &rig{t: t, lines: make(chan string, 100), exits: make(chan int, 1)}
	r.Runner = localexec.New(ctx, clock, func(group, stream, line string) {
		if group != "group" || stream != "stream" {
			t.Errorf("a line went to %s %s", group, stream)
		}
		r.lines <- line
	})
	t.Cleanup(func() { cancel(); r.Close() })
	return r
}

func (r *rig) shell(script string, env map[string]string) (stop func()) {
	r.t.Helper()
	program := localecs.Program{Args: []string{"sh", "-c", script}, Env: env, LogGroup: "group", LogStream: "stream"}
	stop, err := r.Start(program, func(code int, _ bool) { r.exits <- code })
	if err != nil {
		r.t.Fatal(err)
	}
	return stop
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(20 * time.Second):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func TestOutputComesBeforeTheExit(t *testing.T) {
	t.Setenv("AWS_SECRET_ACCESS_KEY", "dummy")
	t.Setenv("LANG", "C")
	for name, c := range map[string]struct {
		script string
		lines  []string
		code   int
	}{
		"both streams":  {`echo out; echo err >&2; printf last; exit 3`, []string{"out", "err", "last"}, 3},
		"environment":   {`echo "$OWN $HOME $LANG ${AWS_SECRET_ACCESS_KEY-unset}"`, []string{"$(text) /task C unset"}, 0},
		"signal":        {`kill -KILL $$`, nil, 137},
		"invalid UTF-8": {`printf 'a\377\n'`, []string{"a\uFFFD"}, 0},
		"long line":     {`printf '%016390d\n' 0`, []string{strings.Repeat("0", 16384), "000000"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := setup(t)
			r.shell(c.script, map[string]string{"OWN": "$(text)", "HOME": "/task"})
			if code := receive(t, r.exits); code != c.code {
				t.Errorf("exit code %d, want %d", code, c.code)
			}
			var lines []string
			for len(r.lines) > 0 {
				lines = append(lines, <-r.lines)
			}
			if diff := cmp.Diff(c.lines, lines); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestStop(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		grace  time.Duration
		code   int
	}{
		"terminates":             {`echo ready; exec sleep 60`, time.Minute, 143},
		"kills after some grace": {`trap "" TERM; echo ready; sleep 60`, 20 * time.Millisecond, 137},
	} {
		t.Run(name, func(t *testing.T) {
			r := setup(t)
			r.Grace = c.grace
			stop := r.shell(c.script, nil)
			receive(t, r.lines)
			stop()
			if code := receive(t, r.exits); code != c.code {
				t.Errorf("exit code %d, want %d", code, c.code)
			}
		})
	}
}

func TestNoChildIsLeft(t *testing.T) {
	for name, rest := range map[string]string{"when the main process exits": "exit", "on Close": "wait"} {
		t.Run(name, func(t *testing.T) {
			// The FIFO ends when the last process that holds it open is gone.
			fifo := filepath.Join(t.TempDir(), "held")
			if err := syscall.Mkfifo(fifo, 0o600); err != nil {
				t.Fatal(err)
			}
			r := setup(t)
			r.shell(`exec 3>"$FIFO"; trap "" TERM; sleep 60 & trap - TERM; echo ready; `+rest, map[string]string{"FIFO": fifo})
			held, err := os.Open(fifo)
			if err != nil {
				t.Fatal(err)
			}
			defer held.Close()
			receive(t, r.lines)
			if rest == "wait" {
				r.Close()
			}
			ended := make(chan error, 1)
			go func() { _, err := io.ReadAll(held); ended <- err }()
			if err := receive(t, ended); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWhatCannotStart(t *testing.T) {
	r := setup(t)
	refused := func(want string, args ...string) {
		t.Helper()
		if _, err := r.Start(localecs.Program{Args: args}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
	refused("needs a command")
	refused("executable file not found", "echo no shell splits this")
	r.Close()
	refused("shutting down", "true")
}
