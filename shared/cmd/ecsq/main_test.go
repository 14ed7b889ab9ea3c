package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"ecsq/shared/internal/cli/connect"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ecsq": main}) }

func TestScripts(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the scripts need sh and signals")
	}
	// Until a script starts a server, any call ends up here.
	trap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a command made a call that it should not have: %s", r.Header.Get("X-Amz-Target"))
		w.WriteHeader(http.StatusBadRequest)
	}))
	t.Cleanup(trap.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "AWS_ENDPOINT_URL="+trap.URL, connect.EndpointVariable+"="+trap.URL, "AWS_EC2_METADATA_DISABLED=true",
				"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_REGION=us-east-1", "TZ=UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"serve": serveCommand, "exits": exits, "until": until},
	})
}

// serveCommand is "serve FLAGS...". It starts "ecsq local" on a free port, for
// --local only, and sets $SERVER to its process id.
func serveCommand(ts *testscript.TestScript, _ bool, flags []string) {
	server := exec.Command("ecsq", append([]string{"local", "--json", "--listen", "127.0.0.1:0"}, flags...)...)
	log, err := os.Create(ts.MkAbs("server.log"))
	ts.Check(err)
	defer log.Close()
	server.Dir, server.Stderr = ts.MkAbs("."), log
	out, err := server.StdoutPipe()
	ts.Check(err)
	ts.Check(server.Start())
	ts.Defer(func() {
		_ = server.Process.Signal(syscall.SIGTERM) // the script may have ended it
		ts.Check(server.Wait())
	})
	var ready struct{ Endpoint string }
	if err := json.NewDecoder(out).Decode(&ready); err != nil {
		ts.Fatalf("ecsq local did not start: %s", ts.ReadFile("server.log"))
	}
	ts.Setenv(connect.EndpointVariable, ready.Endpoint)
	ts.Setenv("SERVER", strconv.Itoa(server.Process.Pid))
}

// exits is "exits CODE COMMAND...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit code %s, got %v", args[0], err)
	}
}

// until is "until PATTERN COMMAND...". It repeats the command until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for began := time.Now(); time.Since(began) < patience; time.Sleep(30 * time.Millisecond) {
		_ = ts.Exec(args[1], args[2:]...) // it may well fail until then
		if pattern.MatchString(ts.ReadFile("stdout") + ts.ReadFile("stderr")) {
			return
		}
	}
	ts.Fatalf("no output matched %s within %s", args[0], patience)
}

func TestParseSince(t *testing.T) {
	now := time.Date(2027, time.January, 4, 9, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "01-04 06:30", "2d": "01-02 08:00", "1d12h": "01-02 20:00", "2027-01-03": "01-02 23:00", "2027-01-03T10:00:00Z": "01-03 10:00",
		"5": "", "999999d": "", "-1h": "", "d": "", "yesterday": "",
	} {
		at, err := parseSince(text, now)
		if got := at.UTC().Format("01-02 15:04"); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("--since %s is %s, %v; want %q", text, got, err, want)
		}
	}
}

func TestFormatSpan(t *testing.T) {
	got := fmt.Sprintln(formatSpan(-time.Second), formatSpan(59600*time.Millisecond), formatSpan(61*time.Minute), formatSpan(50*time.Hour))
	if want := "0s 1m00s 1h01m 2d02h\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
