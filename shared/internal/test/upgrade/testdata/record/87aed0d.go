package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/proxy"
	"ecsq/shared/internal/proxy/proxytest"
	"ecsq/shared/internal/service"
)

// scenarios each take a new stack to the moment that is recorded under their name.
var scenarios = map[string]func(*recorder){
	"stand-ins": standIns, "leases": leases, "dependents": dependents, "items": items, "shares": shares,
	"changed": changed, "messages": messages, "hold": hold, "roles-assembling": rolesAssembling,

	// The cluster is growing, so ECS has been given every task.
	"window-wide": func(r *recorder) {
		fillScaling(r)
		r.send("wide", "scaling", `"count":7`, sleep(30))
		r.Pass(10 * time.Second)
		r.join("scaling")
		r.Pass(15 * time.Second)
	},
	// The cluster has not grown, so ECS has only a few.
	"window-narrow": func(r *recorder) {
		fillScaling(r)
		r.send("narrowed", "scaling", `"count":4`)
		r.Pass(20 * time.Second)
	},
}

// parameters are the stack's, where a scenario needs others than the defaults.
var parameters = map[string]map[string]string{}

var ctx = context.Background()

func sleep(seconds int) string { return fmt.Sprintf(`"command":["sleep","%d"]`, seconds) }

func slots(n int) string { return fmt.Sprintf(`"cpu":%d,"memory":%d`, n*1024, n*2048) }

func lease(key, span string) string { return fmt.Sprintf(`"lease":{"key":%q,"for":%q}`, key, span) }

// roles is a leader that exits after some seconds, and workers that don't.
func roles(seconds, workers int) string {
	return fmt.Sprintf(`"roles":[{"name":"leader",%s},{"name":"worker","count":%d,%s}]`, sleep(seconds), workers, sleep(9999))
}

func (r *recorder) operator() *service.Service {
	return must(service.Open(ctx, r.Platform(), r.Stack.Name))
}

func (r *recorder) proxy(keys proxy.Keys) (*proxy.Proxy, *ecs.Client) {
	p := proxy.New(r.operator(), proxy.Options{Secret: "secret", Keys: keys, Notice: func(string, ...any) {}})
	return p, ecs.NewFromConfig(proxytest.Through(r.Config(), func() *proxy.Proxy { return p }))
}

// runTask is a launcher's call. Its token is also its startedBy, for the tests to know it by.
func runTask(launcher *ecs.Client, token, cluster, seconds string) *string {
	return must(launcher.RunTask(ctx, &ecs.RunTaskInput{
		ClientToken: &token, StartedBy: &token, Cluster: &cluster, TaskDefinition: aws.String("job"),
		Tags:      []types.Tag{{Key: aws.String("team"), Value: aws.String("ml")}},
		Overrides: &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{{Name: aws.String("app"), Command: []string{"sleep", seconds}}}},
	})).Tasks[0].TaskArn
}

// fillScaling gives the cluster "scaling" an instance that is full.
func fillScaling(r *recorder) {
	r.join("scaling")
	r.send("blocker", "scaling", sleep(200))
	r.until("blocker", "RUNNING")
}

func standIns(r *recorder) {
	p, launcher := r.proxy(nil)
	_, leased := r.proxy(proxy.Keys{"lease.key": "proxy-killed", "lease.for": "2m"})
	runTask(launcher, "closed", "batch", "1")
	runTask(launcher, "running", "batch", "300")
	runTask(launcher, "waiting", "full", "1")
	runTask(leased, "leased", "batch", "9999")
	stopping := runTask(launcher, "stopping", "batch", "9999")
	r.Pass(30 * time.Second)
	watching, stop := context.WithCancel(ctx)
	r.Clock.After(time.Second, stop)
	p.Watch(watching)
	must(launcher.StopTask(ctx, &ecs.StopTaskInput{Cluster: aws.String("batch"), Task: stopping, Reason: aws.String("no longer needed")}))
	r.Pass(2 * time.Second)
	r.PausePollers(true)
	runTask(launcher, "in-flight", "batch", "1")
}

func leases(r *recorder) {
	r.send("lapsed", "batch", lease("gone", "1m"), sleep(9999))
	r.send("saved", "batch", lease("late", "20m"), sleep(31*60))
	r.send("kept", "batch", lease("laptop", "1h"), sleep(20*60))
	r.Pass(14 * time.Minute)
	dying := lease("laptop", "2m")
	r.send("running", "batch", dying, sleep(9999))
	r.send("waiting", "full", dying, slots(16))
	r.send("array", "narrow", dying, `"count":3`, sleep(9999))
	r.send("blocked", "batch", dying, `"dependsOn":["saved"]`)
	r.sendRaw(`{"renew":"laptop"}`)
	r.Pass(time.Minute)
	r.PausePollers(true)
	r.sendRaw(`{"renew":"late"}`)
}

func dependents(r *recorder) {
	r.send("met", "batch")
	r.send("failed", "batch", `"command":["exit","3"]`)
	r.send("doomed", "batch", `"dependsOn":["failed"]`)
	r.send("first", "batch", sleep(200))
	r.send("second", "batch", `"dependsOn":["met","first"]`)
	r.send("third", "batch", `"dependsOn":[{"id":"second","on":"end"}]`)
	r.send("unneeded", "batch", `"dependsOn":[{"id":"first","on":"failure"}]`)
	r.send("orphan", "batch", `"dependsOn":["never-sent"]`)
	r.send("convert", "narrow", `"count":2`, sleep(200))
	r.send("check", "batch", `"count":2`, `"dependsOn":[{"id":"convert","each":true}]`)
	r.send("untold", "batch", sleep(40))
	r.send("unaware", "batch", `"dependsOn":["untold"]`)
	r.Pass(30 * time.Second)
	r.fault("Query", "dependents#", localaws.Fault{DieBefore: true})
	r.until("untold", `"finishedAt"`)
}

func items(r *recorder) {
	r.send("files", "paused", `"items":["a.csv","b c.csv","ü.csv"]`, sleep(60))
	r.send("unopened", "batch", `"items":["x","y"]`, `"dependsOn":["files"]`)
	r.sendRaw(`{"itemPage":["one","two"]}`)
	r.Pass(20 * time.Second)
	r.PausePollers(true)
	r.send("paged", "batch", fmt.Sprintf(`"itemPages":[%q,%q]`, run.ItemPageOf([]string{"one", "two"}), run.ItemPageOf([]string{"three"})))
	r.sendRaw(`{"itemPage":["three"]}`)
}

func shares(r *recorder) {
	operator := r.operator()
	must(operator.SetShare(ctx, "bio", func(s *run.Share) { *s = run.Share{MaxRunning: 1, MaxCPU: 4096} }))
	must(operator.SetShare(ctx, "ml", func(s *run.Share) { s.Weight = 3 }))
	must(operator.Pause(ctx, run.Scope{Share: "idle"}))
	r.send("counted", "batch", `"share":"bio"`, sleep(200))
	r.Pass(5 * time.Second)
	r.send("capped", "batch", `"share":"bio"`)
	r.send("paused", "batch", `"share":"idle"`)
	r.send("ml", "narrow", `"share":"ml"`, `"count":3`, sleep(40))
	r.send("web", "narrow", `"share":"web"`, `"count":3`, sleep(40))
	r.Pass(70 * time.Second)
}

// changed has the runs that differ from their requests.
func changed(r *recorder) {
	r.mishaps["raised"] = mishap{OutOfMemory: true}
	r.send("raised", "batch", `"memory":2048,"maxMemory":4096`, sleep(30))
	r.send("original", "batch", `"command":["exit","3"]`)
	r.send("ahead", "full", slots(4), sleep(10), `"maxMemory":16384`)
	r.send("promoted", "full", slots(4), sleep(10))
	r.send("resized", "batch", roles(200, 1))
	r.send("refused", "batch", `"nope":1`)
	r.Pass(30 * time.Second)
	r.send("again", "batch", `"retryOf":"original"`)
	r.sendRaw(`{"update":"promoted","priority":5}`, `{"update":"resized","roles":{"worker":2}}`, `{"update":"overtaken","priority":7}`)
	r.until("raised", `"attempt":2`)
	r.Pass(10 * time.Second)
}

// messages stops the pollers, so that all that is sent stays in flight.
func messages(r *recorder) {
	r.send("leaving", "paused", sleep(40), `"timeout":"5m"`)
	r.Pass(5 * time.Second)
	r.send("behind", "paused")
	r.send("resized", "batch", roles(400, 1))
	r.send("running", "batch", sleep(600))
	r.Pass(20 * time.Second)
	r.PausePollers(true)
	r.Pass(2 * time.Minute)
	must(r.operator().SetShare(ctx, "ml", func(s *run.Share) { s.Weight = 2 }))
	must(0, r.operator().Cancel(ctx, "running"))
	r.sendRaw(`{"update":"resized","roles":{"worker":2}}`)
	r.send("behind", "paused")
	r.send("new", "batch", `"share":"ml"`, `"dependsOn":["behind"]`, lease("laptop", "1h"))
}

// hold leaves a slot idle for a large run, which a small one behind it would fit.
func hold(r *recorder) {
	r.send("short", "narrow", sleep(660))
	r.send("long", "narrow", sleep(900))
	r.Pass(5 * time.Second)
	r.send("large", "narrow", slots(2), sleep(60))
	r.Pass(5 * time.Second)
	r.send("small", "narrow", sleep(600))
	r.Pass(650 * time.Second)
	r.until("short", "SUCCEEDED")
	r.await("a hold", func() bool { return strings.Contains(string(r.snapshot()), `\"hold\":`) })
	r.Pass(10 * time.Second)
}

// rolesAssembling has room for a leader and two of its four workers.
func rolesAssembling(r *recorder) {
	r.send("blocker", "batch", slots(7), sleep(120))
	r.until("blocker", "RUNNING")
	r.send("half", "batch", roles(300, 4))
	r.Pass(15 * time.Second)
	r.send("next", "batch", roles(300, 1))
	r.Pass(15 * time.Second)
}
