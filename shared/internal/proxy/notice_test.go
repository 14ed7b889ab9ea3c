package proxy_test

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/proxy"
)

// saidOf returns the notices that name a stand-in.
func (r *rig) saidOf(arn string) string {
	var said []string
	for _, notice := range r.notices {
		if strings.Contains(notice, path.Base(arn)) {
			said = append(said, notice)
		}
	}
	return strings.Join(said, "\n")
}

func TestAProxySaysOnceWhyEachOfItsRunsFailed(t *testing.T) {
	r := newRig(t, 4)
	anothers := r.start(job("exit 3"))
	r.restart(proxy.Options{})
	polled := r.start(tooLarge("ecsq.maxWait", "1m"))
	unpolled := r.start(job("exit 3"))
	succeeded := r.start(job("true"))
	stopped := r.start(tooLarge())
	cancelled := r.start(tooLarge())
	_, err := r.ecs.StopTask(r.ctx, &ecs.StopTaskInput{Task: &stopped})
	r.Must(err)
	r.Must(r.Service.Cancel(r.ctx, path.Base(cancelled)))

	// Dask gives up at the first reply that says STOPPED, so the line can't come later.
	r.until(polled, "STOPPED")
	want := fmt.Sprintf("run %s FAILED WaitTimeout: %s", path.Base(polled), r.Status(path.Base(polled)).Message)
	equal(t, "with the reply", r.saidOf(polled), want)

	// Another proxy may close the stand-ins before this one looks.
	own := r.proxy
	r.restart(proxy.Options{})
	r.watch(time.Minute)
	r.proxy = own
	r.watch(5 * time.Minute)
	r.statuses(anothers, polled, succeeded, stopped)
	equal(t, "later", r.saidOf(polled), want)
	for arn, words := range map[string]string{unpolled: "FAILED ExitCode: ", cancelled: "CANCELLED"} {
		if !strings.Contains(r.saidOf(arn), words) {
			t.Errorf("the notices %q lack %q", r.notices, words)
		}
	}
	equal(t, "notices", len(r.notices), 3)
}

func TestAnOutageIsSaidOnce(t *testing.T) {
	r := newRig(t, 0)
	arn := r.start(job("true"))
	poll := func(fault localaws.Fault) {
		r.Intercept = func(call *localaws.Call) localaws.Fault {
			if call.Function != "" {
				return localaws.Fault{}
			}
			return fault
		}
		r.Pass(time.Minute)
		for range 10 {
			_, _ = r.ecs.DescribeTasks(r.ctx, &ecs.DescribeTasksInput{Tasks: []string{arn}}) // it fails if there is a fault
			_, _ = r.ecs.ListTasks(r.ctx, &ecs.ListTasksInput{})
			r.watch(2 * time.Minute)
		}
	}
	unreachable := localaws.Fault{LoseReply: true}
	poll(unreachable)
	equal(t, "notices of an outage", len(r.notices), 1)
	poll(localaws.Fault{Error: wire.Errorf("ResourceNotFoundException", "Requested resource not found")})
	equal(t, "and of another fault", len(r.notices), 2)
	poll(localaws.Fault{})
	poll(unreachable)
	equal(t, "and of a second outage", len(r.notices), 3)
}

func TestTheExitTellsOfFailuresAndCountsWhatItCancels(t *testing.T) {
	for want, unfinished := range map[string]int{"": 0, "cancelled 1 unfinished run at exit": 1, "cancelled 3 unfinished runs at exit": 3} {
		r := newRig(t, 2)
		r.restart(proxy.Options{CancelOnExit: true, Keys: proxy.Keys{}.WithLease()})
		failed := r.start(job("exit 3"))
		r.start(job("true"))
		r.Pass(time.Minute)
		for range unfinished {
			r.start(tooLarge())
		}
		_, err := r.ecs.StopTask(r.ctx, &ecs.StopTaskInput{Task: new(r.start(tooLarge()))})
		r.Must(err)

		r.Must(r.proxy.Exit(r.ctx))
		failure := fmt.Sprintf("run %s FAILED ExitCode: %s", path.Base(failed), r.Status(path.Base(failed)).Message)
		equal(t, "notices", strings.Join(r.notices, "\n"), strings.TrimSpace(failure+"\n"+want))
	}
}
