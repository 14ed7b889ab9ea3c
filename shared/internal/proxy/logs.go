package proxy

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// loggedTasksOf returns the stand-in that a stream is named after, its run, and its
// real tasks, oldest first. The run is nil if the name is any other.
func (p *Proxy) loggedTasksOf(ctx context.Context, stream string) (id string, r *state, tasks []loggedTask, err error) {
	if id = idPattern.FindString(stream); id == "" {
		return "", nil, nil, nil
	}
	s, err := p.standIns.one(ctx, id)
	if s == nil {
		return "", nil, nil, err
	}
	runs, err := p.runsOf(ctx, s.StandInEntry)
	if err != nil {
		return "", nil, nil, err
	}
	return id, runs[id], runs[id].tasks, nil
}

// position is a place in a stand-in's log: a real task, and CloudWatch's token for its
// stream. Handing it out as the token is what lets any proxy go on with a tail.
type position struct {
	forward bool
	task    loggedTask
	token   string
}

func (at position) String() string {
	direction := "b"
	if at.forward {
		direction = "f"
	}
	return fmt.Sprintf("%s%s/%d/%s/%s", pageToken, direction, at.task.attempt, at.task.id, at.token)
}

func parsePosition(token string) (position, error) {
	parts := strings.SplitN(token, "/", 5)
	if len(parts) < 5 || !strings.HasPrefix(token, pageToken) {
		return position{}, refuse(invalidParameter, "The specified nextToken is invalid.")
	}
	attempt, _ := strconv.Atoi(parts[2]) // if it is none, the tail starts over
	return position{parts[1] == "f", loggedTask{attempt, parts[3]}, parts[4]}, nil
}

type getLogEventsInput struct {
	LogStreamName, NextToken string
	StartFromHead            bool
}

type getLogEventsOutput struct {
	Events   []object `json:"events"`
	Forward  string   `json:"nextForwardToken"`
	Backward string   `json:"nextBackwardToken"`
}

// getLogEvents reads a stand-in's log as its tasks' streams, one after another.
func (p *Proxy) getLogEvents(ctx context.Context, c call, in getLogEventsInput) (any, error) {
	id, r, tasks, err := p.loggedTasksOf(ctx, in.LogStreamName)
	if err != nil {
		return nil, err
	} else if r == nil {
		return p.forward(ctx, c)
	}
	at := position{forward: in.StartFromHead}
	if in.NextToken != "" {
		if at, err = parsePosition(in.NextToken); err != nil {
			return nil, err
		}
	} else if !at.forward && len(tasks) > 0 {
		at.task = tasks[len(tasks)-1]
	}
	for {
		// The run no longer names a task that was relaunched, so this goes by attempts.
		later := slices.DeleteFunc(slices.Clone(tasks), func(t loggedTask) bool { return t == at.task || t.attempt < at.task.attempt })
		out, err := p.readStream(ctx, c, strings.Replace(in.LogStreamName, id, at.task.id, 1), at)
		// A stream that is missing may yet appear, or belong to a task that never started.
		if isNotFound(err) && (!r.Status.Final() || r.StartedAt == 0 || in.NextToken != "" || len(later) > 0) {
			err = nil
		}
		// An empty page is not the end. CloudWatch marks that by handing the same token back.
		if err != nil || !at.forward || len(out.Events) > 0 || out.Forward != at.token || len(later) == 0 {
			out.Forward, out.Backward = position{true, at.task, out.Forward}.String(), position{false, at.task, out.Backward}.String()
			return out, err
		}
		at = position{forward: true, task: later[0]}
	}
}

// readStream returns one page, which is empty if there is no task or an error.
func (p *Proxy) readStream(ctx context.Context, c call, stream string, at position) (getLogEventsOutput, error) {
	out := getLogEventsOutput{Events: []object{}}
	if at.forward {
		out.Forward = at.token
	} else {
		out.Backward = at.token
	}
	if at.task.id == "" {
		return out, nil
	}
	changes := map[string]any{"logStreamName": stream, "startFromHead": at.forward, "nextToken": nil}
	if at.token != "" {
		changes["nextToken"] = at.token
	}
	err := p.exchange(ctx, c.with(changes), &out)
	return out, err
}

// refuseStreaming answers StartLiveTail and GetLogObject, whose replies are streams. Few
// get this far: an SDK puts "stream-" before the endpoint's host, and then can't find it.
func (*Proxy) refuseStreaming(_ context.Context, c call) (any, error) {
	return nil, refuse("InvalidOperationException", "the proxy does not serve %s; make the call without AWS_ENDPOINT_URL_CLOUDWATCH_LOGS, or use `ecsq logs --follow`", c.operation)
}
