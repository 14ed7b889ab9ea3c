package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
)

// scenarios each take a new stack to the moment that is recorded under their name.
var scenarios = map[string]func(*recorder){
	"ended": ended, "owed": owed, "waiting": waiting, "messages": messages,
	"backoff": backoff, "unsure": unsure, "started": started, "stopping": stopping, "fallback": fallback,

	"launching": func(r *recorder) {
		r.loseEvents()
		r.send("sent", "batch", sleep(60))
		r.await("a task", func() bool { return r.taskOf("sent") != "" })
		r.send("unsent", "narrow")
		r.until("unsent", `"phase":"launching"`)
	},
	"definition-leased": func(r *recorder) {
		r.fault("RegisterTaskDefinition", "", localaws.Fault{DieAfter: true})
		r.sendRaw(onFargate("registrar"))
		r.Pass(time.Second)
		r.sendRaw(onFargate("follower"))
		r.until("follower", "being registered")
	},
	"flowing": func(r *recorder) {
		r.send("paced", "batch", `"count":20`)
		r.await("a flowing line", func() bool { return strings.Contains(strings.Join(r.bodies("WakeQueue"), ""), "flowing") })
	},

	"roles-assembling": func(r *recorder) {
		r.send("blocker", "narrow", sleep(60))
		r.until("blocker", "RUNNING")
		r.send("short", "narrow", roles(300, `"count":1`))
		r.until("short", `"shortSince"`)
		r.send("first", "batch", roles(300, `"count":2`))
		r.until("first", `"assembly"`)
		r.send("second", "batch", roles(300, `"count":2`))
		r.until("second", `"aside":"assembly"`)
	},
	"roles-giving-back": func(r *recorder) { starve(r, `"halting":true`) },
	"roles-gave-back":   func(r *recorder) { starve(r, `"giveBacks":1`) },
	"roles-running": func(r *recorder) {
		r.send("partial", "narrow", roles(300, `"count":3,"min":1`))
		r.send("mixed", "batch", `"startRetries":0,"roles":[{"name":"leader",`+sleep(300)+`},`+
			`{"name":"worker","count":2,"min":1,"command":["exit","${ECSQ_INDEX}"]}]`)
		r.sendRaw(ownCluster("own", 300))
		r.Pass(30 * time.Second)
	},
	"cluster-creating": func(r *recorder) {
		r.fault("CreateCluster", "", localaws.Fault{DieAfter: true})
		r.sendRaw(ownCluster("created", 300))
		r.Pass(2 * time.Second)
		r.sendRaw(ownCluster("uncreated", 300))
		r.until("uncreated", `"createUntil"`)
	},
	"cluster-owed": func(r *recorder) {
		r.sendRaw(ownCluster("deleted", 20))
		r.until("deleted", `"deleted":true`)
		r.fault("DeleteCluster", "", localaws.Fault{DieBefore: true})
		r.sendRaw(ownCluster("undeleted", 20))
		r.until("undeleted", `^[^[]*"status":"SUCCEEDED"`)
		r.Pass(time.Second)
	},

	"array-opened": func(r *recorder) {
		r.send("indexed", "narrow", `"indexes":[3,10,11,40]`, sleep(30), `"limit":{"key":"tiles","max":1}`)
		r.until("indexed#3", "SUCCEEDED")
		r.fault("PutItem", "unwritten#2", localaws.Fault{DieBefore: true})
		r.send("unwritten", "batch", `"count":4`)
		r.until("unwritten", `"opened":4`)
		r.Pass(50 * time.Millisecond)
	},
	"array-windows": func(r *recorder) {
		r.send("wide", "full", `"count":510`)
		r.until("wide", `"written":500`)
	},
	"array-cancelling": func(r *recorder) {
		r.send("swept", "narrow", `"count":4`, sleep(9999))
		r.send("unswept", "paused", `"count":3`, sleep(9999))
		r.Pass(20 * time.Second)
		r.cancel("swept")
		r.until("swept", `"swept":4`)
		r.cancel("unswept")
		r.until("unswept", `"ending"`)
	},
}

// parameters are the stack's, where a scenario needs others than the defaults.
var parameters = map[string]map[string]string{"flowing": {"LaunchRateShare": "1"}}

func sleep(seconds int) string { return fmt.Sprintf(`"command":["sleep","%d"]`, seconds) }

func onFargate(id string, keys ...string) string {
	head := fmt.Sprintf(`{"id":%q,"cluster":"batch","image":"example/app","launchType":"FARGATE"`, id)
	return strings.Join(append([]string{head}, keys...), ",") + "}"
}

// roles is a leader that exits after some seconds, and workers that don't.
func roles(seconds int, workers string) string {
	return fmt.Sprintf(`"roles":[{"name":"leader",%s},{"name":"worker",%s,%s}]`, sleep(seconds), workers, sleep(9999))
}

func ownCluster(id string, seconds int) string {
	return fmt.Sprintf(`{"id":%q,"image":"example/dask","cpu":1024,"memory":2048,%s}`, id,
		roles(seconds, `"count":2,"env":{"LEADER":"${ECSQ_LEADER_ADDRESS}"}`))
}

func refusal(code, message string) localaws.Fault {
	return localaws.Fault{Error: wire.Errorf(code, "%s", message)}
}

// phantom is a reply of RunTask with a task that ECS will never know again.
var phantom = localaws.Fault{Reply: []byte(`{"failures":[],"tasks":[{"lastStatus":"PENDING","desiredStatus":"RUNNING","version":1,` +
	`"taskArn":"arn:aws:ecs:us-east-1:123456789012:task/batch/00000000000000000000000000000000"}]}`)}

func ended(r *recorder) {
	r.mishaps["out-of-memory"] = mishap{OutOfMemory: true}
	r.mishaps["launch-timeout"] = mishap{StuckPending: true}
	r.mishaps["start-failed"] = mishap{StartError: "CannotPullContainerError: pull image manifest has been retried 1 time(s): not found"}
	r.fault("RunTask", `"lost"`, phantom)
	r.send("succeeded", "batch", `"startedBy":"airflow"`, `"retryOf":"earlier"`, `"tags":{"team":"ml"}`)
	r.send("exit-code", "batch", `"command":["exit","3"]`)
	r.send("out-of-memory", "batch")
	r.send("interrupted", "batch", sleep(9999))
	r.send("stopped", "batch", sleep(9999))
	r.send("cancelled", "batch", sleep(9999), `"name":"nightly"`)
	r.send("timeout", "batch", sleep(9999), `"timeout":"10s"`)
	r.send("launch-timeout", "batch", `"launchTimeout":"1m"`)
	r.send("start-failed", "batch", `"startRetries":0`)
	r.send("lost", "batch")
	r.send("wait-timeout", "full", `"maxWait":"1m"`)
	r.send("launch-refused", "no-such-cluster")
	r.send("invalid", "batch", `"nope":1`)
	r.send("array", "narrow", `"count":2`, `"command":["exit","${ECSQ_INDEX}"]`)
	r.sendRaw(`{"id":"no-definition","cluster":"batch","taskDefinition":"no-such-family"}`)
	r.Pass(30 * time.Second)
	r.send("name-in-use", "batch", `"name":"nightly"`)
	r.Pass(5 * time.Second)
	r.interrupt("interrupted")
	stop := fmt.Appendf(nil, `{"cluster":"batch","task":%q}`, r.taskOf("stopped"))
	r.observe(&localaws.Call{Operation: "StopTask", Body: stop}, must(r.ECS.Operations()["StopTask"](stop)), nil)
	r.cancel("cancelled")
	r.Pass(15 * time.Minute)
}

func owed(r *recorder) {
	r.Events.FailEntry = func() bool { return true }
	r.fault("SendTaskSuccess", "", refusal("ThrottlingException", "Rate exceeded"))
	r.fault("SendTaskFailure", "", refusal("ThrottlingException", "Rate exceeded"))
	r.send("success", "batch", r.taskToken())
	r.send("success", "batch", r.taskToken())
	r.send("failure", "batch", `"command":["exit","3"]`, r.taskToken())
	r.send("refusal", "batch", `"nope":1`, r.taskToken())
	r.send("awaited", "batch", sleep(200), r.taskToken())
	r.Pass(40 * time.Second)
}

func waiting(r *recorder) {
	const large = `"cpu":4096,"memory":8192`
	now := run.At(r.Clock.Now())
	must(r.Store.EditPauses(context.Background(), func(p run.Pauses) run.Pauses { return p.Begin("paused", now) }))
	r.ECS.FargateQuota = 1
	r.fault("RunTask", `"throttled"`, refusal("ThrottlingException", "Rate exceeded"))
	r.send("holder", "batch", sleep(200), `"name":"nightly"`, `"limit":{"key":"db","max":1}`)
	r.sendRaw(onFargate("on-fargate", sleep(200)))
	r.send("large-low", "full", large, sleep(60), `"priority":-5`)
	r.Pass(5 * time.Second)
	r.send("large", "full", large, sleep(60))
	r.send("large-high", "full", large, sleep(60), `"priority":9`)
	r.send("small", "full", `"cpu":256,"memory":512`, `"priority":3`)
	r.send("family", "full")
	r.sendRaw(`{"id":"revision","cluster":"full","taskDefinition":"job:1"}`)
	r.send("compressed", "full", fmt.Sprintf(`"env":{"PADDING":%q}`, strings.Repeat("long ", 400)))
	r.sendRaw(`{"id":"inline","cluster":"full","taskDefinition":{"family":"report","containerDefinitions":[` +
		`{"name":"app","image":"example/report","cpu":512,"memory":1024},{"name":"cache","image":"example/cache","memory":256,"essential":false}]}}`)
	r.send("too-large", "full", `"cpu":16384,"memory":32768`, `"maxWait":"10m"`)
	r.send("limited", "batch", `"limit":{"key":"db","max":1}`)
	r.send("paused", "paused")
	r.send("throttled", "narrow")
	r.send("unplaced", "scaling")
	r.sendRaw(onFargate("for-fargate"))
	r.Pass(20 * time.Second)
}

// messages stops the pollers, so that all that is sent stays in flight.
func messages(r *recorder) {
	r.ECS.FargateQuota = 1
	r.send("running", "batch", sleep(600))
	r.send("holder", "narrow", sleep(40), `"limit":{"key":"db","max":1}`, `"timeout":"5m"`)
	r.send("beside", "narrow", sleep(40))
	r.sendRaw(onFargate("on-fargate", sleep(40)))
	r.send("array", "full", `"count":2`, sleep(600))
	r.cancel("overtaken")
	r.Pass(10 * time.Second)
	r.send("limited", "batch", `"limit":{"key":"db","max":1}`)
	r.send("behind", "narrow")
	r.sendRaw(onFargate("for-fargate"))
	r.Pass(2 * time.Second)
	r.send("abandoned", "paused")
	r.fault("RunTask", `"abandoned"`, localaws.Fault{DieBefore: true})
	r.Pass(10 * time.Second)

	r.PausePollers(true)
	r.Pass(3 * time.Minute)
	r.send("new", "batch")
	r.send("overtaken", "batch")
	r.send("invalid", "batch", `"nope":1`)
	r.send("beside", "narrow", sleep(40))
	r.sendRaw(`{"Type":"Notification","MessageId":"enveloped","TopicArn":"arn:aws:sns:us-east-1:123456789012:jobs",` +
		`"Message":"{\"cluster\":\"batch\",\"taskDefinition\":\"job\"}"}`)
	r.cancel("running")
	r.cancel("array#1")
}

func backoff(r *recorder) {
	r.mishaps["relaunch"] = mishap{StartError: "ResourceInitializationError: failed to configure ENI: i/o timeout"}
	r.mishaps["late-miss"] = mishap{StartError: "TaskFailedToStart: RESOURCE:MEMORY"}
	r.fault("RunTask", `"doubt"`, refusal("ClientException", "ECS was unable to assume the role 'job' that was provided for this task."))
	r.send("retry", "batch", `"command":["exit","3"]`, `"retries":1`, `"limit":{"key":"db","max":1}`)
	r.send("relaunch", "batch")
	r.send("late-miss", "narrow")
	r.send("doubt", "paused")
	r.until("retry", `"attempt":2`)
	r.until("relaunch", `"failures":1`)
	r.until("late-miss", `"lateMisses":1`)
}

func unsure(r *recorder) {
	r.loseEvents()
	r.fault("RunTask", "-made", localaws.Fault{LoseReply: true})
	r.fault("RunTask", "-unmade", localaws.Fault{Error: &wire.Error{Status: 500, Code: "ServerException", Message: "Service Unavailable."}})
	r.send("rebuffed-made", "batch", sleep(60))
	r.send("rebuffed-unmade", "batch", sleep(60), `"cpu":512`)
	r.until("rebuffed-made", `"unsureAt"`)
	r.until("rebuffed-unmade", `"unsureAt"`)
	r.fault("RunTask", "rebuffed-", refusal("AccessDeniedException", "User is not authorized to perform: ecs:RunTask"))
	r.until("rebuffed-made", `"rebuffed":true`)
	r.until("rebuffed-unmade", `"rebuffed":true`)
	r.send("unsure-made", "narrow", sleep(60))
	r.send("unsure-unmade", "paused", sleep(60))
	r.until("unsure-made", `"unsureAt"`)
	r.until("unsure-unmade", `"unsureAt"`)
}

func started(r *recorder) {
	r.mishaps["stuck"] = mishap{StuckPending: true}
	r.fault("RunTask", `"forgotten"`, phantom)
	r.ECS.MissingFor = func() time.Duration { return time.Hour }
	r.send("missing", "batch", sleep(600))
	r.until("missing", "RUNNING")
	r.ECS.MissingFor = nil
	r.send("forgotten", "batch")
	r.send("stuck", "batch", `"startRetries":0`)
	r.send("running", "batch", sleep(600))
	r.send("overdue", "batch", sleep(9999), `"timeout":"12m"`)
	r.until("missing", `"missingSince"`)
	r.until("forgotten", `"missingSince"`)
	r.send("starting", "batch")
	r.until("starting", `"phase":"starting"`)
}

func stopping(r *recorder) {
	const timeout = `"timeout":"10s"`
	r.send("cancelled", "batch", sleep(9999))
	r.send("unstopped", "batch", sleep(9999))
	r.send("timeout", "batch", sleep(9999), timeout)
	r.send("to-retry", "batch", sleep(9999), timeout, `"retries":1`)
	r.send("last-attempt", "batch", sleep(9999), timeout, `"retries":1`, `"retryOn":["ExitCode"]`)
	r.send("leader-done", "batch", roles(15, `"count":2`))
	r.until("leader-done", `"ending"`)
	r.until("last-attempt", `"ending"`)
	r.cancel("cancelled")
	r.cancel("last-attempt")
	r.Pass(2 * time.Second)
	r.cancel("unstopped")
	r.until("unstopped", `"ending"`)
}

func fallback(r *recorder) {
	const toBatch = `"fallback":[{"after":"10s","cluster":"batch"}]`
	r.send("ahead", "at-maximum", `"fallback":[{"after":"5m","cluster":"batch"}]`)
	r.send("waiting", "full", `"fallback":[{"after":"10s","launchType":"EC2"}]`)
	r.send("running", "full", sleep(200), toBatch)
	r.send("withdrawing", "at-maximum", toBatch)
	r.Pass(10 * time.Second)
	r.send("to-withdraw", "at-maximum", toBatch)
	r.until("to-withdraw", `"option":1`)
}

// starve leaves a multi-role run without room for its worker until it gives up.
func starve(r *recorder, moment string) {
	r.send("blocker", "narrow", sleep(225))
	r.until("blocker", "RUNNING")
	r.send("starved", "narrow", roles(300, `"count":1`))
	r.until("starved", moment)
}
