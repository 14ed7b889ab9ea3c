// Command record prints a stack in mid-flight, as this release's handlers leave it.
//
// Run it once for each new format, into a new file. Never replace a file that
// is there: it stands for records in users' tables.
//
//	go run ./shared/internal/store/testdata/record > shared/internal/store/testdata/formatN.json
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/localaws"
	"ecsq/shared/internal/localaws/localecs"
	"ecsq/shared/internal/run"
	"ecsq/shared/internal/sandbox"
	"ecsq/shared/internal/wake"
)

type ecsCall struct {
	Operation string
	Request   json.RawMessage
	Task      string `json:",omitempty"`
}

type recording struct {
	At       time.Time
	ECSCalls []ecsCall
	Items    []json.RawMessage
	Requests []string
	Wakes    []string

	wakeKinds map[[3]bool]bool
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	box := must(sandbox.New(localaws.Options{Seed: 1}, nil))
	defer box.Close()
	r := &recording{wakeKinds: map[[3]bool]bool{}}
	box.Observe = r.observe
	play(box)
	r.finish(box)
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", " ")
	must(0, out.Encode(r))
}

func play(box *sandbox.Sandbox) {
	send := func(id, cluster, keys string) {
		must(box.Send(fmt.Sprintf(`{"id":%q,"cluster":%q,"taskDefinition":"job",%s}`, id, cluster, keys)))
	}
	box.AddSlots("batch", 10)
	box.AddSlots("narrow", 2)
	box.AddSlots("paused", 1)
	box.ECS.AddCluster(localecs.Cluster{Name: "full"})
	must(0, box.AddDefinition("job", 0))
	now := run.At(box.Clock.Now())
	must(box.Store.EditPauses(context.Background(), func(p run.Pauses) run.Pauses {
		return p.Begin("", now.Add(-time.Hour)).End("", now.Add(-time.Minute)).Begin("paused", now)
	}))

	send("succeeded", "batch", `"command":["true"],"startedBy":"airflow"`)
	send("failed", "batch", `"command":["exit","3"]`)
	send("invalid", "batch", `"nope":1`)
	send("running", "batch", `"command":["sleep","200"],"name":"nightly","limit":{"key":"db","max":1},"timeout":"5m","tags":{"team":"ml"}`)
	send("waiting", "full", `"priority":7,"fallback":[{"after":"1h","cluster":"batch"}]`)
	send("paused", "paused", `"command":["true"]`)
	send("array", "narrow", `"count":6,"command":["sleep","30"]`)
	send("stopping", "batch", `"command":["sleep","9999"]`)
	must(box.Send(`{"cancel":"overtaken"}`, `{"id":"cluster","image":"example/dask","cpu":1024,"memory":2048,"roles":[`+
		`{"name":"scheduler","command":["sleep","200"]},`+
		`{"name":"worker","count":2,"min":1,"command":["sleep","9999"],"env":{"SCHEDULER":"${ECSQ_LEADER_ADDRESS}"}}]}`))
	box.Pass(5 * time.Second)
	send("limited", "batch", `"limit":{"key":"db","max":1}`)
	box.Pass(35 * time.Second)

	send("retrying", "batch", `"command":["exit","3"],"retries":1,"retryOn":["Interrupted",3]`)
	box.Events.FailEntry = func() bool { return true }
	send("unpublished", "batch", `"command":["true"]`)
	box.ECS.StopDelay = time.Minute
	must(box.Send(`{"cancel":"stopping"}`))
	box.Pass(4 * time.Second)

	// One task starts unheard of, and the other's launch never reaches ECS.
	box.Events.Deliveries = func(string, []byte) []time.Duration { return nil }
	box.Intercept = func(call *localaws.Call) localaws.Fault {
		mentions := func(id string) bool { return call.Operation == "RunTask" && strings.Contains(string(call.Body), id) }
		return localaws.Fault{LoseReply: mentions("unsure"), DieBefore: mentions("launching")}
	}
	send("unsure", "batch", fmt.Sprintf(`"command":["sleep","60"],"taskToken":%q`, box.StepFunctions.NewToken()))
	box.Pass(800 * time.Millisecond)
	send("launching", "batch", `"command":["true"],"cpu":512`)
	box.Pass(500 * time.Millisecond)
}

// observe keeps the calls that changed ECS, and one wake of each kind.
func (r *recording) observe(call *localaws.Call, reply []byte, err error) {
	if err != nil {
		return
	}
	switch call.Operation {
	case "RegisterTaskDefinition", "CreateCluster", "StopTask":
		r.ECSCalls = append(r.ECSCalls, ecsCall{Operation: call.Operation, Request: call.Body})
	case "RunTask":
		var out struct{ Tasks []struct{ TaskArn string } }
		if must(0, json.Unmarshal(reply, &out)); len(out.Tasks) > 0 {
			r.ECSCalls = append(r.ECSCalls, ecsCall{call.Operation, call.Body, out.Tasks[0].TaskArn})
		}
	case "SendMessage":
		var in struct{ MessageBody string }
		must(0, json.Unmarshal(call.Body, &in))
		w, isWake := wake.Parse(in.MessageBody)
		if kind := [3]bool{w.Run != "", w.Line != "", w.Scope != ""}; isWake && !r.wakeKinds[kind] {
			r.wakeKinds[kind], r.Wakes = true, append(r.Wakes, in.MessageBody)
		}
	}
}

func (r *recording) finish(box *sandbox.Sandbox) {
	r.At = box.Clock.Now()
	for _, task := range box.ECS.Tasks() {
		if task.LastStatus == "STOPPED" {
			r.ECSCalls = slices.DeleteFunc(r.ECSCalls, func(call ecsCall) bool { return call.Task == task.ARN })
		}
	}
	for _, m := range box.SQS.Messages(box.Stack.QueueURL("Queue")) {
		r.Requests = append(r.Requests, m.Body)
	}
	table := box.Stack.Outputs["TableName"]
	for _, item := range box.Dynamo.Items(table) {
		var out struct{ Item json.RawMessage }
		get := fmt.Appendf(nil, `{"TableName":%q,"Key":{"pk":{"S":%q},"sk":{"S":%q}}}`, table, item["pk"].S, item["sk"].S)
		must(0, json.Unmarshal(must(box.Dynamo.Operations()["GetItem"](get)), &out))
		r.Items = append(r.Items, out.Item)
	}
}
