package localexec

import (
	"os/exec"
	"path/filepath"
)

// findCommand looks a command up on the task's PATH, as a container runtime
// does. A task that sets none has this process's.
func findCommand(name string, env map[string]string) (string, error) {
	path, isSet := env["PATH"]
	if !isSet || filepath.Base(name) != name {
		return exec.LookPath(name)
	}
	for _, dir := range filepath.SplitList(path) {
		// Like exec.LookPath, it runs nothing that it finds through a relative directory.
		if !filepath.IsAbs(dir) {
			continue
		}
		if file, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return file, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}
