// Package prefect marks Prefect's flow runs Crashed. A flow run reports its own end from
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
func FlowRun(tags map[string]string) string { return uuid.FindString(tags["prefect.io/flow-run-id"]) }

// Client calls one Prefect API.
type Client struct {
	api                *url.URL
	apiKey, authString string
}

// web follows no redirect, so that the credentials go nowhere else.
var web = &http.Client{Timeout: 10 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

type state struct {
	Type      string    `json:"type"`
	Name      string    `json:"name"`
	Message   string    `json:"message"`
	Timestamp time.Time `json:"timestamp,omitzero"`
}

type flowRunState struct {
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
	final := slices.Contains([]string{"COMPLETED", "FAILED", "CANCELLED", "CRASHED"}, f.State.Type)
	return !final && !rescheduled && !f.State.Timestamp.After(endedAt.Add(clockSkew))
}

// Crash sets a flow run Crashed, unless it has a final state, or has moved on from
// the task that was sent and ended at these times, as one does that is run again.
func (c *Client) Crash(ctx context.Context, flowRun, message string, sentAt, endedAt time.Time) error {
	var found flowRunState
	if err := c.call(ctx, http.MethodGet, c.api.JoinPath("flow_runs", flowRun), nil, &found); err != nil {
		return err
	}
	if !found.lostItsTask(sentAt, endedAt) {
		return nil
	}
	// It is not forced, so Prefect's own rules decide a race with the flow run's last word.
	body, _ := json.Marshal(map[string]state{"state": {Type: "CRASHED", Name: "Crashed", Message: message}})
	var result struct{ Status string }
	err := c.call(ctx, http.MethodPost, c.api.JoinPath("flow_runs", flowRun, "set_state"), body, &result)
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
