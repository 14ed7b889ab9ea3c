// Package prefect reads and ends Prefect's flow runs. A flow run reports its own end from
// inside its container, so one whose task never started would stay Pending for ever.
package prefect

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Errors to test for with errors.Is.
var (
	ErrNoFlowRun   = errors.New("no such flow run")
	ErrUnreachable = errors.New("the Prefect API does not answer")
)

// clockSkew is how far Prefect's clock may be from the stack's.
const clockSkew = time.Minute

var uuid = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// FlowRun returns the id of the flow run that a task's tags name, or "". It goes
// into a URL, so anything but a UUID counts as none.
func FlowRun(tags map[string]string) string {
	return strings.ToLower(uuid.FindString(tags["prefect.io/flow-run-id"]))
}

// Client calls one Prefect API.
type Client struct {
	api                *url.URL
	apiKey, authString string
}

// web follows no redirect, so that the credentials go nowhere else.
var web = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// StateType is the type of a flow run's state, such as PENDING.
type StateType string

// The states of a flow run that is no longer wanted.
const (
	Cancelling StateType = "CANCELLING"
	Cancelled  StateType = "CANCELLED"
)

type state struct {
	Type      StateType `json:"type"`
	Name      string    `json:"name"`
	Message   string    `json:"message"`
	Timestamp time.Time `json:"timestamp,omitzero"`
}

type flowRunState struct {
	ID     string
	State  state
	Policy struct {
		RetryType string `json:"retry_type"`
	} `json:"empirical_policy"`
}

// lostItsTask reports whether the flow run still counts on a task that has ended.
func (f flowRunState) lostItsTask(sentAt, endedAt time.Time) bool {
	// A flow run can answer SIGTERM by scheduling itself for a worker to submit again.
	// One that waits to retry in its own process is SCHEDULED too, and no worker takes it.
	rescheduled := f.State.Type == "SCHEDULED" && f.State.Timestamp.After(sentAt) && f.Policy.RetryType != "in_process"
	final := slices.Contains([]StateType{"COMPLETED", "FAILED", Cancelled, "CRASHED"}, f.State.Type)
	changedSince := f.State.Timestamp.After(endedAt.Add(clockSkew))
	return !final && !rescheduled && !changedSince
}

func (c *Client) read(ctx context.Context, flowRun string) (flowRunState, error) {
	var found flowRunState
	err := c.call(ctx, http.MethodGet, c.api.JoinPath("flow_runs", flowRun), nil, &found)
	return found, err
}

// State returns a flow run's state, or ErrNoFlowRun.
func (c *Client) State(ctx context.Context, flowRun string) (StateType, error) {
	found, err := c.read(ctx, flowRun)
	return found.State.Type, err
}

// States returns the states of flow runs, by id. It leaves out those that the server does
// not have, and those past the server's page size, which is 200 by default.
func (c *Client) States(ctx context.Context, flowRuns []string) (map[string]StateType, error) {
	body, _ := json.Marshal(map[string]map[string]map[string][]string{"flow_runs": {"id": {"any_": flowRuns}}})
	var found []flowRunState
	err := c.call(ctx, http.MethodPost, c.api.JoinPath("flow_runs", "filter"), body, &found)
	if errors.Is(err, ErrNoFlowRun) {
		return nil, errors.New("the Prefect API is not at PREFECT_API_URL, which usually ends in /api or a workspace's id")
	}
	states := make(map[string]StateType, len(found))
	for _, each := range found {
		states[each.ID] = each.State.Type
	}
	return states, err
}

// End sets a flow run Crashed, or Cancelled if it is being cancelled. It leaves one that has
// a final state, or has moved on from the task that was sent and ended at these times, as
// one does that is run again.
func (c *Client) End(ctx context.Context, flowRun, message string, sentAt, endedAt time.Time) error {
	found, err := c.read(ctx, flowRun)
	if err != nil || !found.lostItsTask(sentAt, endedAt) {
		return err
	}
	next := state{Type: "CRASHED", Name: "Crashed", Message: message}
	if found.State.Type == Cancelling {
		next = state{Type: Cancelled, Name: "Cancelled", Message: message}
	}
	// It is not forced, so Prefect's own rules decide a race with the flow run's last word.
	body, _ := json.Marshal(map[string]state{"state": next})
	var result struct{ Status string }
	err = c.call(ctx, http.MethodPost, c.api.JoinPath("flow_runs", flowRun, "set_state"), body, &result)
	if err == nil && result.Status == "WAIT" {
		return fmt.Errorf("the Prefect API asks to wait with flow run %s", flowRun)
	}
	return err
}

func (c *Client) call(ctx context.Context, method string, address *url.URL, body []byte, reply any) error {
	const maxReply = 16 << 20
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	switch {
	case c.authString != "":
		request.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(c.authString)))
	case c.apiKey != "":
		request.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	response, err := web.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, errors.Unwrap(err)) // the outer error has the URL
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return ErrNoFlowRun
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("the Prefect API answered with HTTP status %d", response.StatusCode)
	}
	return json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(reply)
}
