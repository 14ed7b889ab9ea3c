package scenario

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
)

// alarming returns the log lines that are errors, or that an alarm counts.
func (s *stack) alarming() []string {
	return slices.DeleteFunc(s.logLines(), func(line string) bool {
		return !strings.Contains(line, `"ERROR"`) && !strings.Contains(line, `"Faults"`) && !strings.Contains(line, `"errorType"`)
	})
}

// failWrites has a function's writes that mention a text fail for a span, from the first on.
func (s *stack) failWrites(function, mention string, span time.Duration, failure *wire.Error) (failed *int) {
	var until time.Time
	failed = new(0)
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		isWrite := slices.Contains([]string{"PutItem", "UpdateItem", "TransactWriteItems"}, call.Operation)
		if call.Function != function || !isWrite || !bytes.Contains(call.Body, []byte(mention)) {
			return localaws.Fault{}
		}
		if until.IsZero() {
			until = s.Clock.Now().Add(span)
		}
		if s.Clock.Now().After(until) {
			return localaws.Fault{}
		}
		*failed++
		return localaws.Fault{Error: failure}
	}
	return failed
}

func TestAWriteConflictIsNoFault(t *testing.T) {
	const state = `"state"`
	conflict := func(code string) *wire.Error { return wire.Errorf(code, "someone else has the item") }
	changed := conflict("ConditionalCheckFailedException")
	for _, c := range []struct {
		name, function, mention string
		failure                 *wire.Error
	}{
		{"a new run meets a transaction", "Submitter", state, conflict("TransactionConflictException")},
		{"a new run's id changes", "Submitter", `\"version\":1,`, changed},
		{"an event meets a transaction", "Finalizer", state, conflict("TransactionConflictException")},
		{"an event's run keeps changing", "Finalizer", state, changed},
		{"a transaction meets its own first try", "Finalizer", "TransactItems", conflict("TransactionInProgressException")},
		{"a pool changes hands", "Submitter", "marks", changed},
		{"a pool was taken over", "Submitter", "REMOVE leaseUntil", changed},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			failed := s.failWrites(c.function, c.mention, 20*time.Second, c.failure)
			ids := s.sendMany("a", 3, sleeps(5), `"limit":{"key":"db","max":1}`)
			s.allSucceedOnce(ids, 10*time.Minute)
			s.isClean()
			if lines := s.alarming(); len(lines) > 0 || *failed == 0 {
				t.Errorf("%d conflicts made %d alarming lines: %.400s", *failed, len(lines), fmt.Sprint(lines))
			}
		})
	}
}

func TestAThrottledTransactionIsAFault(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	throttle := wire.Errorf("TransactionCanceledException", "Transaction cancelled")
	throttle.Fields = map[string]any{"CancellationReasons": []map[string]string{{"Code": "ThrottlingError"}}}
	s.failWrites("Submitter", "TransactItems", 20*time.Second, throttle)
	s.send(job("a", `"name":"nightly"`))
	s.reaches("a", "SUCCEEDED", 5*time.Minute)
	if lines := fmt.Sprint(s.alarming()); !strings.Contains(lines, "throttling") {
		t.Errorf("the faults are %s", lines)
	}
}
