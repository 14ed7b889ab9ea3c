package proxy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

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

// mockPrefect is the two calls of Prefect's API that the proxy makes.
type mockPrefect struct {
	sync.Mutex
	states map[string]flowState
	down   bool
	calls  int
}

func (m *mockPrefect) client(t *testing.T) *prefect.Client {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/flow_runs/{id}/{action...}", func(w http.ResponseWriter, r *http.Request) {
		var in struct{ State flowState }
		if r.Method != http.MethodPost || r.PathValue("action") != "set_state" || json.NewDecoder(r.Body).Decode(&in) != nil {
			t.Errorf("Prefect got %s %s", r.Method, r.URL)
		}
		m.states[r.PathValue("id")] = in.State
		fmt.Fprint(w, `{"status": "ACCEPT"}`)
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
		{"it never gets room", []*ecs.RunTaskInput{with(job("true", "ecsq.maxWait", "1m"), func(in *ecs.RunTaskInput) { in.Overrides.Cpu = new("65536") })}, pending, "CRASHED", "WaitTimeout"},
		{"its process dies", []*ecs.RunTaskInput{job("exit 3")}, flowState{Type: "RUNNING"}, "CRASHED", "code 3"},
		{"it reported its failure", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "FAILED"}, "FAILED", ""},
		{"it succeeds", []*ecs.RunTaskInput{job("exit 0")}, flowState{Type: "SCHEDULED"}, "SCHEDULED", ""},
		{"it was submitted again", []*ecs.RunTaskInput{job("exit 1"), job("sleep infinity")}, pending, "PENDING", ""},
		{"it rescheduled itself", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "SCHEDULED", Timestamp: soon}, "SCHEDULED", ""},
		{"it dies before its own retry", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "SCHEDULED", Timestamp: soon, retryType: "in_process"}, "CRASHED", "code 1"},
		{"it was scheduled before it was sent", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "SCHEDULED"}, "CRASHED", "code 1"},
		{"it has moved on since", []*ecs.RunTaskInput{job("exit 1")}, flowState{Type: "RUNNING", Timestamp: r.Clock.Now().Add(time.Hour)}, "RUNNING", ""},
	}
	id := func(i int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", i) }
	r.Must(r.AddDefinition("retired", 0))
	cases[0].tasks[0].TaskDefinition = new("retired")
	r.PausePollers(true)
	for i, c := range cases {
		mock.states[id(i)] = c.state
		for _, in := range c.tasks {
			in.Tags = append(in.Tags, job("", "prefect.io/flow-run-id", id(i)).Tags...)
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
	r.restart(proxy.Options{Prefect: other.client(t)})
	r.watch(time.Minute)
	equal(t, "calls to a server that knows none of the eight failures", other.calls, 8)
	mock.down = true
	r.restart(proxy.Options{Prefect: mock.client(t)})
	r.Clock.After(time.Minute, func() { mock.down = false })
	r.watch(2 * time.Minute)

	for i, c := range cases {
		if got := mock.states[id(i)]; got.Type != c.want || !strings.Contains(got.Message, c.words) {
			t.Errorf("%s: the flow run is %+v, want %s with %q", c.name, got, c.want, c.words)
		}
	}
	equal(t, "notices of the outage", len(r.notices), 1)
	mock.calls = 0
	r.restart(proxy.Options{Prefect: mock.client(t)})
	r.watch(time.Minute)
	equal(t, "calls once all is reported", mock.calls, 0)
}
