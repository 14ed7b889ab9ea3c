// Package conformance is one set of tests of the store and the queues, for any
// implementation of DynamoDB and SQS. Its own test runs them on the embedded
// AWS and package external on moto, so that a mistake which the store and the
// embedded AWS share does not pass unseen.
//
// No test depends on two requests racing: moto's conditional writes are not atomic.
package conformance

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ecsq/shared/internal/core/run"

	"ecsq/shared/internal/aws/platform"
)

// Stack is a deployment of template.yaml with an empty table and empty queues,
// which no function reads.
type Stack struct {
	platform.Platform
	Outputs map[string]string
}

// Run runs every test, each on a stack that it gets from fresh.
func Run(t *testing.T, fresh func(*testing.T) Stack) {
	for _, test := range []struct {
		name string
		run  func(*table)
	}{
		{"a saved run loads as it was", savedRunLoads},
		{"a stale write is refused", staleWriteIsRefused},
		{"a write passes its own earlier try", writePassesItsEarlierTry},
		{"a successor replaces an ended run", successorReplacesEndedRun},
		{"an expired record frees its id", expiredRecordFreesItsID},
		{"plans of any size", plansOfAnySize},
		{"a name has one holder", nameHasOneHolder},
		{"a limit counts its holders", limitCountsItsHolders},
		{"a failed transaction changes nothing", failedTransactionChangesNothing},
		{"members keep their array's tally", membersKeepTheTally},
		{"the due index", dueIndex},
		{"the submitted index", submittedIndex},
		{"the wait queue index", waitQueueIndex},
		{"pools list their queues", poolsListTheirQueues},
		{"a pool is locked or marked", poolIsLockedOrMarked},
		{"a large cluster is listed and then followed", aLargeClusterIsListedAndThenFollowed},
		{"a wait queue is empty only if nobody joined", waitQueueIsEmptyOnlyIfNobodyJoined},
		{"one caller registers a definition", oneCallerRegisters},
		{"counters", counters},
		{"pauses", pauses},
	} {
		t.Run("store/"+test.name, func(t *testing.T) { test.run(newTable(t, fresh(t))) })
	}
	for _, test := range []struct {
		name string
		run  func(*queues)
	}{
		{"the template's settings", queueSettings},
		{"a batch arrives untouched", batchArrivesUntouched},
		{"a hidden message returns", hiddenMessageReturns},
		{"a delayed wake", delayedWake},
		{"a dead letter keeps its cause", deadLetterKeepsItsCause},
		{"refusals", queueRefusals},
	} {
		t.Run("queues/"+test.name, func(t *testing.T) { test.run(newQueues(t, fresh(t))) })
	}
}

// checks stop a test at the first thing that is not as wanted.
type checks struct{ *testing.T }

func (c checks) ok(err error) {
	c.Helper()
	c.fails(err, nil)
}

func (c checks) fails(err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("got the error %v, want %v", err, want)
	}
}

func (c checks) equal(what string, got, want any) {
	c.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(run.SortKey{})); diff != "" {
		c.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
