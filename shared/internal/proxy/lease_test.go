package proxy_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/proxy"
)

// keepLease lets the present proxy live for a while.
func (r *rig) keepLease(d time.Duration) {
	ctx, stop := context.WithCancel(r.ctx)
	r.Clock.After(d, stop)
	r.proxy.KeepLease(ctx)
}

func (r *rig) statuses(arns ...string) (statuses []string) {
	for _, arn := range arns {
		statuses = append(statuses, *r.describe(arn).LastStatus)
	}
	return statuses
}

func TestRunsEndWithTheProxyThatHoldsTheirLease(t *testing.T) {
	for name, c := range map[string]struct {
		keys   proxy.Keys
		end    func(*rig)
		within time.Duration
	}{
		"it exits":                 {nil, func(r *rig) { r.Must(r.proxy.EndLease(r.ctx)) }, 10 * time.Second},
		"it is killed":             {nil, func(*rig) {}, 200 * time.Second},
		"with the shortest lease":  {proxy.Keys{"lease.for": "1m"}, func(*rig) {}, 140 * time.Second},
		"with an empty lease":      {proxy.Keys{"lease": "{}"}, func(*rig) {}, 200 * time.Second},
		"with a lease of no key":   {proxy.Keys{"lease": `{"for": 60}`}, func(*rig) {}, 140 * time.Second},
		"with a lease set as JSON": {proxy.Keys{"lease": `{"key": "mine", "for": 60}`}, func(*rig) {}, 140 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			r.restart(proxy.Options{Keys: proxy.Keys{"lease.for": "1d"}.WithLease()})
			others := r.start(job("sleep infinity"))
			r.restart(proxy.Options{Keys: c.keys.WithLease(), CancelOnExit: true})
			running := r.start(job("sleep infinity"))
			r.until(running, "RUNNING")
			waiting := r.start(job("sleep infinity"))
			r.keepLease(20 * time.Minute)
			equal(t, "while it lives", r.statuses(others, running, waiting), []string{"RUNNING", "RUNNING", "PROVISIONING"})

			justSent := r.start(job("sleep infinity"))
			c.end(r)
			r.restart(proxy.Options{})
			r.Pass(c.within)
			equal(t, "afterwards", r.statuses(others, running, waiting, justSent), []string{"RUNNING", "STOPPED", "STOPPED", "STOPPED"})
			equal(t, "notices", r.notices, nil)
		})
	}
}

func TestAnExitCancelsNoOtherProxysRuns(t *testing.T) {
	shared := proxy.Keys{"lease.key": "shared", "lease.for": "1d"}
	for name, c := range map[string]struct{ theirs, ours proxy.Keys }{
		"an empty lease":         {nil, proxy.Keys{"lease": "{}"}},
		"a lease of nulls":       {nil, proxy.Keys{"lease": `{"key": null, "for": null}`}},
		"a lease of empty texts": {nil, proxy.Keys{"lease.key": "", "lease.for": ""}},
		"the same key":           {shared, shared},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			r.restart(proxy.Options{Keys: c.theirs})
			theirs := r.start(withToken(job("sleep infinity"), "theirs"))
			r.Pass(time.Minute)
			r.restart(proxy.Options{Keys: c.ours.WithLease(), CancelOnExit: true})
			equal(t, "a repeat", r.start(withToken(job("sleep infinity"), "theirs")), theirs)
			ours := r.start(job("sleep infinity"))
			r.Must(r.proxy.EndLease(r.ctx))
			r.Pass(10 * time.Second)
			equal(t, "afterwards", r.statuses(theirs, ours), []string{"PROVISIONING", "STOPPED"})
		})
	}
}

func TestAnExitMissesNoRunOfItsOwn(t *testing.T) {
	for name, start := range map[string]func(*rig){
		"a tag gave it another lease": func(r *rig) { r.start(job("sleep infinity", "ecsq.lease.key", "other")) },
		"the index lags": func(r *rig) {
			r.Dynamo.IndexLag = func() time.Duration { return time.Minute }
			r.start(job("sleep infinity"))
			r.Pass(30 * time.Second)
		},
		"it was sent, and never marked so": func(r *rig) {
			r.Intercept = func(call *localaws.Call) localaws.Fault {
				return localaws.Fault{DieBefore: call.Function == "" && bytes.Contains(call.Body, []byte(`\"sent\":true`))}
			}
			_, err := r.ecs.RunTask(r.ctx, job("sleep infinity"))
			equal(r.t, "the call", codeOf(err), "ServerException")
			r.Intercept = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.restart(proxy.Options{Keys: proxy.Keys{"lease.for": "1d"}.WithLease(), CancelOnExit: true})
			start(r)
			r.Pass(5 * time.Second)
			r.Must(r.proxy.EndLease(r.ctx))
			r.Pass(3 * time.Minute)
			equal(t, "tasks", len(r.ECS.Tasks()), 1)
			equal(t, "leftovers", r.Leftovers(), nil)
		})
	}
}

func TestAProxyThatEndsItsRunsSendsNoneThatCouldOutliveIt(t *testing.T) {
	r := newRig(t, 1)
	r.restart(proxy.Options{Keys: proxy.Keys{}.WithLease(), CancelOnExit: true})
	refused := func(in *ecs.RunTaskInput) string {
		_, err := r.ecs.RunTask(r.ctx, in)
		return codeOf(err)
	}
	equal(t, "with no lease", refused(job("true", "ecsq.lease.key", "", "ecsq.lease.for", "")), "InvalidParameterException")
	r.Must(r.proxy.EndLease(r.ctx))
	equal(t, "during the exit", refused(job("true")), "ClientException")
	r.Pass(time.Minute)
	equal(t, "tasks", len(r.ECS.Tasks()), 0)
}
