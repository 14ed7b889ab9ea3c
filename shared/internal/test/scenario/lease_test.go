package scenario

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
)

// lapseLag is how long after its deadline a lease may be acted on: a sweep, its
// wait for the heartbeat, and the task's stop.
const lapseLag = 80 * time.Second

func leased(key string, span time.Duration) string {
	return fmt.Sprintf(`"lease":{"key":%q,"for":%d}`, key, int(span.Seconds()))
}

// renewFor renews a key on the request queue alone, at an interval. Like a real
// holder, it goes on if SQS refuses.
func (s *stack) renewFor(key string, span, every time.Duration) {
	for end := s.Clock.Now().Add(span); s.Clock.Now().Before(end); {
		s.Pass(every)
		_, _ = s.Send(fmt.Sprintf(`{"renew":%q}`, key))
	}
}

func TestALeaseCancelsEveryKindOfRunOnceItLapses(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 7)
	lease, forever := leased("laptop", 5*time.Minute), sleeps(100_000)
	s.send(
		job("running", lease, forever), job("array", lease, forever, `"count":2`), job("ended", lease, sleeps(1)),
		job("roles", lease, forever, `"roles":[{"name":"leader"},{"name":"worker"}]`),
		job("waiting", lease, `"cpu":65536`), job("longer", leased("laptop", time.Hour), forever), job("unleased", forever),
		job("never renewed", leased("other", time.Minute), `"cpu":65536`),
	)
	s.renewFor("laptop", 30*time.Minute, 4*time.Minute)
	s.is("never renewed", "CANCELLED", `lease "other" was not renewed for 1m`)

	s.Pass(5*time.Minute - time.Second)
	for _, id := range []string{"running", "array", "roles"} {
		s.is(id, "RUNNING")
	}
	s.Pass(lapseLag)
	for _, id := range []string{"running", "roles", "waiting"} {
		s.is(id, "CANCELLED", `lease "laptop" was not renewed for 5m`)
	}
	s.is("array", "CANCELLED")
	s.is("array#1", "CANCELLED")
	s.is("ended", "SUCCEEDED")
	s.is("longer", "RUNNING")

	// A run's own sending starts its lease, however stale the key is.
	s.send(job("new", lease, forever))
	s.Pass(5*time.Minute - time.Second)
	s.is("new", "RUNNING")
	s.reaches("new", "CANCELLED", lapseLag)
	s.reaches("longer", "CANCELLED", time.Hour)
	s.is("unleased", "RUNNING")
	s.send(cancel("unleased"))
	s.isClean()
	if n := s.deadLetters(); n != 0 {
		t.Errorf("%d dead letters", n)
	}
}

func TestTroubleOnOurSideNeverExpiresARenewedLease(t *testing.T) {
	failing := func(fault localaws.Fault, picks func(*localaws.Call) bool) func(*stack, bool) {
		return func(s *stack, on bool) {
			s.Intercept = func(call *localaws.Call) localaws.Fault {
				if on && picks(call) {
					return fault
				}
				return localaws.Fault{}
			}
		}
	}
	refusal := localaws.Fault{Error: wire.Errorf("AccessDeniedException", "not now")}
	troubles := map[string]func(*stack, bool){
		"a backlog":          func(s *stack, on bool) { s.PausePollers(on) },
		"DynamoDB is down":   failing(refusal, func(c *localaws.Call) bool { return c.Service == "dynamodb" && c.Function != "" }),
		"SQS takes nothing":  failing(refusal, func(c *localaws.Call) bool { return c.Service == "sqs" }),
		"the submitter dies": failing(localaws.Fault{DieBefore: true}, func(c *localaws.Call) bool { return c.Function == "Submitter" }),
		"the finalizer dies": failing(localaws.Fault{DieBefore: true}, func(c *localaws.Call) bool { return c.Function == "Finalizer" }),
		"its item is unwritable": failing(refusal, func(c *localaws.Call) bool {
			return c.Operation == "UpdateItem" && bytes.Contains(c.Body, []byte("lease#"))
		}),
		"its item is unreadable": failing(refusal, func(c *localaws.Call) bool {
			return c.Operation == "GetItem" && bytes.Contains(c.Body, []byte("lease#"))
		}),
	}
	for name, trouble := range troubles {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.send(job("a", leased("k", time.Minute), sleeps(100_000)))
			// Each round starts at another second of the sweep's minute.
			for _, seconds := range []time.Duration{45, 45, 45, 45, 60, 75, 120, 1200} {
				s.renewFor("k", 4*time.Minute, 15*time.Second)
				trouble(s, true)
				s.renewFor("k", seconds*time.Second, 15*time.Second)
				trouble(s, false)
			}
			s.renewFor("k", 3*time.Minute, 15*time.Second)
			s.is("a", "RUNNING")
			s.reaches("a", "CANCELLED", time.Minute+lapseLag)
		})
	}
}

func TestALongLeaseWaitsForItsOnlyRenewalButNotForEver(t *testing.T) {
	s := newStack(t)
	s.send(job("a", leased("k", time.Hour)))
	s.Pass(50 * time.Minute)
	s.fail("UpdateItem", always, localaws.Fault{DieBefore: true})
	s.send(`{"renew":"k"}`)
	s.Pass(20 * time.Minute)
	s.Intercept = nil
	s.Pass(20 * time.Minute)
	// A hiccup starts the wait for a steady queue again, but not the lease.
	s.PausePollers(true)
	s.Pass(2 * time.Minute)
	s.PausePollers(false)
	s.Pass(17 * time.Minute)
	s.is("a", "WAITING NoCapacity")
	s.reaches("a", "CANCELLED", time.Minute+lapseLag)
}

func TestAKeptLeaseCostsNothingForEachRun(t *testing.T) {
	calls := func(keys ...string) int {
		s := newStack(t)
		s.sendMany("a", 50, keys...)
		s.renewFor("k", 15*time.Minute, 30*time.Second)
		before := s.TotalCalls()
		s.renewFor("k", 10*time.Minute, 30*time.Second)
		return s.TotalCalls() - before
	}
	if extra := calls(leased("k", time.Minute)) - calls(); extra > 20 {
		t.Errorf("the leases of 50 runs took %d more calls in 10 minutes", extra)
	}
}
