package service_test

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
	"ecsq/shared/internal/service/servicetest"
)

func setUp(t *testing.T) (*servicetest.Rig, *service.Service) {
	t.Helper()
	r := servicetest.New(t, nil)
	return r, r.Service
}

func selected(t *testing.T, o *service.Service, s service.Selector, limit int) string {
	t.Helper()
	var ids []string
	if err := o.Select(t.Context(), s, func(r run.Report) bool { ids = append(ids, r.ID); return len(ids) != limit }); err != nil {
		t.Fatal(err)
	}
	return strings.Join(ids, " ")
}

func TestSelect(t *testing.T) {
	r, o := setUp(t)
	var sent []run.Instant
	for _, body := range []string{
		`{"id": "ok", "image": "a", "tags": {"team": "ml"}}`,
		`{"id": "bad", "image": "a", "command": ["false"], "tags": {"team": "ml", "env": "dev"}}`,
		`{"id": "array", "taskDefinition": "job", "indexes": "3,5-6"}`,
		`{"id": "stuck", "taskDefinition": "job", "tags": {"team": "web"}}`,
	} {
		sent = append(sent, o.Now())
		r.Submit(body)
		r.Pass(time.Minute)
	}
	r.Must(o.Cancel(t.Context(), "array#5", "never-sent"))
	r.Pass(time.Minute)
	for want, selector := range map[string]service.Selector{
		"stuck array bad ok":      {},
		"stuck array":             {Statuses: []run.Status{run.Waiting, run.Running}},
		"bad ok":                  {Tags: map[string]string{"team": "ml"}},
		"":                        {Tags: map[string]string{"team": "ml"}, Live: true},
		"bad":                     {Reasons: []run.Reason{run.ExitCode}},
		"stuck array bad":         {Since: sent[1]},
		"stuck":                   {Since: sent[3], Live: true},
		"array#3 array#5 array#6": {Array: "array"},
		"stuck array array#3 array#5 array#6 bad ok": {Members: true},
		"stuck array array#3 array#6":                {Members: true, Live: true},
		"array#5":                                    {Array: "array", Statuses: []run.Status{run.Cancelled}},
	} {
		if got := selected(t, o, selector, 0); got != want {
			t.Errorf("%+v selects %q, want %q", selector, got, want)
		}
	}
	if got := selected(t, o, service.Selector{Members: true, Statuses: []run.Status{run.Cancelled}}, 0); got != "array#5" {
		t.Errorf("the cancelled members are %q", got)
	}
	if got := selected(t, o, service.Selector{Members: true}, 3); got != "stuck array array#3" {
		t.Errorf("told to stop among members, it selects %q", got)
	}
	if _, refused := errors.AsType[service.UsageError](o.Select(t.Context(), service.Selector{Array: "ok"}, nil)); !refused {
		t.Error("a plain run has members")
	}
}

func TestSelectReadsLittleOfALargeBacklog(t *testing.T) {
	r, o := setUp(t)
	r.Submit(`{"id": "oldest", "taskDefinition": "job"}`)
	for _, id := range []string{"a", "b", "c"} {
		r.Pass(time.Second)
		r.Submit(fmt.Sprintf(`{"id": %q, "taskDefinition": "job", "count": 400}`, id))
	}
	r.Pass(30 * time.Second)
	for _, selector := range []service.Selector{{}, {Live: true}} {
		clear(r.Made)
		if got := selected(t, o, selector, 0); got != "c b a oldest" || r.Made["dynamodb:Query"] > 400 {
			t.Errorf("%+v selects %q of 1,204 records with %v", selector, got, r.Made)
		}
	}
	if got := selected(t, o, service.Selector{Array: "a"}, 2); got != "a#0 a#1" {
		t.Errorf("the first members are %q", got)
	}
}

func TestResumeLaunchesAtOnce(t *testing.T) {
	r, o := setUp(t)
	r.ECS.AddCluster(localecs.Cluster{Name: "other"})
	for _, cluster := range []string{"default", "other"} {
		_, err := o.Pause(t.Context(), run.Scope{Cluster: cluster})
		r.Must(err)
		r.Submit(fmt.Sprintf(`{"id": %q, "cluster": %[1]q, "image": "a"}`, cluster))
	}
	r.Pass(10*time.Minute + 10*time.Second) // just after a sweep
	ended, left, err := o.Resume(t.Context(), run.Scope{Cluster: "other"})
	r.Must(err)
	r.Pass(3 * time.Second)
	if tasks := r.ECS.Tasks(); len(left) != 1 || left[0].Cluster != "default" || len(tasks) != 1 || tasks[0].Cluster != "other" {
		t.Fatalf("after resuming one cluster, %+v is paused and there are %d tasks", left, len(tasks))
	}
	if len(ended) != 1 || ended[0].Cluster != "other" {
		t.Errorf("resuming one cluster ended %+v", ended)
	}
	_, left, err = o.Resume(t.Context(), run.Scope{})
	r.Must(err)
	if r.Pass(3 * time.Second); len(left) != 0 || len(r.ECS.Tasks()) != 2 {
		t.Errorf("after resuming all, %+v is paused and there are %d tasks", left, len(r.ECS.Tasks()))
	}
}

func TestDeadLetters(t *testing.T) {
	r, o := setUp(t)
	for i := range 12 {
		_, err := r.Send(fmt.Sprintf(`{"id": "bad-%d", "imagee": "a"}`, i))
		r.Must(err)
		r.Pass(time.Second)
	}
	count := func(limit int) int {
		letters, err := o.DeadLetters(t.Context(), limit)
		r.Must(err)
		if first := letters[0]; !strings.HasPrefix(first.RunID, "bad-") || !strings.Contains(first.Cause, "imagee") || !strings.Contains(first.Body, first.RunID) {
			t.Errorf("the first letter is %+v", first)
		}
		return len(letters)
	}
	if some, all, again := count(5), count(0), count(0); some != 5 || all != 12 || again != 12 {
		t.Errorf("listed %d, %d and %d letters", some, all, again)
	}

	r.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation == "SendMessageBatch" {
			return localaws.Fault{Error: &wire.Error{Status: http.StatusForbidden, Code: "AccessDenied"}}
		}
		return localaws.Fault{}
	}
	if receipts, err := o.Resend(t.Context(), func(service.DeadLetter) bool { return true }); !service.Denied(err) || receipts != nil || count(0) != 12 {
		t.Errorf("a resend that could not send gave %v, %v and left %d letters", receipts, err, count(0))
	}
	r.Intercept = nil
	r.PausePollers(true)
	receipts, err := o.Resend(t.Context(), func(letter service.DeadLetter) bool { return letter.RunID == "bad-7" })
	r.Must(err)
	queued := r.SQS.Messages(r.Stack.Outputs["QueueUrl"])
	if len(receipts) != 1 || receipts[0].ID != "bad-7" || count(0) != 11 || len(queued) != 1 || queued[0].Body != `{"id": "bad-7", "imagee": "a"}` {
		t.Errorf("resent %+v as %+v, leaving %d letters", receipts, queued, count(0))
	}
}

// chatter has every task log when it starts, and again after it has stopped.
func chatter(r *servicetest.Rig) {
	said := map[string]bool{}
	r.ECS.OnChange = func(task *localecs.Task) {
		stream, text := "ecsq/main/"+path.Base(task.ARN), task.LastStatus+" "+task.Env["ECSQ_ATTEMPT"]
		if (task.LastStatus == "RUNNING" || task.LastStatus == "STOPPED") && !said[stream+text] {
			said[stream+text] = true
			r.Clock.After(3*time.Second, func() { r.Logs.Write(r.Stack.Outputs["TaskLogGroupName"], stream, text) })
		}
	}
}

func TestLogs(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		want []string
	}{
		"retries": {`{"image": "a", "command": ["sh", "-c", "sleep 9; exit 1"], "retries": 1}`, []string{"RUNNING 1", "RUNNING 2", "STOPPED 1", "STOPPED 2"}},
		"array":   {`{"image": "a", "indexes": [2, 7]}`, []string{"#2 RUNNING 1", "#2 STOPPED 1", "#7 RUNNING 1", "#7 STOPPED 1"}},
		"roles": {
			`{"image": "a", "roles": [{"name": "head", "command": ["sleep", "30"]}, {"name": "worker", "count": 2}]}`,
			[]string{"head RUNNING 1", "head STOPPED 1", "worker/0 RUNNING 1", "worker/0 STOPPED 1", "worker/1 RUNNING 1", "worker/1 STOPPED 1"},
		},
		"no driver": {`{"taskDefinition": "job", "count": 2}`, []string{
			`the log of container "app" cannot be found; its definition needs the awslogs driver and an awslogs-stream-prefix`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r, o := setUp(t)
			r.AddSlots("default", 2)
			chatter(r)
			var got []string
			read := func(receipt service.Receipt, follow bool) {
				report, err := o.Logs(t.Context(), receipt, service.LogOptions{
					Follow: follow, Linger: 5 * time.Second, Notice: func(text string) { got = append(got, text) },
					Line: func(line service.LogLine) { got = append(got, strings.TrimSpace(line.Source+" "+line.Text)) },
				})
				if slices.Sort(got); err != nil || !report.Status.Final() {
					t.Fatalf("ended %s, %v", report.Status, err)
				}
			}
			receipt := r.Submit(c.body)[0]
			read(receipt, true)
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("following: %s", diff)
			}
			got = nil
			read(receipt, false)
			latest := slices.DeleteFunc(c.want, func(line string) bool { return name == "retries" && strings.HasSuffix(line, "1") })
			if diff := cmp.Diff(latest, got); diff != "" {
				t.Errorf("afterwards: %s", diff)
			}
		})
	}
}

func TestLogsDoNotLingerWithoutATask(t *testing.T) {
	r, o := setUp(t)
	began := o.Clock.Now()
	report, err := o.Logs(t.Context(), r.Submit(`{"image": "a", "cluster": "missing"}`)[0], service.LogOptions{Follow: true, Linger: time.Hour})
	if took := o.Clock.Now().Sub(began); err != nil || report.Reason != run.LaunchRefused || took > time.Minute {
		t.Errorf("ended with %s after %s, %v", report.Reason, took, err)
	}
}
