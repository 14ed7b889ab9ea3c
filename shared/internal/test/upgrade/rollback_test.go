package upgrade_test

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// TestANewerFormatIsLeftAndReported is a stack rolled back to an older release.
func TestANewerFormatIsLeftAndReported(t *testing.T) {
	for _, part := range []string{"run", "plan#"} {
		t.Run(part, func(t *testing.T) {
			const fix = "update ecsq"
			s := restore(t, "format1")
			waiting := s.markNewer("waiting", part)
			newer := slices.Concat(waiting, s.markNewer("running", part))
			if _, err := s.Store.LoadID(t.Context(), "waiting"); err == nil || !strings.Contains(err.Error(), fix) {
				t.Errorf("loading the newer run gave %v, want an error that says %q", err, fix)
			}

			kept := []string{s.Requests[0], `{"cancel":"running"}`}
			s.send("Queue", kept...)
			s.send("Queue", `{"id":"behind","cluster":"full","taskDefinition":"job"}`)
			s.Pass(time.Minute)
			s.AddSlots("full", 1)
			s.Pass(30 * time.Minute)

			for _, i := range newer {
				equal(t, "an item of a newer run", s.current(i), i)
			}
			equal(t, "tasks of the newer run that waits", len(s.tasks("waiting")), 0)
			s.expect(outcomes{"behind": ranOnce})
			for _, body := range kept {
				equal(t, body+" is still queued", slices.Contains(s.queued("Queue"), body), true)
			}

			// By now no event is left to fail, so a fault is the sweep's.
			for _, function := range []string{"Submitter", "Finalizer"} {
				earlier := len(s.faults(function))
				s.Pass(6 * time.Minute)
				faults := strings.Join(s.faults(function)[earlier:], "\n")
				equal(t, function+" names the run and the fix", strings.Contains(faults, waiting[0]["pk"].S) && strings.Contains(faults, fix), true)
			}
		})
	}
}

// markNewer raises the format of a run's item whose sort key starts with part,
// and returns all the run's items.
func (s *stack) markNewer(id, part string) []item {
	runs := s.runs(s.t)
	run := runs[slices.IndexFunc(runs, func(r storedRun) bool { return r.ID == id })]
	items := []item{run.state, run.plan}
	for _, i := range items {
		if strings.HasPrefix(i["sk"].S, part) {
			i["format"] = attribute{N: "9999"}
			s.put(i)
		}
	}
	return items
}
