// Package submit is the Submitter function. It stores the requests that arrive
// on SQS and is the only caller of RunTask. A run that finds no room keeps its
// message, hidden for a growing time, and SQS brings it back for another try.
package submit

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// longestBackoff is the ceiling of a message's pauses. With maxReceiveCount it
// lets a message that cannot be stored come back for more than two days.
const longestBackoff = 5 * time.Minute

// submitter lives as long as the function's process.
type submitter struct {
	*engine.Engine
	described       *describeCache
	revisions       cache[int]
	defaultCreation defaultCreation
}

// invocation is the submitter at work on one batch.
type invocation struct {
	*submitter
	// leaseUntil lies past the deadline: by then this invocation is dead, and
	// what it sent has arrived.
	leaseUntil run.Instant

	mu     sync.Mutex
	pauses *run.Pauses
	// joined are the lines that runs have joined without asking ECS.
	joined []run.QueueID
}

// New returns the function's handler.
func New(p platform.Platform) (lambda.Handler, error) {
	e, err := engine.New(p)
	if err != nil {
		return nil, err
	}
	s := &submitter{Engine: e, described: &describeCache{Engine: e}}
	return lambda.NewHandler(s.handle), nil
}

// message is one record of a batch, and what is to become of it.
type message struct {
	*events.SQSMessage
	receives int
	sentAt   run.Instant
	// again, if set, is how long SQS should hide the message before it returns.
	again time.Duration
}

// backOff has the message come back later each time, jittered so that runs that
// missed together do not return together.
func (m *message) backOff(random *rand.Rand) {
	pause := run.Backoff(m.receives, longestBackoff)
	m.again = pause - time.Duration(random.Int64N(int64(pause/4)))
}

func (s *submitter) handle(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = s.Clock.Now().Add(15 * time.Minute) // Lambda's longest
	}
	v := &invocation{submitter: s, leaseUntil: run.At(deadline.Add(5 * time.Second))}

	messages, jobs := make([]*message, len(batch.Records)), make([]func() error, len(batch.Records))
	for i := range batch.Records {
		messages[i] = v.open(&batch.Records[i])
		if err := engine.Recover(func() error { jobs[i] = v.prepare(ctx, messages[i]); return nil }); err != nil {
			jobs[i] = func() error { return err }
		}
	}
	s.Clock.Parallel(len(jobs), engine.Width, func(i int) {
		if !s.HasTime(ctx, 0) {
			messages[i].again = time.Second
		} else if err := engine.Recover(jobs[i]); err != nil {
			s.Log.Fault("", err)
			messages[i].backOff(s.Random)
		}
	})
	for _, line := range v.joined {
		s.Log.Fault("", s.WakeQueue(ctx, line))
	}
	return v.respond(ctx, messages), nil
}

func (v *invocation) open(record *events.SQSMessage) *message {
	m := &message{SQSMessage: record, sentAt: v.Now()}
	m.receives, _ = strconv.Atoi(record.Attributes["ApproximateReceiveCount"])
	if sentAt, err := strconv.ParseInt(record.Attributes["SentTimestamp"], 10, 64); err == nil && sentAt > 0 {
		m.sentAt = run.Instant(sentAt)
	}
	return m
}

// prepare returns the work that a message asks for. Messages are prepared one
// by one, so that a batch looks each task definition up once.
func (v *invocation) prepare(ctx context.Context, m *message) func() error {
	if w, ok := wake.Parse(m.Body); ok {
		return func() error { return v.wakeUp(ctx, m, w) }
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

// paused reports whether launching in a cluster is paused, as last read.
func (v *invocation) paused(ctx context.Context, cluster string) (bool, error) {
	v.mu.Lock()
	known := v.pauses
	v.mu.Unlock()
	if known != nil {
		return known.Stops(cluster), nil
	}
	return v.pausedNow(ctx, cluster)
}

func (v *invocation) pausedNow(ctx context.Context, cluster string) (bool, error) {
	pauses, err := v.Store.Pauses(ctx)
	if err != nil {
		return false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pauses = &pauses
	return pauses.Stops(cluster), nil
}

// wakeLater has the line looked at when the batch is done, once for all of it.
func (v *invocation) wakeLater(line run.QueueID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if line != "" && !slices.Contains(v.joined, line) {
		v.joined = append(v.joined, line)
	}
}
