package store_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/localaws/localsqs"
	"ecsq/shared/internal/run"
	"ecsq/shared/internal/store"
	"ecsq/shared/internal/wake"
)

const format1 = "format1.json"

func TestFormat1OpensWhole(t *testing.T) {
	s := restore(t, format1)
	s.PausePollers(true)
	for _, i := range s.Items {
		switch pk, sk := i["pk"].S, i["sk"].S; {
		case sk == "run":
			s.runOpensWhole(i)
		case strings.HasPrefix(sk, "plan#"):
			s.planOpensWhole(i)
		case pk == "lines":
			s.lineOpensWhole(i)
		case sk == "definition":
			revision, err := s.Store.Revision(t.Context(), strings.TrimPrefix(pk, "definition#"))
			s.must(err)
			s.equal(pk, strconv.Itoa(revision), i["revision"].N)
		case sk == "pauses":
			pauses, err := s.Store.Pauses(t.Context())
			s.must(err)
			s.sameJSON(pk, pauses, []byte(i["spans"].S))
		}
	}
	s.equal("the array's tally", s.load(run.KeyOf("array")).Tally, run.Tally{Active: 2, Succeeded: 2})
	for _, kind := range []run.GateKind{run.NameGate, run.LimitGate} {
		state, err := s.Store.Gate(t.Context(), s.load(run.KeyOf("running")).Plan.Gate(kind))
		s.must(err)
		s.equal("the "+string(kind), state, store.GateState{Held: 1, LastHolder: "running"})
	}
	for _, body := range s.Wakes {
		w, _ := wake.Parse(body)
		s.sameJSON("a wake", map[string]wake.Wake{"ecsq:wake": w}, []byte(body))
	}
}

func (s *stack) load(key run.Key) *store.Record {
	s.t.Helper()
	record, err := s.Store.Load(s.t.Context(), key)
	s.must(err)
	return record
}

// runOpensWhole writes the run back, which must give the same item: the same
// state, and the same place in every index.
func (s *stack) runOpensWhole(stored item) {
	record := s.load(run.Key(stored["pk"].S))
	s.equal("the key of "+record.Run.ID, record.Run.Key(), record.Key)
	s.sameJSON("the state of "+record.Run.ID, record.Run, []byte(stored["state"].S))
	s.must(s.Store.Save(s.t.Context(), record, record.Run))
	before, after := maps.Clone(stored), s.get(stored["pk"].S, "run")
	for _, free := range []string{"writer", "format", "state"} {
		delete(before, free)
		delete(after, free)
	}
	s.equal("the item of "+record.Run.ID, after, before)
}

func (s *stack) planOpensWhole(stored item) {
	body := []byte(stored["body"].S)
	if packed := stored["body"].B; packed != nil {
		reader, err := gzip.NewReader(bytes.NewReader(packed))
		s.must(err)
		body, err = io.ReadAll(reader)
		s.must(err)
	}
	record := s.load(run.Key(stored["pk"].S))
	s.sameJSON("the plan of "+record.Run.ID, record.Plan, body)
}

func (s *stack) lineOpensWhole(stored item) {
	number := func(name string) int { n, _ := strconv.Atoi(stored[name].N); return n }
	instant := func(name string) run.Instant { return run.Instant(number(name)) }
	id := run.LineID(stored["sk"].S)
	line, err := s.Store.Line(s.t.Context(), id)
	s.must(err)
	s.equal("a line", line, &store.Line{
		ID: id, Size: run.Size{CPU: number("cpu"), Memory: number("mib"), GPU: number("gpu")}, Fargate: number("fargate") == 1,
		JoinedAt: instant("joinedAt"), EmptyAt: instant("emptyAt"), Cause: stored["cause"].S, MissedAt: instant("missedAt"),
		Misses: number("misses"), NextTryAt: instant("nextTryAt"), LeaseUntil: instant("leaseUntil"),
	})
}

func TestFormat1RunsAreCarriedToTheirEnd(t *testing.T) {
	for name, inFlight := range map[string]bool{"with their messages": true, "by the sweep alone": false} {
		t.Run(name, func(t *testing.T) {
			s := restore(t, format1)
			if inFlight {
				s.send(slices.Concat(s.Requests, s.Wakes)...)
			}
			s.send(`{"id":"overtaken","cluster":"batch","taskDefinition":"job"}`,
				`{"id":"namesake","cluster":"batch","taskDefinition":"job","name":"nightly"}`)
			s.Pass(2 * time.Minute)
			s.equal("the paused run", s.outcome("paused"), "WAITING Paused, 0 tasks")
			s.equal("the run at its limit", s.outcome("limited"), "WAITING Limit, 0 tasks")
			s.resume()
			s.Pass(70 * time.Minute) // until the fallback of "waiting"

			for id, want := range map[string]string{
				// A task that had stopped by then is not in this world.
				"succeeded": "SUCCEEDED, 0 tasks", "failed": "FAILED ExitCode, 0 tasks", "unpublished": "SUCCEEDED, 0 tasks",
				"invalid": "FAILED InvalidRequest, 0 tasks", "overtaken": "CANCELLED, 0 tasks", "namesake": "FAILED NameInUse, 0 tasks",
				"waiting": "SUCCEEDED, 1 tasks", "paused": "SUCCEEDED, 1 tasks", "limited": "SUCCEEDED, 1 tasks",
				"launching": "SUCCEEDED, 1 tasks", "unsure": "SUCCEEDED, 1 tasks", "running": "SUCCEEDED, 1 tasks",
				"retrying": "FAILED ExitCode, 1 tasks", "stopping": "CANCELLED, 1 tasks", "cluster": "SUCCEEDED, 3 tasks",
				"array": "SUCCEEDED, 0 tasks", "array#0": "SUCCEEDED, 0 tasks", "array#2": "SUCCEEDED, 1 tasks", "array#5": "SUCCEEDED, 1 tasks",
			} {
				s.equal(id, s.outcome(id), want)
			}
			s.equal("the owed status was published", s.wasPublished("unpublished"), true)
			s.equal("leftovers", s.Leftovers(), []string(nil))
			s.equal("faults", slices.Concat(s.faults("Submitter"), s.faults("Finalizer")), []string(nil))
			// A request that is sent again must still count as the same one.
			s.equal("dead letters", len(s.SQS.Messages(s.Stack.QueueURL("DeadLetterQueue"))), 0)
		})
	}
}

func (s *stack) wasPublished(id string) bool {
	for _, event := range s.Events.Published() {
		var report run.Report
		s.must(json.Unmarshal(event.Detail, &report))
		if report.ID == id && report.Status.Final() {
			return true
		}
	}
	return false
}

// TestANewerFormatIsLeftAndReported is a stack rolled back to an older release.
func TestANewerFormatIsLeftAndReported(t *testing.T) {
	for _, part := range []string{"run", "plan#"} {
		t.Run(part, func(t *testing.T) {
			s := restore(t, format1)
			newer := s.markNewer(part, "waiting", "running")
			_, err := s.Store.LoadID(t.Context(), "waiting")
			s.equal(fmt.Sprintf("%v is ErrNewerFormat", err), errors.Is(err, store.ErrNewerFormat), true)

			kept := []string{s.Requests[0], `{"cancel":"running"}`}
			s.send(kept...)
			s.send(`{"id":"behind","cluster":"full","taskDefinition":"job"}`)
			s.Pass(time.Minute)
			s.AddSlots("full", 1)
			s.Pass(30 * time.Minute)

			for _, i := range newer {
				s.equal("an item of the newer run", s.get(i["pk"].S, i["sk"].S), i)
			}
			s.equal("tasks of the newer run that waits", s.tasks("waiting"), 0)
			s.equal("the run behind it in line", s.outcome("behind"), "SUCCEEDED, 1 tasks")
			for _, body := range kept {
				queued := slices.ContainsFunc(s.SQS.Messages(s.Stack.QueueURL("Queue")), func(m localsqs.Message) bool { return m.Body == body })
				s.equal(body+" is still queued", queued, true)
			}

			// By now no event is left to fail, so a fault is the sweep's.
			for _, function := range []string{"Submitter", "Finalizer"} {
				earlier := len(s.faults(function))
				s.Pass(6 * time.Minute)
				faults := strings.Join(s.faults(function)[earlier:], "\n")
				s.equal(function+" names the run and the fix", strings.Contains(faults, string(run.KeyOf("waiting"))) && strings.Contains(faults, "update ecsq"), true)
			}
		})
	}
}

// markNewer raises the format of some runs' items whose sort key starts with
// part, and returns all the items of those runs.
func (s *stack) markNewer(part string, ids ...string) (items []item) {
	for _, i := range s.Items {
		if !slices.ContainsFunc(ids, func(id string) bool { return string(run.KeyOf(id)) == i["pk"].S }) {
			continue
		}
		if strings.HasPrefix(i["sk"].S, part) {
			i["format"] = attribute{N: strconv.Itoa(store.Format + 1)}
			s.put(i)
		}
		items = append(items, i)
	}
	return items
}
