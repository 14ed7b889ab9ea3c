package scenario

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
)

// firstLapse lets time pass until a run is cancelled for its lease, and returns how many tasks there were then.
func (s *stack) firstLapse() (tasks int) {
	s.t.Helper()
	tasks = -1
	onLog := s.OnLog
	s.OnLog = func(line []byte) {
		onLog(line)
		if tasks < 0 && bytes.Contains(line, []byte("was not renewed")) {
			tasks = len(s.ECS.Tasks())
		}
	}
	for end := s.Clock.Now().Add(5 * time.Minute); tasks < 0; s.Pass(50 * time.Millisecond) {
		if s.Clock.Now().After(end) {
			s.t.Fatal("no lease lapsed")
		}
	}
	return tasks
}

func TestNoRunOfALapsedLeaseIsLaunched(t *testing.T) {
	lease, forever := leased("laptop", time.Minute), sleeps(100_000)
	senders := map[string]func(*stack) []string{
		"runs": func(s *stack) []string { return s.sendMany("a", 100, lease, forever) },
		"an array": func(s *stack) []string {
			s.send(job("a", lease, forever, `"count":100`))
			return []string{"a"}
		},
	}
	// Each of them leaves runs uncancelled for a while, as a great number of them would.
	hindrances := map[string]func(*stack){
		"a slow sweep": func(s *stack) { s.stallFinalizer(3 * time.Second) },
		"a slow sweep, then a late heartbeat": func(s *stack) {
			s.stallFinalizer(3 * time.Second)
			s.must(s.Store.NoteUnsteady(s.t.Context()))
		},
	}
	for what, send := range senders {
		for hindrance, hinder := range hindrances {
			t.Run(what+" with "+hindrance, func(t *testing.T) {
				s := newStack(t)
				s.AddSlots("batch", 4)
				ids := send(s)
				before := s.firstLapse()
				hinder(s)
				s.AddSlots("batch", 40)
				s.send(job("other", sleeps(1)))
				s.Pass(time.Minute)
				s.Intercept = nil
				s.reaches("other", "SUCCEEDED", time.Minute)
				for _, id := range ids {
					s.reaches(id, "CANCELLED", 5*time.Minute)
				}
				if late := len(s.ECS.Tasks()) - len(s.tasks("other")) - before; late > 0 {
					t.Errorf("%d runs were launched after their lease had lapsed", late)
				}
				s.isClean()
			})
		}
	}
}

// stallFinalizer slows down each of its queries.
func (s *stack) stallFinalizer(by time.Duration) {
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Function == "Finalizer" && call.Operation == "Query" {
			return localaws.Fault{StallBefore: by}
		}
		return localaws.Fault{}
	}
}

func TestAKeptLeaseCostsLaunchesFewReads(t *testing.T) {
	s := newStack(t)
	ids := s.sendMany("a", 60, leased("k", 5*time.Minute), sleeps(1))
	s.renewFor("k", 10*time.Minute, time.Minute)
	reads := 0
	s.Observe = func(call *localaws.Call, _ []byte, _ error) {
		if call.Function == "Submitter" && call.Operation == "GetItem" && bytes.Contains(call.Body, []byte("lease#")) {
			reads++
		}
	}
	s.AddSlots("batch", 3)
	s.allSucceedOnce(ids, 4*time.Minute)
	if reads == 0 || reads > len(ids)/2 {
		t.Errorf("%d launches read their lease %d times", len(ids), reads)
	}
}

// crowdIndex fills the due index with the entries of runs that are due in some
// hours, but before any that is sent now. They have no records, which no sweep
// before then would read: storing so many runs would take this test minutes.
func (s *stack) crowdIndex(name string, runs int, gauge string) {
	dueAt := s.Clock.Now().Add(3 * time.Hour).UnixMilli()
	for i := range runs {
		_, err := s.Dynamo.Operations()["PutItem"](fmt.Appendf(nil,
			`{"TableName":%q,"Item":{"pk":{"S":"%c%s%d"},"sk":{"S":"run"},"shard":{"S":"%d"},"dueAt":{"N":"%d"},"census":{"S":%q}}}`,
			s.Stack.Outputs["TableName"], 'd'+i%4, name, i, i%4, dueAt+int64(i), gauge))
		s.must(err)
		if i%500 == 0 {
			s.Pass(time.Second) // for the table's throughput
		}
	}
}

func TestALeaseLapsesBehindMoreRunsThanASweepReads(t *testing.T) {
	s := newStack(t)
	s.send(job("first")) // a run that queues behind it is not due for hours
	s.crowdIndex("plain", 20_400, `{"w":1,"q":true}`)
	s.Pass(2 * time.Minute)

	// Without a lease in the stack, nothing looks for one.
	s.Observe = func(call *localaws.Call, _ []byte, _ error) {
		if strings.Contains(string(call.Body), "FilterExpression") || strings.Contains(string(call.Body), "leaseSearch") {
			t.Errorf("a stack without leases called %s", call.Body)
		}
	}
	s.Pass(time.Minute)
	s.Observe = nil

	s.send(job("behind plain runs", leased("laptop", time.Minute)))
	s.reaches("behind plain runs", "CANCELLED", time.Minute+lapseLag, "was not renewed")

	// More leases than a sweep reads take it a second turn.
	s.crowdIndex("leased", 41_000, fmt.Sprintf(`{"w":1,"q":true,"l":{"key":"kept","for":%d,"since":%d}}`, 24*time.Hour, s.Clock.Now().UnixMilli()))
	s.send(job("behind leased runs", leased("laptop", time.Minute)))
	s.reaches("behind leased runs", "CANCELLED", 3*time.Minute+lapseLag, "was not renewed")
}

func TestALapseSurvivesADeathAtItsCalls(t *testing.T) {
	for _, mention := range []string{"SET leasedAt", "steadyUntil", "lease#"} {
		for when, death := range map[string]localaws.Fault{"before": {DieBefore: true}, "after": {DieAfter: true}} {
			t.Run(when+" "+mention, func(t *testing.T) {
				s := newStack(t)
				s.AddSlots("batch", 1)
				died := map[string]bool{}
				s.Intercept = func(call *localaws.Call) localaws.Fault {
					if died[call.Function] || !bytes.Contains(call.Body, []byte(mention)) {
						return localaws.Fault{}
					}
					died[call.Function] = true
					return death
				}
				for _, id := range s.sendMany("a", 3, leased("laptop", time.Minute), sleeps(100_000)) {
					s.reaches(id, "CANCELLED", 10*time.Minute, "was not renewed")
				}
				s.isClean()
				if len(died) == 0 || len(s.ECS.Tasks()) > 1 {
					t.Errorf("with the deaths of %v there were %d tasks", died, len(s.ECS.Tasks()))
				}
			})
		}
	}
}

func TestLeasesLapseAmongMoreKeysThanASweepCanRead(t *testing.T) {
	s := newStack(t)
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Function == "Finalizer" && call.Operation == "GetItem" && bytes.Contains(call.Body, []byte("lease#")) {
			return localaws.Fault{StallBefore: 7 * time.Second}
		}
		return localaws.Fault{}
	}
	var ids []string
	for i := range 130 {
		id := fmt.Sprint("a-", i)
		ids = append(ids, id)
		s.send(job(id, leased(id, time.Minute), `"cpu":65536`))
	}
	s.Pass(8 * time.Minute)
	for _, id := range ids {
		s.is(id, "CANCELLED", "was not renewed")
	}
}
