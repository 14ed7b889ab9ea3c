package store_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/localaws"
	"ecsq/shared/internal/localaws/localecs"
	"ecsq/shared/internal/localaws/wire"
	"ecsq/shared/internal/run"
	"ecsq/shared/internal/sandbox"
)

// fixture is a stack in mid-flight, as an earlier release left it. The program
// in testdata/record wrote it. If a test fails on it, so would an update of a
// user's stack: fix the code, never the file.
type fixture struct {
	At time.Time
	// ECSCalls made the definitions, clusters and live tasks.
	ECSCalls []struct {
		Operation string
		Request   json.RawMessage
		Task      string
	}
	Items           []item
	Requests, Wakes []string
}

// item is in DynamoDB's JSON.
type item map[string]attribute

type attribute struct {
	S string `json:",omitempty"`
	N string `json:",omitempty"`
	B []byte `json:",omitempty"`
}

// stack is a sandbox with a fixture's table and tasks.
type stack struct {
	*sandbox.Sandbox
	fixture
	t *testing.T
}

func restore(t *testing.T, file string) *stack {
	t.Helper()
	const startUp = 5 * time.Second
	s := &stack{t: t}
	source, err := os.ReadFile("testdata/" + file)
	s.must(err)
	s.must(json.Unmarshal(source, &s.fixture))

	// The tasks start before there is a stack to hear of them.
	world := localaws.New(localaws.Options{Seed: 2, Start: s.At.Add(-startUp)})
	t.Cleanup(world.Close)
	s.Sandbox = &sandbox.Sandbox{World: world}
	world.AddSubnet(sandbox.Subnet)
	world.ECS.AddCluster(localecs.Cluster{Name: "full"})
	s.AddSlots("batch", 10)
	s.AddSlots("narrow", 2)
	s.AddSlots("paused", 1)
	world.ECS.StopDelay = 30 * time.Second
	s.must(json.Unmarshal([]byte(s.replayECS().Replace(string(source))), &s.fixture))
	s.Pass(startUp)

	s.Sandbox, err = sandbox.Deploy(world, "ecsq", nil)
	s.must(err)
	for _, i := range s.Items {
		s.put(i)
	}
	return s
}

// replayECS returns what puts the new tasks' ARNs in place of the recorded ones.
func (s *stack) replayECS() *strings.Replacer {
	var arns []string
	for _, call := range s.ECSCalls {
		request := json.RawMessage(strings.NewReplacer(arns...).Replace(string(call.Request)))
		var reply struct{ Tasks []struct{ TaskArn string } }
		s.call(s.ECS.Operations()[call.Operation], request, &reply)
		if call.Task != "" {
			arns = append(arns, call.Task, reply.Tasks[0].TaskArn)
		}
	}
	return strings.NewReplacer(arns...)
}

func (s *stack) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stack) equal(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// sameJSON checks that a value encodes to what it was decoded from.
func (s *stack) sameJSON(what string, value any, stored []byte) {
	s.t.Helper()
	encoded, err := json.Marshal(value)
	s.must(err)
	var got, want any
	s.must(json.Unmarshal(encoded, &got))
	s.must(json.Unmarshal(stored, &want))
	s.equal(what, got, want)
}

func (s *stack) call(operation wire.Operation, request, reply any) {
	s.t.Helper()
	body, err := json.Marshal(request)
	s.must(err)
	body, err = operation(body)
	s.must(err)
	s.must(json.Unmarshal(body, reply))
}

func (s *stack) put(i item) {
	s.call(s.Dynamo.Operations()["PutItem"], map[string]any{"TableName": s.Stack.Outputs["TableName"], "Item": i}, &struct{}{})
}

func (s *stack) get(pk, sk string) item {
	var reply struct{ Item item }
	key := item{"pk": {S: pk}, "sk": {S: sk}}
	s.call(s.Dynamo.Operations()["GetItem"], map[string]any{"TableName": s.Stack.Outputs["TableName"], "Key": key}, &reply)
	return reply.Item
}

func (s *stack) send(bodies ...string) {
	s.t.Helper()
	_, err := s.Send(bodies...)
	s.must(err)
}

// outcome returns a run's status and how many tasks it has had in this world.
func (s *stack) outcome(id string) string {
	s.t.Helper()
	record, err := s.Store.LoadID(s.t.Context(), id)
	s.must(err)
	return fmt.Sprintf("%s, %d tasks", strings.TrimSpace(fmt.Sprint(record.Run.Status, " ", record.Run.Reason)), s.tasks(id))
}

func (s *stack) tasks(id string) (n int) {
	for _, task := range s.ECS.Tasks() {
		if task.Env["ECSQ_RUN_ID"] == id {
			n++
		}
	}
	return n
}

func (s *stack) resume() {
	_, err := s.Store.EditPauses(s.t.Context(), func(p run.Pauses) run.Pauses { return p.End("", run.At(s.Clock.Now())) })
	s.must(err)
}

// faults returns the lines in which a function reported an error.
func (s *stack) faults(function string) (lines []string) {
	for _, line := range s.Stack.LogLines(function) {
		if strings.Contains(line, `"Faults"`) || strings.Contains(line, `"errorType"`) {
			lines = append(lines, line)
		}
	}
	return lines
}
