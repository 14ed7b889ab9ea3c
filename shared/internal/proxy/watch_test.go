package proxy_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/proxy"
	"ecsq/shared/internal/proxy/prefect"
)

// watch lets the present proxy watch for a while.
func (r *rig) watch(d time.Duration) {
	ctx, stop := context.WithCancel(r.ctx)
	r.Clock.After(d, stop)
	r.proxy.Watch(ctx)
}

type flowState struct {
	Type, Message string
	Timestamp     time.Time `json:",omitzero"`
	retryType     string
}

// mockPrefect is the three calls of Prefect's API that the proxy makes.
type mockPrefect struct {
	sync.Mutex
	states map[string]flowState
	down   bool
	calls  int
	// pageSize is the server's PREFECT_API_DEFAULT_LIMIT.
	pageSize int
}

func (m *mockPrefect) client(t *testing.T) *prefect.Client {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/flow_runs/{id}/{action}", func(w http.ResponseWriter, r *http.Request) {
		var in struct{ State flowState }
		if r.Method != http.MethodPost || r.PathValue("action") != "set_state" || json.NewDecoder(r.Body).Decode(&in) != nil {
			t.Errorf("Prefect got %s %s", r.Method, r.URL)
		}
		m.states[r.PathValue("id")] = in.State
		fmt.Fprint(w, `{"status": "ACCEPT"}`)
	})
	mux.HandleFunc("POST /api/flow_runs/filter", func(w http.ResponseWriter, r *http.Request) {
		var in struct {
			FlowRuns struct {
				ID struct {
					Any []string `json:"any_"`
				}
			} `json:"flow_runs"`
		}
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			t.Error(err)
		}
		found := []map[string]any{}
		for _, id := range in.FlowRuns.ID.Any {
			if state, known := m.states[id]; known && len(found) < cmp.Or(m.pageSize, 200) {
				found = append(found, map[string]any{"id": id, "state": state})
			}
		}
		_ = json.NewEncoder(w).Encode(found)
	})
	mux.HandleFunc("GET /api/flow_runs/{id}", func(w http.ResponseWriter, r *http.Request) {
		if state, known := m.states[r.PathValue("id")]; known {
			_ = json.NewEncoder(w).Encode(map[string]any{"state": state, "empirical_policy": map[string]string{"retry_type": state.retryType}})
		} else {
			http.NotFound(w, r)
		}
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.Lock()
		defer m.Unlock()
		if m.calls++; m.down || r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	env := map[string]string{"PREFECT_API_URL": server.URL + "/api/", "PREFECT_API_KEY": "key", "HOME": t.TempDir()}
	client, err := prefect.Configured(func(name string) string { return env[name] }, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func flowRunID(i int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", i) }

// tooLarge is a request that fits on no instance, and so waits.
func tooLarge(tags ...string) *ecs.RunTaskInput {
	return with(job("true", tags...), func(in *ecs.RunTaskInput) { in.Overrides.Cpu = new("65536") })
}

func TestPrefectHearsOfEveryFailure(t *testing.T) {
	r, mock := newRig(t, 10), &mockPrefect{states: map[string]flowState{}}
	pending, soon := flowState{Type: "PENDING"}, r.Clock.Now().Add(20*time.Second)
	cases := []struct {
		name        string
		tasks       []*ecs.RunTaskInput
		state       flowState
		want, words string
	}{
		{"the stack refuses it", []*ecs.RunTaskInput{job("true")}, pending, "CRASHED", "LaunchRefused"},
		{"it never gets room", []*ecs.RunTaskInput{tooLarge("ecsq.maxWait", "1m")}, pending, "CRASHED", "WaitTimeout"},
		{"its process dies", []*ecs.RunTaskInput{job("exit 3")}, flowState{Type: "RUNNING"}, "CRASHED", "code 3"},
		{"it reported its failure", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "FAILED"}, "FAILED", ""},
		{"it succeeds", []*ecs.RunTaskInput{job("exit 0")}, flowState{Type: "SCHEDULED"}, "SCHEDULED", ""},
		{"it was submitted again", []*ecs.RunTaskInput{job("exit 1"), job("sleep infinity")}, pending, "PENDING", ""},
		{"it rescheduled itself", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "SCHEDULED", Timestamp: soon}, "SCHEDULED", ""},
		{"it dies before its own retry", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "SCHEDULED", Timestamp: soon, retryType: "in_process"}, "CRASHED", "code 1"},
		{"it was scheduled before it was sent", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "SCHEDULED"}, "CRASHED", "code 1"},
		{"it has moved on since", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "RUNNING", Timestamp: r.Clock.Now().Add(time.Hour)}, "RUNNING", ""},
	}
	r.Must(r.AddDefinition("retired", 0))
	cases[0].tasks[0].TaskDefinition = new("retired")
	r.PausePollers(true)
	for i, c := range cases {
		mock.states[flowRunID(i)] = c.state
		for _, in := range c.tasks {
			in.Tags = append(in.Tags, job("", "prefect.io/flow-run-id", flowRunID(i)).Tags...)
			r.start(in)
		}
	}
	r.start(job("exit 1", "prefect.io/flow-run-id", "../../admin"))
	_, err := r.ecs.DeregisterTaskDefinition(r.ctx, &ecs.DeregisterTaskDefinitionInput{TaskDefinition: new("retired:1")})
	r.Must(err)
	r.PausePollers(false)

	// Neither a proxy without Prefect, nor one with another server, nor an outage loses the news.
	r.watch(2 * time.Hour)
	other := &mockPrefect{}
	r.notices = nil
	r.restart(proxy.Options{Prefect: other.client(t)})
	r.watch(time.Minute)
	equal(t, "calls to a server that knows none of the eight failures", other.calls, 8)
	mock.down = true
	r.restart(proxy.Options{Prefect: mock.client(t)})
	r.Clock.After(time.Minute, func() { mock.down = false })
	r.watch(2 * time.Minute)

	for i, c := range cases {
		if got := mock.states[flowRunID(i)]; got.Type != c.want || !strings.Contains(got.Message, c.words) {
			t.Errorf("%s: the flow run is %+v, want %s with %q", c.name, got, c.want, c.words)
		}
	}
	equal(t, "notices of the outage", len(r.notices), 1)
	mock.calls = 0
	r.restart(proxy.Options{Prefect: mock.client(t)})
	r.watch(time.Minute)
	equal(t, "calls once all is reported", mock.calls, 0)
}

func TestAFlowRunThatIsWithdrawnWhileItWaitsIsNotLaunched(t *testing.T) {
	const deleted = ""
	cases := []struct {
		name, before, after string
		want                run.Status
		wantState           string
	}{
		{"it is left alone", "PENDING", "PENDING", run.Succeeded, "PENDING"},
		{"it is being cancelled", "PENDING", "CANCELLING", run.Cancelled, "CANCELLED"},
		{"it is cancelled", "PENDING", "CANCELLED", run.Cancelled, "CANCELLED"},
		{"it is deleted", "PENDING", deleted, run.Cancelled, deleted},
		{"it is another server's", deleted, deleted, run.Succeeded, deleted},
	}
	for name, setting := range map[string]struct {
		restart, outage bool
		pageSize        int
		// failing is an operation of AWS that fails at first.
		failing string
	}{
		"before the proxy's first look": {},
		"after a restart":               {restart: true},
		"during an outage":              {outage: true},
		"if the cancel fails":           {failing: "SendMessageBatch"},
		"if its record fails":           {failing: "PutItem"},
		"with short pages":              {pageSize: 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			mock := &mockPrefect{states: map[string]flowState{}, pageSize: setting.pageSize}
			set := func(i int, state string) {
				mock.states[flowRunID(i)] = flowState{Type: state}
				if state == deleted {
					delete(mock.states, flowRunID(i))
				}
			}
			r.restart(proxy.Options{Prefect: mock.client(t)})
			var ids []string
			for i, c := range cases {
				set(i, c.before)
				ids = append(ids, path.Base(r.start(job("true", "prefect.io/flow-run-id", flowRunID(i)))))
			}
			if setting.restart {
				r.restart(proxy.Options{Prefect: mock.client(t)})
				r.watch(time.Second)
			}
			for i, c := range cases {
				set(i, c.after)
			}
			if setting.outage {
				mock.down = true
				r.watch(time.Minute)
				mock.down = false
			}
			if setting.failing != "" {
				r.Intercept = func(call *localaws.Call) localaws.Fault {
					return localaws.Fault{DieBefore: call.Function == "" && call.Operation == setting.failing}
				}
				r.watch(time.Minute)
				r.Intercept = nil
				equal(t, "the fault was met", strings.Contains(strings.Join(r.notices, ""), setting.failing), true)
			}
			r.watch(6 * time.Second)
			r.AddSlots("default", len(cases))
			r.watch(5 * time.Minute)

			for i, c := range cases {
				equal(t, c.name+": the run", r.Status(ids[i]).Status, c.want)
				equal(t, c.name+": the flow run", mock.states[flowRunID(i)].Type, c.wantState)
			}
			direct, err := ecs.NewFromConfig(r.Config()).ListTasks(r.ctx, &ecs.ListTasksInput{DesiredStatus: "STOPPED"})
			r.Must(err)
			equal(t, "real tasks", len(direct.TaskArns), 2)
			open, err := r.Service.Store.OpenStandIns(r.ctx)
			r.Must(err)
			equal(t, "stand-ins left open", len(open), 0)
		})
	}
}

func TestAFlowRunThatHasStartedSeesToItsOwnCancellation(t *testing.T) {
	r := newRig(t, 1)
	mock := &mockPrefect{states: map[string]flowState{flowRunID(0): {Type: "CANCELLING"}}}
	r.restart(proxy.Options{Prefect: mock.client(t)})
	arn := r.start(job("sleep infinity", "prefect.io/flow-run-id", flowRunID(0)))
	r.until(arn, "RUNNING")
	r.watch(time.Minute)
	equal(t, "the run", r.Status(path.Base(arn)).Status, run.Running)
}
