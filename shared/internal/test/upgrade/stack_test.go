package upgrade_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
	"ecsq/shared/internal/local/wire"
)

// stack is today's template and handlers, with a recording's table and tasks.
type stack struct {
	*sandbox.Sandbox
	recording
	t *testing.T
	// joined counts the recording's instances that have joined, and renamed has the
	// recorded names of instances and tasks, each followed by its new one.
	joined  int
	renamed []string
}

// restore returns the stack at the recorded moment, with its queues empty.
func restore(t *testing.T, name string) *stack {
	t.Helper()
	recorded := read[recording](t, name)
	const startUp = 5 * time.Second
	start := cmp.Or(recorded.ECSCalls[0].At, recorded.At.Add(-startUp))
	world := localaws.New(localaws.Options{Seed: 2, Start: start})
	t.Cleanup(world.Close)

	// The account is the recorder's. Its tasks start before there is a stack to hear of them.
	s := &stack{Sandbox: &sandbox.Sandbox{World: world}, recording: recorded, t: t}
	world.AddSubnet(sandbox.Subnet)
	s.join("batch", 10)
	s.join("narrow", 2)
	s.join("paused", 1)
	world.ECS.AddCluster(localecs.Cluster{Name: "full"})
	world.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true})
	world.ECS.AddCluster(localecs.Cluster{Name: "at-maximum", ManagedScaling: true})
	world.ECS.StopDelay = 30 * time.Second
	s.replay(recorded.ECSCalls)
	s.passUntil(recorded.At)
	for _, token := range recorded.TaskTokens {
		s.renamed = append(s.renamed, token, world.StepFunctions.NewToken())
	}
	s.recording = read[recording](t, name, s.renamed...)

	var err error
	s.Sandbox, err = sandbox.Deploy(world, "ecsq", nil)
	must(t, err)
	for _, i := range s.Items {
		s.put(i)
	}
	return s
}

// join adds the recording's next instance. Holds and constraints name it by its ids.
func (s *stack) join(cluster string, slots int) {
	arn := s.AddSlots(cluster, slots)
	if s.Instances == nil {
		return
	}
	recorded := s.Instances[s.joined]
	s.joined++
	s.renamed = append(s.renamed, path.Base(recorded), path.Base(arn), localecs.EC2InstanceID(recorded), localecs.EC2InstanceID(arn))
}

// replay repeats ECS's history.
func (s *stack) replay(calls []ecsCall) {
	var next mishap
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		b := localecs.DefaultScript(task)
		b.StartError, b.StuckPending, b.OutOfMemory = next.StartError, next.StuckPending, next.OutOfMemory
		return b
	}
	for _, call := range calls {
		s.passUntil(call.At)
		renamed := strings.NewReplacer(s.renamed...).Replace
		switch call.Operation {
		case "Interrupt":
			s.ECS.Interrupt(renamed(call.Task))
			continue
		case "Join":
			s.join(call.Cluster, 1)
			continue
		}
		next = call.Mishap
		reply := s.call(s.ECS.Operations()[call.Operation], json.RawMessage(renamed(string(call.Request))))
		next = mishap{}
		if call.Task == "" {
			continue
		}
		made := decode[struct{ Tasks []struct{ TaskArn string } }](s.t, reply).Tasks
		if len(made) == 0 {
			s.t.Fatalf("the embedded ECS no longer makes a task for %s: %s", call.Request, reply)
		}
		s.renamed = append(s.renamed, call.Task, made[0].TaskArn)
	}
}

func (s *stack) passUntil(at time.Time) {
	if at.After(s.Clock.Now()) {
		s.Pass(at.Sub(s.Clock.Now()))
	}
}

func (s *stack) call(operation wire.Operation, request any) []byte {
	s.t.Helper()
	reply, err := operation(encode(s.t, request))
	must(s.t, err)
	return reply
}

func (s *stack) put(i item) {
	s.call(s.Dynamo.Operations()["PutItem"], map[string]any{"TableName": s.Stack.Outputs["TableName"], "Item": i})
}

// current returns what the table now has under an item's key.
func (s *stack) current(i item) item {
	key := item{"pk": i["pk"], "sk": i["sk"]}
	reply := s.call(s.Dynamo.Operations()["GetItem"], map[string]any{"TableName": s.Stack.Outputs["TableName"], "Key": key})
	return decode[struct{ Item item }](s.t, reply).Item
}

func (s *stack) send(queue string, bodies ...string) {
	for _, body := range bodies {
		s.call(s.SQS.Operations()["SendMessage"], map[string]string{"QueueUrl": s.Stack.QueueURL(queue), "MessageBody": body})
	}
}

func (s *stack) queued(queue string) (bodies []string) {
	for _, message := range s.SQS.Messages(s.Stack.QueueURL(queue)) {
		bodies = append(bodies, message.Body)
	}
	return bodies
}

// resume ends every pause by the write that the recorded release's `ecsq resume` makes.
func (s *stack) resume() {
	pauses := s.current(item{"pk": {S: "pauses"}, "sk": {S: "pauses"}})
	if pauses == nil {
		return
	}
	spans := decode[[]map[string]any](s.t, []byte(pauses["spans"].S))
	for _, span := range spans {
		if span["until"] == nil {
			span["until"] = s.Clock.Now().UnixMilli()
		}
	}
	pauses["spans"] = attribute{S: string(encode(s.t, spans))}
	s.put(pauses)
}

// status is the part of a run's public status that the tests read.
type status struct{ ID, Status, Reason string }

func (s *stack) status(id string) status {
	s.t.Helper()
	record, err := s.Store.LoadID(s.t.Context(), id)
	must(s.t, err)
	return decode[status](s.t, encode(s.t, record.Run.Report(s.Stack.Name, record.Plan)))
}

// outcome returns a run's status and reason, and how many tasks it has ever had.
func (s *stack) outcome(id string) string {
	s.t.Helper()
	now := s.status(id)
	return fmt.Sprintf("%s, %d", strings.TrimSpace(cmp.Or(now.Status, "none")+" "+now.Reason), len(s.tasks(id)))
}

func (s *stack) tasks(id string) (tasks []*localecs.Task) {
	for _, task := range s.ECS.Tasks() {
		if task.Env["ECSQ_RUN_ID"] == id {
			tasks = append(tasks, task)
		}
	}
	return tasks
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
