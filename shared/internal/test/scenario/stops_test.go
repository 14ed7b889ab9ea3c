package scenario

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localecs"
)

func stopsAs(t *testing.T, detail string, started bool) localecs.Behaviour {
	t.Helper()
	stop := &localecs.RawStop{Started: started}
	if err := json.Unmarshal([]byte(detail), stop); err != nil {
		t.Fatal(err)
	}
	return localecs.Behaviour{StartAfter: time.Second, RunFor: time.Second, Stop: stop}
}

func startFailure(reason string) string {
	return `{"stopCode":"TaskFailedToStart","stoppedReason":"` + reason + `","containers":[{"name":"app"}]}`
}

func exited(containers string) string {
	return `{"stopCode":"EssentialContainerExited","containers":[` + containers + `]}`
}

func TestEachWayThatATaskStops(t *testing.T) {
	for name, c := range map[string]struct {
		detail  string
		started bool
		want    string
		tasks   int
	}{
		"no network interface": {startFailure("Timeout waiting for network interface provisioning to complete."), false, "FAILED StartFailed", 4},
		"registry times out":   {startFailure("CannotPullContainerError: failed to resolve ref example/app: dial tcp: i/o timeout"), false, "FAILED StartFailed", 4},
		"no such image": {startFailure("CannotPullContainerError: pull image manifest has been retried 1 time(s): failed to resolve ref example/app:typo: not found"),
			false, "FAILED StartFailed", 1},
		"no such secret": {startFailure("ResourceInitializationError: unable to pull secrets: ResourceNotFoundException"), false, "FAILED StartFailed", 1},
		"may not read a secret": {startFailure("Fetching secret data from SSM Parameter Store in us-east-1: AccessDeniedException: " +
			"User: arn:aws:sts::123456789012:assumed-role/r is not authorized to perform: ssm:GetParameters on resource: arn:aws:ssm:us-east-1:123456789012:parameter/p"),
			false, "FAILED StartFailed", 1},
		"an image named like a cause": {startFailure("CannotPullContainerError: failed to resolve ref example/timeout:typo: not found"), false, "FAILED StartFailed", 1},
		"no such program":             {`{"stopCode":"TaskFailedToStart","containers":[{"name":"app","exitCode":127,"reason":"CannotStartContainerError: exec: executable file not found"}]}`, false, "FAILED StartFailed", 1},
		"sidecar killed":              {exited(`{"name":"metrics","exitCode":137},{"name":"app","exitCode":0}`), true, "SUCCEEDED", 1},
		"exit 3":                      {exited(`{"name":"metrics","exitCode":0},{"name":"app","exitCode":3}`), true, "FAILED ExitCode", 1},
		"no exit code":                {exited(`{"name":"app"}`), true, "FAILED ExitCode", 1},
		"out of memory":               {exited(`{"name":"app","exitCode":137,"reason":"OutOfMemoryError: Container killed due to memory usage"}`), true, "FAILED OutOfMemory", 1},
		"Spot, exiting 0": {`{"stopCode":"SpotInterruption","stoppedReason":"Your Spot Task was interrupted.","containers":[{"name":"app","exitCode":0}]}`,
			true, "FAILED Interrupted", 1},
		"host gone": {`{"stoppedReason":"Host EC2 (instance i-1) terminated.","containers":[{"name":"app"}]}`, true, "FAILED Interrupted", 1},
		"stopped by hand": {`{"stopCode":"UserInitiated","stoppedReason":"Task stopped by user","containers":[{"name":"app","exitCode":143}]}`,
			true, "FAILED Stopped", 1},
	} {
		for _, lost := range []bool{false, true} {
			t.Run(name+map[bool]string{true: " without events"}[lost], func(t *testing.T) {
				s := newStack(t)
				s.AddSlots("batch", 1)
				if lost {
					s.loseEvents()
				}
				s.script(stopsAs(t, c.detail, c.started))
				s.send(job("a"))
				s.reaches("a", c.want, 20*time.Minute)
				s.isClean()
				s.hasTasks("a", c.tasks)
			})
		}
	}
}

func TestALateCapacityMissWaitsAgainUnderANewToken(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.script(stopsAs(t, `{"stopCode":"TaskFailedToStart","stoppedReason":"TaskFailedToStart: RESOURCE:GPU","containers":[]}`, false),
		localecs.Behaviour{StartAfter: time.Second, RunFor: time.Second})
	s.send(job("a", `"startRetries":0`))
	s.reaches("a", "WAITING NoCapacity", 20*time.Second, "RESOURCE:GPU")
	s.reaches("a", "SUCCEEDED", time.Minute)
	if tasks := s.hasTasks("a", 2); tasks[0].ClientToken == tasks[1].ClientToken {
		t.Error("the second task has the first one's token")
	}
}

func TestQuickLateMissesBackOff(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.script(stopsAs(t, `{"stopCode":"TaskFailedToStart","stoppedReason":"TaskFailedToStart: RESOURCE:MEMORY","containers":[]}`, false))
	s.send(job("a"))
	s.Pass(5 * time.Minute)
	s.is("a", "WAITING NoCapacity")
	s.hasTasks("a", 6) // at 0, 5, 15, 35, 75 and 155 s
}

func TestATaskThatWillNotStopIsAFaultInItsRunsHistory(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.ECS.StopDelay = time.Hour
	s.send(job("a", sleeps(9999), `"timeout":5`))
	s.Pass(17 * time.Minute)
	s.is("a", "STOPPING")
	if !slices.ContainsFunc(s.logLines(), func(line string) bool {
		return strings.Contains(line, `"msg":"fault"`) && strings.Contains(line, `"run":"a"`) && strings.Contains(line, s.tasks("a")[0].ARN)
	}) {
		t.Error("no fault names the run and its task")
	}
}

func TestATaskThatAProviderHasNotPlacedIsWaiting(t *testing.T) {
	s := newStack(t)
	s.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true})
	s.send(`{"id":"patient","cluster":"scaling","taskDefinition":"job"}`, `{"id":"hasty","cluster":"scaling","taskDefinition":"job","maxWait":"20m"}`)
	s.Pass(18 * time.Minute) // past launchTimeout
	s.is("hasty", "WAITING NoCapacity", "capacity provider")
	s.reaches("hasty", "FAILED WaitTimeout", 4*time.Minute)
	s.Pass(50 * time.Minute) // through two late misses
	s.is("patient", "WAITING NoCapacity")
	s.AddSlots("scaling", 2)
	s.reaches("patient", "SUCCEEDED", time.Minute)
	s.isClean()
}

func TestRetries(t *testing.T) {
	exits := func(code int) localecs.Behaviour {
		return localecs.Behaviour{StartAfter: time.Second, RunFor: time.Second, ExitCode: code}
	}
	stopped := stopsAs(t, `{"stopCode":"UserInitiated","containers":[{"name":"app","exitCode":143}]}`, true)
	for name, c := range map[string]struct {
		keys     string
		script   []localecs.Behaviour
		want     string
		attempts int
	}{
		"until one succeeds":       {`"retries":5`, []localecs.Behaviour{exits(1), exits(1), exits(0)}, "SUCCEEDED", 3},
		"until they run out":       {`"retries":2`, []localecs.Behaviour{exits(1)}, "FAILED ExitCode", 3},
		"only on the listed codes": {`"retries":5,"retryOn":[75]`, []localecs.Behaviour{exits(75), exits(1)}, "FAILED ExitCode", 2},
		"on a listed reason":       {`"retries":1,"retryOn":["Stopped"]`, []localecs.Behaviour{stopped, exits(0)}, "SUCCEEDED", 2},
		"not after someone's stop": {`"retries":5`, []localecs.Behaviour{stopped}, "FAILED Stopped", 1},
		"after a timeout":          {`"retries":1,"timeout":"30s"`, []localecs.Behaviour{{Forever: true}, exits(0)}, "SUCCEEDED", 2},
		"not if no code ran":       {`"retries":5`, []localecs.Behaviour{{StartError: "CannotPullContainerError: not found"}}, "FAILED StartFailed", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.script(c.script...)
			s.send(job("a", c.keys))
			report := s.reaches("a", c.want, 2*time.Minute)
			last := s.hasTasks("a", c.attempts)[c.attempts-1]
			if want := string(rune('0' + c.attempts)); report.Attempt != c.attempts || last.Env["ECSQ_ATTEMPT"] != want {
				t.Errorf("attempt %d with ECSQ_ATTEMPT=%s, want %s", report.Attempt, last.Env["ECSQ_ATTEMPT"], want)
			}
			s.isClean()
		})
	}
}

func TestDeadlines(t *testing.T) {
	for name, c := range map[string]struct {
		keys   string
		slots  int
		does   localecs.Behaviour
		after  time.Duration
		before string
		want   string
		text   string
	}{
		"maxWait":       {`"maxWait":"2h"`, 0, localecs.Behaviour{}, 2 * time.Hour, "WAITING NoCapacity", "FAILED WaitTimeout", "No Container Instances"},
		"launchTimeout": {`"startRetries":0`, 1, localecs.Behaviour{StuckPending: true}, 15 * time.Minute, "STARTING", "FAILED LaunchTimeout", "PENDING"},
		"timeout":       {`"timeout":"3h"`, 1, localecs.Behaviour{Forever: true}, 3 * time.Hour, "RUNNING", "FAILED Timeout", "3h"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			if c.slots > 0 {
				s.AddSlots("batch", c.slots)
			}
			s.script(c.does)
			s.send(job("a", c.keys))
			s.Pass(c.after - time.Second)
			s.is("a", c.before)
			s.reaches("a", c.want, 70*time.Second, c.text)
			s.isClean()
		})
	}
}

func TestAShortTimeoutDoesNotWaitForTheSweep(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.send(job("a", sleeps(600), `"timeout":5`))
	s.reaches("a", "FAILED Timeout", 12*time.Second)
}
