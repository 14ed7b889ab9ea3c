//go:build external

package external

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
)

const repository = "../../../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// tool returns the path of something that .ci/tools installs.
func tool(t *testing.T, name string) string {
	t.Helper()
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	path := filepath.Join(cmp.Or(os.Getenv("ECSQ_CI_TOOLS"), filepath.Join(cache, "ecsq-ci")), name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; `bash .ci/tools` installs it", err)
	}
	return path
}

// command gives a program nothing of this process's environment that could
// lead to an AWS account.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_DEFAULT_REGION=us-east-1",
	}
	return cmd
}

// exchange runs a program that reads and writes JSON.
func exchange(t *testing.T, cmd *exec.Cmd, input, output any) {
	t.Helper()
	encoded, err := json.Marshal(input)
	must(t, err)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(encoded), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	must(t, json.Unmarshal(stdout, output))
}

// freeAddresses returns distinct loopback addresses on which nothing listens.
func freeAddresses(t *testing.T, n int) []string {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses
}

// serve starts a server and waits until it listens. It and its children end
// with the test. The result reads what they have printed so far.
func serve(t *testing.T, cmd *exec.Cmd, address string) (output func() string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	output = func() string {
		text, err := os.ReadFile(log.Name())
		must(t, err)
		return string(text)
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait() // it was killed
		log.Close()
		if t.Failed() {
			lines := strings.Split(output(), "\n")
			t.Logf("%s ended with:\n%s", filepath.Base(cmd.Path), strings.Join(lines[max(len(lines)-30, 0):], "\n"))
		}
	})
	eventually(t, cmd.Path+" to listen", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	return output
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
