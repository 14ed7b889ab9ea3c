package upgrade_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func eachRecording(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range slices.Sorted(maps.Keys(recordings)) {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

func TestRecordsAndPlansOpenWhole(t *testing.T) {
	eachRecording(t, func(t *testing.T, name string) {
		s := restore(t, name)
		s.PausePollers(true)
		s.Events.Deliveries = func(string, []byte) []time.Duration { return nil }
		for _, stored := range s.runs(t) {
			record, err := s.Store.LoadID(t.Context(), stored.ID)
			must(t, err)
			keeps(t, "the state of "+stored.ID, record.Run, []byte(stored.state["state"].S))
			raised := strings.Contains(stored.state["state"].S, `"raises"`) // its plan is loaded with the new memory
			if stored.plan != nil && !raised {
				keeps(t, "the plan of "+stored.ID, record.Plan, stored.planJSON(t))
			}
		}
	})
}

// keeps checks that a value encodes to all that it was decoded from. It may add keys.
func keeps(t *testing.T, what string, value any, stored []byte) {
	t.Helper()
	got, want := decode[any](t, encode(t, value)), decode[any](t, stored)
	dropAddedKeys(got, want)
	delete(want.(map[string]any), "aside") // which semaphore a run waits for now follows from its plan
	equal(t, what, got, want)
}

func dropAddedKeys(value, original any) {
	switch value := value.(type) {
	case map[string]any:
		original, _ := original.(map[string]any)
		for key := range value {
			if _, known := original[key]; !known {
				delete(value, key)
			}
			dropAddedKeys(value[key], original[key])
		}
	case []any:
		original, _ := original.([]any)
		for i := range min(len(value), len(original)) {
			dropAddedKeys(value[i], original[i])
		}
	}
}

func TestRunsFinishWithTheirMessages(t *testing.T) {
	eachRecording(t, func(t *testing.T, name string) {
		s, want := restore(t, name), recordings[name]
		s.send("Queue", s.Requests...)
		s.send("WakeQueue", s.Wakes...)
		s.finish(want, want.outcomes(true))
		// A request that comes again must still count as the same one.
		equal(t, "dead letters", len(s.queued("DeadLetterQueue")), want.deadLetters)
	})
}

func TestRunsFinishByTheSweepAlone(t *testing.T) {
	eachRecording(t, func(t *testing.T, name string) {
		want := recordings[name]
		restore(t, name).finish(want, want.outcomes(false))
	})
}

// finish lets a minute pass as things are, then makes room and waits for the end.
func (s *stack) finish(want expectation, final outcomes) {
	s.Pass(time.Minute)
	s.expect(want.held)
	s.resume()
	s.AddSlots("full", 4)
	s.AddSlots("scaling", 1)
	s.Pass(30 * time.Minute)

	s.expect(final)
	for i := 1; i < len(want.order); i++ {
		first, second := s.tasks(want.order[i-1]), s.tasks(want.order[i])
		if len(first) > 0 && len(second) > 0 && !first[0].StartedAt.Before(second[0].StartedAt) {
			s.t.Errorf("%s did not start before %s", want.order[i-1], want.order[i])
		}
	}
	for _, stored := range s.runs(s.t) {
		if final[stored.ID] == "" {
			s.t.Errorf("no outcome is expected of %s", stored.ID)
		}
		// `ecsq list` finds a run by these.
		for _, name := range []string{"shard", "submittedAt"} {
			if recorded, listed := stored.state[name]; listed {
				equal(s.t, name+" of "+stored.ID, s.current(stored.state)[name], recorded)
			}
		}
	}
	s.expectAllTold()
	equal(s.t, "leftovers", s.Leftovers(), nil)
	equal(s.t, "faults", slices.Concat(s.faults("Submitter"), s.faults("Finalizer")), nil)
}

func (s *stack) expect(want outcomes) {
	s.t.Helper()
	for _, id := range slices.Sorted(maps.Keys(want)) {
		if got := s.outcome(id); got != want[id] {
			s.t.Errorf("%s is %q, want %q", id, got, want[id])
		}
	}
}

// expectAllTold checks that EventBridge and Step Functions got what they were owed.
func (s *stack) expectAllTold() {
	published := map[status]bool{}
	for _, event := range s.Events.Published() {
		published[decode[status](s.t, event.Detail)] = true
	}
	for _, stored := range s.runs(s.t) {
		recorded, end := stored.state["state"].S, s.status(stored.ID)
		wasTold := strings.Contains(recorded, `"finishedAt"`) && !strings.Contains(recorded, `"unpublished":true`)
		if end.Status != "" && !wasTold && !published[end] {
			s.t.Errorf("%v was never published", end)
		}
		for _, token := range s.TaskTokens {
			if !strings.Contains(recorded, token) {
				continue
			}
			answer, _ := s.StepFunctions.Answer(token)
			if answer.Succeeded != (end.Status == "SUCCEEDED") || !answer.Succeeded && answer.Error != "ecsq."+end.Reason {
				s.t.Errorf("Step Functions got %+v for %v", answer, end)
			}
		}
	}
}

func TestNewRequestsMeetRecordedRuns(t *testing.T) {
	s := restore(t, "format1")
	s.send("Queue",
		`{"id":"overtaken","cluster":"batch","taskDefinition":"job"}`,
		`{"id":"namesake","cluster":"batch","taskDefinition":"job","name":"nightly"}`,
		`{"id":"same-limit","cluster":"batch","taskDefinition":"job","limit":{"key":"db","max":1}}`,
		`{"id":"succeeded","cluster":"batch","taskDefinition":"job","command":["true"],"startedBy":"airflow"}`,
		`{"id":"invalid","cluster":"batch","taskDefinition":"job"}`,
		`{"cancel":"waiting"}`)
	s.Pass(2 * time.Minute)
	s.expect(outcomes{
		"overtaken": "CANCELLED, 0", "namesake": "FAILED NameInUse, 0", "same-limit": "WAITING Limit, 0",
		"succeeded": "SUCCEEDED, 0", "invalid": ranOnce, "waiting": "CANCELLED, 0",
	})
	equal(t, "dead letters", s.queued("DeadLetterQueue"), nil)
}
