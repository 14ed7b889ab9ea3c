//go:build unix

package localexec_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"ecsq/shared/internal/local/localecs"
)

func TestACommandIsFoundOnTheTasksPath(t *testing.T) {
	r, dir := setup(t), t.TempDir()
	// This process's PATH has an "env" too.
	for _, name := range []string{"only-here", "env"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nexit 7\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	start := func(name string) error {
		program := localecs.Program{Args: []string{name}, Env: map[string]string{"PATH": "/nowhere:" + dir}}
		_, err := r.Start(program, func(code int, _ bool) { r.exits <- code })
		return err
	}
	for _, name := range []string{"only-here", "env", filepath.Join(dir, "only-here")} {
		if err := start(name); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if code := receive(t, r.exits); code != 7 {
			t.Errorf("%s exited with %d, so it was another program", name, code)
		}
	}
	if err := start("true"); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a command that is not on the task's PATH: got %v", err)
	}
}
