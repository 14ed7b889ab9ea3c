package localexec_test

import (
	"testing"

	"ecsq/shared/internal/local/localecs"
)

func TestAProgramIsKilledAboveItsMemory(t *testing.T) {
	// tail holds all 40 MiB, which have no line end, until its input closes.
	const script = `{ head -c 41943040 /dev/zero; sleep $0; } | tail -n 1 >/dev/null`
	for _, c := range []struct {
		mebibytes int
		holdFor   string
		exitCode  int
	}{{20, "60", 137}, {200, "0.3", 0}, {0, "0.3", 0}} {
		r := setup(t)
		_, err := r.Start(localecs.Program{Args: []string{"sh", "-c", script, c.holdFor}, Memory: c.mebibytes}, func(code int, outOfMemory bool) {
			if outOfMemory != (c.exitCode != 0) {
				t.Errorf("with %d MiB, out of memory is %v", c.mebibytes, outOfMemory)
			}
			r.exits <- code
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := receive(t, r.exits); got != c.exitCode {
			t.Errorf("with %d MiB it exited with %d, want %d", c.mebibytes, got, c.exitCode)
		}
	}
}
