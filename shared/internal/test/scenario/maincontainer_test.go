package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
)

// besideWeb are the keys of a task whose main container, "migrate", is not essential.
const besideWeb = `"mainContainer":"migrate","taskDefinition":{"family":"web","containerDefinitions":[
	{"name":"web","image":"example.com/web:3","memory":256},
	{"name":"migrate","image":"example.com/web:3","memory":256,"essential":false}]}`

func migration(keys ...string) string {
	return fmt.Sprintf(`{"id":"a","cluster":"batch",%s}`, strings.Join(append(keys, besideWeb), ","))
}

func exitsAfterAMinute(code int) localecs.Behaviour {
	return localecs.Behaviour{StartAfter: time.Second, RunFor: time.Minute, ExitCode: code}
}

func TestAMainContainerThatIsNotEssentialEndsItsRun(t *testing.T) {
	cases := map[string]struct {
		does          localecs.Behaviour
		keys          []string
		want, message string
		tasks         int
	}{
		"exit 0":        {exitsAfterAMinute(0), nil, "SUCCEEDED", "Exited with code 0.", 1},
		"exit 3":        {exitsAfterAMinute(3), nil, "FAILED ExitCode", `Container "migrate" exited with code 3.`, 1},
		"retried":       {exitsAfterAMinute(3), []string{`"retries":1`}, "FAILED ExitCode", "exited with code 3", 2},
		"in time":       {exitsAfterAMinute(0), []string{`"timeout":65`}, "SUCCEEDED", "", 1},
		"too slow":      {exitsAfterAMinute(0), []string{`"timeout":10`}, "FAILED Timeout", "", 1},
		"out of memory": {localecs.Behaviour{RunFor: time.Minute, OutOfMemory: true}, nil, "FAILED OutOfMemory", `"migrate"`, 1},
		"no such image": {localecs.Behaviour{StartError: "CannotPullContainerError: not found"}, nil, "FAILED StartFailed", "CannotPull", 1},
		"slow registry": {localecs.Behaviour{StartError: "CannotPullContainerError: i/o timeout"}, nil, "FAILED StartFailed", "CannotPull", 4},
	}
	for name, c := range cases {
		for _, lost := range []bool{false, true} {
			if lost && name == "too slow" {
				continue // unseen, it has exited 0 by the time anyone asks
			}
			t.Run(fmt.Sprintf("%s, events lost %t", name, lost), func(t *testing.T) {
				s := newStack(t)
				s.AddSlots("batch", 2)
				if lost {
					s.loseEvents()
				}
				s.script(c.does)
				s.send(migration(c.keys...))
				report := s.reaches("a", c.want, 20*time.Minute, c.message)
				if strings.Contains(report.Message, `"web"`) {
					t.Errorf("it blames the container that ecsq stopped: %s", report.Message)
				}
				s.isClean()
				for _, task := range s.hasTasks("a", c.tasks) {
					if task.StopCode != "UserInitiated" {
						t.Errorf("the task ended by %q, not by StopTask", task.StopCode)
					}
				}
			})
		}
	}
}

func TestAnEventEndsAMainContainersTaskAtOnce(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 2)
	s.ECS.StopDelay = time.Second
	s.script(exitsAfterAMinute(3))
	s.send(migration())
	report := s.reaches("a", "FAILED ExitCode", 70*time.Second)
	if report.ExitCode == nil || *report.ExitCode != 3 {
		t.Errorf("exit code %v, want 3", report.ExitCode)
	}
}

func TestAMainContainersExitSurvivesADeathAroundStopTask(t *testing.T) {
	for name, fault := range map[string]localaws.Fault{"before": {DieBefore: true}, "after": {DieAfter: true}} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 2)
			s.fail("StopTask", 1, fault)
			s.script(exitsAfterAMinute(0))
			s.send(migration())
			s.reaches("a", "SUCCEEDED", 10*time.Minute)
			s.isClean()
			s.hasTasks("a", 1)
		})
	}
}

func TestAWorkerWhoseMainContainerExitsIsStoppedAndNotReplaced(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 4)
	s.send(migration(`"roles":[{"name":"leader",` + sleeps(600) + `},{"name":"worker",` + sleeps(60) + `}]`))
	s.Pass(5 * time.Minute)
	s.is("a", "RUNNING")
	if worker := s.hasTasks("a", 2)[1]; worker.LastStatus != "STOPPED" {
		t.Errorf("the worker's task is %s", worker.LastStatus)
	}
	s.reaches("a", "SUCCEEDED", 10*time.Minute)
	s.isClean()
	s.hasTasks("a", 2)
}

// ECS calls it a failed start when "web" waits for "migrate" to succeed.
func TestAMainContainerThatFailsBeforeItsTaskStartsGivesItsExitCode(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 2)
	s.script(stopsAs(t, `{"stopCode":"TaskFailedToStart","stoppedReason":"Task failed to start",
		"containers":[{"name":"web"},{"name":"migrate","exitCode":3}]}`, false))
	s.send(migration())
	s.reaches("a", "FAILED ExitCode", time.Minute, "exited with code 3")
	s.hasTasks("a", 1)
}
