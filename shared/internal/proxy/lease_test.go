package proxy_test

import (
	"context"
	"testing"
	"time"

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
		"with a lease set as JSON": {proxy.Keys{"lease": `{"key": "mine", "for": 60}`}, func(*rig) {}, 140 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			r.restart(proxy.Options{Keys: proxy.Keys{"lease.for": "1d"}.WithLease()})
			others := r.start(job("sleep infinity"))
			r.restart(proxy.Options{Keys: c.keys.WithLease()})
			running := r.start(job("sleep infinity"))
			r.until(running, "RUNNING")
			waiting := r.start(job("sleep infinity"))
			r.keepLease(20 * time.Minute)
			equal(t, "while it lives", r.statuses(others, running, waiting), []string{"RUNNING", "RUNNING", "PROVISIONING"})

			justSent := r.start(job("sleep infinity"))
			c.end(r)
			r.Pass(c.within)
			equal(t, "afterwards", r.statuses(others, running, waiting, justSent), []string{"RUNNING", "STOPPED", "STOPPED", "STOPPED"})
			equal(t, "notices", r.notices, nil)
		})
	}
}
