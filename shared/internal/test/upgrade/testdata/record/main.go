// Command record writes stacks in mid-flight, as one release's handlers leave
// them, and that release's resources.
//
// Each release has a file of scenarios here, which need only compile at its commit;
// the go tool skips testdata. Copy this directory into a checkout of that commit,
// and in the copy:
//
//	go run main.go COMMIT.go DIRECTORY
//
// It never replaces a file, since each one stands for records in users' tables.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: record DIRECTORY")
	}
	for name, play := range scenarios {
		log.SetPrefix(name + ": ")
		r := newRecorder(parameters[name])
		play(r)
		create(name+".json", r.snapshot())
		r.Close()
	}
	create("resources.json", resources(newRecorder(nil).Stack))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func create(name string, content []byte) {
	path := filepath.Join(os.Args[1], name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		must(0, os.WriteFile(path, content, 0o644))
	}
}

// resources has every logical id, with the properties of the table and the queues.
func resources(stack *localaws.Stack) []byte {
	all := map[string]any{}
	template := must(os.ReadFile("../../../../../../template.yaml"))
	for _, kind := range regexp.MustCompile(`AWS::\w+::\w+`).FindAllString(string(template), -1) {
		for _, id := range stack.IDs(kind) {
			all[id] = map[string]any{"Type": kind}
		}
	}
	for _, kind := range []string{"AWS::DynamoDB::Table", "AWS::SQS::Queue"} {
		for _, id := range stack.IDs(kind) {
			all[id] = map[string]any{"Type": kind, "Properties": stack.Properties(id)}
		}
	}
	return append(must(json.MarshalIndent(all, "", " ")), '\n')
}

// ecsCall is a call that changed ECS, "Interrupt" for Spot's doing, or "Join" for an instance of one slot.
type ecsCall struct {
	At        time.Time
	Operation string
	Request   json.RawMessage `json:",omitempty"`
	Task      string          `json:",omitempty"`
	Mishap    mishap          `json:",omitzero"`
	Cluster   string          `json:",omitempty"`
}

// mishap is what befalls a task, whatever its command says.
type mishap struct {
	StartError   string `json:",omitempty"`
	StuckPending bool   `json:",omitempty"`
	OutOfMemory  bool   `json:",omitempty"`
}

type recorder struct {
	*sandbox.Sandbox
	calls  []ecsCall
	tokens []string
	// instances are the ARNs of the account's, in the order in which they joined.
	instances []string
	// mishaps befall the next task of a run; befell has them by task.
	mishaps, befell map[string]mishap
}

// newRecorder sets up the account that the tests set up too.
func newRecorder(parameters map[string]string) *recorder {
	r := &recorder{
		Sandbox: must(sandbox.New(localaws.Options{Seed: 1}, parameters)),
		mishaps: map[string]mishap{}, befell: map[string]mishap{},
	}
	r.Observe = r.observe
	r.ECS.Script = r.script
	r.ECS.StopDelay = 30 * time.Second
	r.instances = []string{r.AddSlots("batch", 10), r.AddSlots("narrow", 2), r.AddSlots("paused", 1)}
	r.ECS.AddCluster(localecs.Cluster{Name: "full"})
	r.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true})
	r.ECS.AddCluster(localecs.Cluster{Name: "at-maximum", ManagedScaling: true})
	must(0, r.AddDefinition("job", 0))
	return r
}

func (r *recorder) script(task *localecs.Task) localecs.Behaviour {
	id := task.Env["ECSQ_RUN_ID"]
	b := localecs.DefaultScript(task)
	m := r.mishaps[id]
	delete(r.mishaps, id)
	r.befell[task.ARN] = m
	b.StartError = m.StartError
	b.StuckPending = m.StuckPending
	b.OutOfMemory = m.OutOfMemory
	return b
}

func (r *recorder) observe(call *localaws.Call, reply []byte, err error) {
	if err != nil {
		return
	}
	made := ecsCall{At: r.Clock.Now(), Operation: call.Operation, Request: call.Body}
	switch call.Operation {
	case "RegisterTaskDefinition", "CreateCluster", "DeleteCluster", "StopTask":
		r.calls = append(r.calls, made)
	case "RunTask":
		var out struct{ Tasks []struct{ TaskArn string } }
		must(0, json.Unmarshal(reply, &out))
		if len(out.Tasks) == 0 {
			return
		}
		made.Task = out.Tasks[0].TaskArn
		made.Mishap = r.befell[made.Task]
		if !slices.ContainsFunc(r.calls, func(c ecsCall) bool { return c.Task == made.Task }) {
			r.calls = append(r.calls, made)
		}
	}
}

// send asks for a task of the definition "job".
func (r *recorder) send(id, cluster string, keys ...string) {
	head := fmt.Sprintf(`{"id":%q,"cluster":%q,"taskDefinition":"job"`, id, cluster)
	r.sendRaw(strings.Join(append([]string{head}, keys...), ",") + "}")
}

func (r *recorder) sendRaw(bodies ...string) { must(r.Send(bodies...)) }

func (r *recorder) cancel(id string) { r.sendRaw(fmt.Sprintf(`{"cancel":%q}`, id)) }

// taskToken returns the key of a request that Step Functions waits for.
func (r *recorder) taskToken() string {
	r.tokens = append(r.tokens, r.StepFunctions.NewToken())
	return fmt.Sprintf(`"taskToken":%q`, r.tokens[len(r.tokens)-1])
}

func (r *recorder) taskOf(id string) string {
	for _, task := range r.ECS.Tasks() {
		if task.Env["ECSQ_RUN_ID"] == id {
			return task.ARN
		}
	}
	return ""
}

func (r *recorder) interrupt(id string) {
	r.calls = append(r.calls, ecsCall{At: r.Clock.Now(), Operation: "Interrupt", Task: r.taskOf(id)})
	r.ECS.Interrupt(r.taskOf(id))
}

func (r *recorder) join(cluster string) {
	r.calls = append(r.calls, ecsCall{At: r.Clock.Now(), Operation: "Join", Cluster: cluster})
	r.instances = append(r.instances, r.AddSlots(cluster, 1))
}

// fault sets what goes wrong with the calls of an operation that mention a text.
func (r *recorder) fault(operation, mention string, fault localaws.Fault) {
	others := r.Intercept
	r.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation == operation && bytes.Contains(call.Body, []byte(mention)) {
			return fault
		}
		if others != nil {
			return others(call)
		}
		return localaws.Fault{}
	}
}

func (r *recorder) loseEvents() {
	r.Events.Deliveries = func(detailType string, _ []byte) []time.Duration {
		if strings.HasPrefix(detailType, "ECS") {
			return nil
		}
		return []time.Duration{0}
	}
}

// await lets time pass in steps shorter than a call, so that it misses no write.
func (r *recorder) await(what string, reached func() bool) {
	for start := r.Clock.Now(); !reached(); r.Pass(4 * time.Millisecond) {
		if r.Clock.Now().Sub(start) > 10*time.Minute {
			log.Fatalf("never saw %s in\n%s", what, r.snapshot())
		}
	}
}

// until waits for a run's stored state to match a pattern.
func (r *recorder) until(id, pattern string) {
	wanted := regexp.MustCompile(pattern)
	key := string(run.KeyOf(id))
	r.await(id+" with "+pattern, func() bool {
		var stored struct{ State struct{ S string } }
		if item := r.item(key, "run"); item != nil {
			must(0, json.Unmarshal(item, &stored))
		}
		return wanted.MatchString(stored.State.S)
	})
}

func (r *recorder) item(pk, sk string) json.RawMessage {
	var out struct{ Item json.RawMessage }
	get := fmt.Appendf(nil, `{"TableName":%q,"Key":{"pk":{"S":%q},"sk":{"S":%q}}}`, r.Stack.Outputs["TableName"], pk, sk)
	must(0, json.Unmarshal(must(r.Dynamo.Operations()["GetItem"](get)), &out))
	return out.Item
}

func (r *recorder) bodies(queue string) (bodies []string) {
	for _, m := range r.SQS.Messages(r.Stack.QueueURL(queue)) {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

// snapshot is the stack as if all its invocations died now.
func (r *recorder) snapshot() []byte {
	var items []json.RawMessage
	for _, item := range r.Dynamo.Items(r.Stack.Outputs["TableName"]) {
		items = append(items, r.item(item["pk"].S, item["sk"].S))
	}
	return fmt.Appendf(nil, "{\"At\":%s%s%s%s%s%s%s}\n", must(json.Marshal(r.Clock.Now())),
		list("Instances", r.instances), list("ECSCalls", r.calls), list("TaskTokens", r.tokens), list("Items", items),
		list("Requests", r.bodies("Queue")), list("Wakes", r.bodies("WakeQueue")))
}

// list is a further key of a JSON object, with one element a line.
func list[T any](key string, elements []T) string {
	if len(elements) == 0 {
		return ""
	}
	var lines []string
	for _, element := range elements {
		lines = append(lines, string(must(json.Marshal(element))))
	}
	return fmt.Sprintf(",\n%q:[\n%s\n]", key, strings.Join(lines, ",\n"))
}
