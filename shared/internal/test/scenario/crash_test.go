package scenario

import (
	"fmt"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
)

var crashes = map[string]localaws.Fault{
	"dying before": {DieBefore: true},
	"dying after":  {DieAfter: true},
}

// atEachCall runs a scenario once to count the functions' AWS calls, then once
// more for each of those calls and each fault.
func atEachCall(t *testing.T, faults map[string]localaws.Fault, scenario func(*stack)) {
	t.Helper()
	play := func(t *testing.T, at int, fault localaws.Fault) (calls []string) {
		s := newStack(t)
		s.Intercept = func(call *localaws.Call) localaws.Fault {
			if call.Function == "" {
				return localaws.Fault{}
			}
			// An error lasts through the SDK's retries, so that the handler sees it.
			calls = append(calls, call.Function+" "+call.Operation)
			if n := len(calls) - 1; n == at || fault.Error != nil && at >= 0 && n > at && n <= at+2 && calls[n] == calls[at] {
				return fault
			}
			return localaws.Fault{}
		}
		scenario(s)
		s.isClean()
		if len(calls) <= at {
			t.Fatalf("call %d was never made", at)
		}
		return calls
	}
	calls := play(t, -1, localaws.Fault{})
	t.Logf("%d calls", len(calls))
	for at, call := range calls {
		for name, fault := range faults {
			t.Run(fmt.Sprintf("%s %d %s", name, at, call), func(t *testing.T) {
				t.Parallel()
				play(t, at, fault)
			})
		}
	}
}

func (s *stack) heardOfTheEnd(id string) {
	s.t.Helper()
	s.isClean()
	if events := s.published(id); len(events) == 0 || !events[len(events)-1].Status.Final() {
		s.t.Fatalf("no final status was published: %+v", events)
	}
}

func TestARunSurvivesACrashAtEachCall(t *testing.T) {
	atEachCall(t, crashes, func(s *stack) {
		s.send(job("a", `"command":["exit","3"]`, `"name":"nightly"`))
		s.Pass(8 * time.Second) // two misses
		s.AddSlots("batch", 2)
		s.reaches("a", "FAILED ExitCode", 15*time.Minute)
		s.heardOfTheEnd("a")
		s.hasTasks("a", 1)
	})
}

func TestARefusalSurvivesACrashAtEachCall(t *testing.T) {
	atEachCall(t, crashes, func(s *stack) {
		s.send(job("a", `"nope":1`))
		s.Pass(4 * time.Minute)
		s.is("a", "FAILED InvalidRequest")
		s.heardOfTheEnd("a")
		if s.deadLetters() == 0 {
			s.t.Fatal("the body is lost")
		}
	})
}

func TestAMultiRoleRunLeavesNothingAfterAFaultAtEachCall(t *testing.T) {
	faults := map[string]localaws.Fault{"failing": {Error: serverError}}
	for name, fault := range crashes {
		faults[name] = fault
	}
	atEachCall(t, faults, func(s *stack) {
		s.ECS.Script = func(*localecs.Task) localecs.Behaviour {
			return localecs.Behaviour{StartAfter: time.Second, Forever: true}
		}
		s.send(dask("a", 2, `"name":"analysis"`))
		s.reaches("a", "RUNNING", 10*time.Minute)
		s.send(cancel("a"))
		s.reaches("a", "CANCELLED", 10*time.Minute)
		s.heardOfTheEnd("a")
		s.hasTasks("a", 3)
	})
}
