// Package upgrade_test has today's code take over stacks that an earlier release
// left in mid-flight. If a test here fails, so would the update of a user's
// stack: fix the code, never the data.
//
// The tests know the recorded format, but of today's code only the sandbox, how to
// load a run and what the commands call, so that they hold while the rest is reshaped.
package upgrade_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// recording is a stack at one moment, as testdata/record wrote it.
type recording struct {
	At time.Time
	// Instances are the ARNs of the account's, in the order in which they joined. 521ce1e stored none.
	Instances  []string
	ECSCalls   []ecsCall
	TaskTokens []string
	Items      []item
	// Requests and Wakes are the messages on Queue and on WakeQueue.
	Requests, Wakes []string
}

// ecsCall is a call that changed ECS, "Interrupt" for Spot's doing, or "Join" for an instance of one slot.
type ecsCall struct {
	// At is zero in format1.json, which also leaves out the tasks that had stopped.
	At        time.Time
	Operation string
	Request   json.RawMessage
	Task      string
	Mishap    mishap
	Cluster   string
}

// mishap is what befalls a task, whatever its command says.
type mishap struct {
	StartError                string
	StuckPending, OutOfMemory bool
}

// item is in DynamoDB's JSON.
type item map[string]attribute

type attribute struct {
	S  string   `json:",omitempty"`
	N  string   `json:",omitempty"`
	SS []string `json:",omitempty"`
	B  []byte   `json:",omitempty"`
}

// storedRun is a run as the recording has it.
type storedRun struct {
	ID, Nonce string
	// state is the item of the run's state, and plan that of its own plan, if any.
	state, plan item
}

// read decodes a file in testdata, after replacing old texts with new ones.
func read[T any](t *testing.T, name string, oldNew ...string) T {
	t.Helper()
	source, err := os.ReadFile("testdata/" + name + ".json")
	must(t, err)
	return decode[T](t, []byte(strings.NewReplacer(oldNew...).Replace(string(source))))
}

func (r *recording) runs(t *testing.T) (runs []storedRun) {
	byKey := map[[2]string]item{}
	for _, i := range r.Items {
		byKey[[2]string{i["pk"].S, i["sk"].S}] = i
	}
	for _, i := range r.Items {
		if i["sk"].S == "run" {
			run := decode[storedRun](t, []byte(i["state"].S))
			run.state, run.plan = i, byKey[[2]string{i["pk"].S, "plan#" + run.Nonce}]
			runs = append(runs, run)
		}
	}
	return runs
}

func (r storedRun) planJSON(t *testing.T) []byte {
	body := r.plan["body"]
	if body.B == nil {
		return []byte(body.S)
	}
	reader, err := gzip.NewReader(bytes.NewReader(body.B))
	must(t, err)
	plain, err := io.ReadAll(reader)
	must(t, err)
	return plain
}

func decode[T any](t *testing.T, source []byte) (value T) {
	t.Helper()
	must(t, json.Unmarshal(source, &value))
	return value
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	must(t, err)
	return encoded
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
