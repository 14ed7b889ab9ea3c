package scenario

import (
	"bytes"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
)

// withOneWaiting gives the cluster a slot, and a run that is too large for it.
func (s *stack) withOneWaiting() {
	s.t.Helper()
	s.AddSlots("batch", 1)
	s.send(job("large", `"cpu":4096`))
	s.Pass(10 * time.Second)
	s.is("large", "WAITING NoCapacity")
}

func TestALoneRunThatFitsBesideWaitingRunsEntersNoQueue(t *testing.T) {
	s := newStack(t)
	s.withOneWaiting()
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation == "PutItem" && bytes.Contains(call.Body, []byte(`"place":`)) {
			t.Errorf("a run was stored in a queue: %s", call.Body)
		}
		return localaws.Fault{}
	}
	s.send(job("small", sleeps(5)))
	s.allSucceedOnce([]string{"small"}, 30*time.Second)
}

func TestALoneRunThatMustWaitIsToldWhyAndWokenByRoom(t *testing.T) {
	s := newStack(t)
	s.withOneWaiting()
	s.send(job("first", sleeps(10)))
	s.Pass(2 * time.Second)
	s.send(job("second", sleeps(1)))
	s.Pass(2 * time.Second)
	s.is("second", "WAITING NoCapacity")
	s.allSucceedOnce([]string{"first", "second"}, 40*time.Second)
}

func TestALoneRunWhoseNameIsInUseLeavesThePoolUnlocked(t *testing.T) {
	s := newStack(t)
	s.withOneWaiting()
	s.send(job("holder", `"cpu":4096`, `"name":"nightly"`))
	s.Pass(2 * time.Second)
	s.send(job("refused", `"name":"nightly"`))
	s.Pass(2 * time.Second)
	s.is("refused", "FAILED NameInUse")
	s.send(job("next"))
	s.Pass(2 * time.Second)
	s.hasTasks("next", 1)
	s.hasTasks("refused", 0)
}

func TestARunRefusedForItsNameDelaysTheNextOfItsSizeOnlyBySeconds(t *testing.T) {
	s := newStack(t)
	s.withOneWaiting()
	s.send(job("holder", `"cpu":4096`, `"name":"nightly"`))
	s.Pass(2 * time.Second)
	s.send(job("refused", `"name":"nightly"`), job("refused-too", `"name":"nightly"`))
	s.Pass(2 * time.Second)
	s.is("refused", "FAILED NameInUse")
	s.send(job("next"))
	s.Pass(5 * time.Second)
	s.hasTasks("next", 1)
}

func TestLoneRunsSurviveAFaultAtEachCall(t *testing.T) {
	faults := map[string]localaws.Fault{"failing": {Error: serverError}}
	for name, fault := range crashes {
		faults[name] = fault
	}
	atEachCall(t, faults, func(s *stack) {
		s.ECS.Join("batch", gpuInstance(1))
		s.send(job("starts", `"gpu":1`, sleeps(5)))
		s.Pass(2 * time.Second)
		s.send(job("waits", `"gpu":1`, sleeps(1)))
		s.allSucceedOnce([]string{"starts", "waits"}, 15*time.Minute)
		s.heardOfTheEnd("waits")
	})
}
