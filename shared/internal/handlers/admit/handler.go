// Package admit is the Submitter function. It checks and stores the requests
// that arrive on SQS, and hands them to package dispatch to be launched. A run that
// finds no room keeps its message, hidden for a growing time, and SQS brings it
// back for another try.
package admit

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/dispatch"
	"ecsq/shared/internal/handlers/engine"
)

// longestBackoff is the ceiling of a message's pauses. With maxReceiveCount it
// lets a message that cannot be stored come back for more than two days.
const longestBackoff = 5 * time.Minute

// invocation is the submitter at work on one batch.
type invocation struct {
	*dispatch.Invocation
	// requests counts the batch's messages that are no wakes, and queueShard is
	// where those that must wait do so.
	requests, queueShard int
}

// New returns the Submitter function's handler.
func New(p platform.Platform) (lambda.Handler, error) {
	e, err := engine.New(p)
	if err != nil {
		return nil, err
	}
	dispatcher := dispatch.New(e)
	return lambda.NewHandler(func(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
		defer e.Flush(ctx)
		return (&invocation{Invocation: dispatcher.Begin(ctx)}).handle(ctx, batch), nil
	}), nil
}

// message is one record of a batch, and what is to become of it.
type message struct {
	*events.SQSMessage
	receives int
	sentAt   run.Instant
	// wake is nil for a request or a cancel.
	wake *wake.Wake
	// again, if set, is how long SQS should hide the message before it returns.
	again time.Duration
}

// backOff has the message come back later each time, jittered so that runs that
// missed together do not return together.
func (m *message) backOff(random *rand.Rand) {
	pause := run.Backoff(m.receives, longestBackoff)
	m.again = pause - time.Duration(random.Int64N(int64(pause/4)))
}

// ownTries is how often a waiting run's own message comes back, over about ten
// minutes. After that the run lives on in its record alone: hidden messages count
// against SQS's in-flight cap, and receives against maxReceiveCount.
const ownTries = 8

// keep has the message come back if its run missed.
func (m *message) keep(missed bool, random *rand.Rand) {
	if missed && m.receives < ownTries {
		m.backOff(random)
	}
}

func (v *invocation) handle(ctx context.Context, batch events.SQSEvent) events.SQSEventResponse {
	messages, jobs := make([]*message, len(batch.Records)), make([]func() error, len(batch.Records))
	for i := range batch.Records {
		if messages[i] = v.open(&batch.Records[i]); messages[i].wake == nil {
			v.requests++
		}
	}
	mergeWakes(messages)
	v.queueShard = v.paceIntake(ctx)
	for i := range messages {
		if err := engine.Recover(func() error { jobs[i] = v.prepare(ctx, messages[i]); return nil }); err != nil {
			jobs[i] = func() error { return err }
		}
	}
	v.Clock.Parallel(len(jobs), engine.Width, func(i int) {
		if !v.HasTime(ctx, 0) {
			messages[i].again = time.Second
		} else if err := engine.Recover(jobs[i]); err != nil {
			v.Log.Fault("", err)
			messages[i].backOff(v.Random)
		}
	})
	return v.respond(ctx, messages)
}

func (v *invocation) open(record *events.SQSMessage) *message {
	m := &message{SQSMessage: record, sentAt: v.Now()}
	if w, ok := wake.Parse(record.Body); ok {
		m.wake = &w
	}
	m.receives, _ = strconv.Atoi(record.Attributes["ApproximateReceiveCount"])
	if sentAt, err := strconv.ParseInt(record.Attributes["SentTimestamp"], 10, 64); err == nil && sentAt > 0 {
		m.sentAt = run.Instant(sentAt)
	}
	return m
}

// prepare returns the work that a message asks for. Messages are prepared one
// by one, so that a batch looks each task definition up once.
func (v *invocation) prepare(ctx context.Context, m *message) func() error {
	if m.wake != nil {
		return func() error { return v.wakeUp(ctx, m, *m.wake) }
	}
	return v.prepareRequest(ctx, m)
}

// respond reports the messages that must come back. SQS deletes the rest.
func (v *invocation) respond(ctx context.Context, messages []*message) events.SQSEventResponse {
	returning := slices.DeleteFunc(messages, func(m *message) bool { return m.again == 0 })
	// If this fails, the queue's own visibility timeout brings the message back.
	v.Log.Fault("", engine.Each(v.Engine, returning, func(m *message) error {
		_, err := v.SQS.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
			QueueUrl: v.queueOf(m), ReceiptHandle: &m.ReceiptHandle, VisibilityTimeout: wake.Seconds(m.again),
		})
		return err
	}))
	response := events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{}}
	for _, m := range returning {
		response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.MessageId})
	}
	return response
}

func (v *invocation) queueOf(m *message) *string {
	name := m.EventSourceARN[strings.LastIndexByte(m.EventSourceARN, ':')+1:]
	if strings.HasSuffix(v.Stack.WakeQueueURL, "/"+name) {
		return &v.Stack.WakeQueueURL
	}
	return &v.Stack.QueueURL
}

// mergeWakes has a batch's first wake of each pool speak for the later ones.
func mergeWakes(messages []*message) {
	first := map[run.PoolID]*wake.Wake{}
	for _, m := range messages {
		switch w := m.wake; {
		case w == nil || w.Pool == "" || m.receives > wakeTries:
		case first[w.Pool] == nil:
			first[w.Pool] = w
		default:
			first[w.Pool].Stops, first[w.Pool].Freed = first[w.Pool].Stops+w.Stops, first[w.Pool].Freed && w.Freed
			*w = wake.Wake{}
		}
	}
}

// wakeTries is how often a wake comes back before it is left to the sweep.
const wakeTries = 12

func (v *invocation) wakeUp(ctx context.Context, m *message, w wake.Wake) error {
	switch {
	case m.receives > wakeTries:
		return nil
	case w.Heartbeat:
		v.Log.Fault("", v.Store.NoteHeartbeatTaken(ctx, m.sentAt)) // the next is a minute away
		return nil
	}
	again, err := v.Woken(ctx, w)
	m.keep(again, v.Random)
	return err
}

// process hands a run to the dispatcher, and keeps its message if ECS turned it away.
func (v *invocation) process(ctx context.Context, m *message, record *store.Record) error {
	handle := v.Redelivered
	if record.Unsaved() {
		handle = v.Process
	}
	missed, err := handle(ctx, record)
	if m.keep(missed, v.Random); err != nil {
		return err
	}
	return v.Resolve(ctx, record) // if this fails, the message comes back
}
