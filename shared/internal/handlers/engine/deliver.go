package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/smithy-go"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// answerPatience is how long an answer that Step Functions refuses, rather than
// fails to take, keeps its record due.
const answerPatience = 30 * time.Minute

// fullCall is the most events that PutEvents takes.
const fullCall = 10

var errAnswerRefused = errors.New("the answer to Step Functions was refused")

// deliver tells dependents, EventBridge and Step Functions of a final status. The
// record stays due until they have taken it.
func (e *Engine) deliver(ctx context.Context, record *store.Record) (own []run.Effect, others []job, err error) {
	r := record.Run
	var tokens []string
	if r.Status.Final() {
		tokens = r.TaskTokens
	}
	if !r.Unpublished && len(tokens) == 0 && r.Notice.Of == "" {
		return nil, nil, nil
	}
	delivered := run.Delivered{Nonce: r.Nonce, Notice: r.Notice}
	if r.Notice.Of != "" {
		delivered.Left, others, err = e.notify(ctx, record)
	}
	failures := []error{err}
	if r.Unpublished {
		e.Flush(ctx) // so that the final status comes last
		err := e.publish(ctx, e.eventOf(record))
		delivered.Published, failures = err == nil, append(failures, err)
	}
	for _, token := range tokens {
		err := e.answer(ctx, token, r.Report(e.Stack.Name, record.Plan))
		if errors.Is(err, errAnswerRefused) && e.Now().Since(r.FinishedAt) > answerPatience {
			e.Log.Fault(r.ID, fmt.Errorf("%w; giving up", err))
			err = nil
		}
		if failures = append(failures, err); err == nil {
			delivered.TaskTokens = append(delivered.TaskTokens, token)
		}
	}
	if own, err = e.save(ctx, record, delivered); err == nil && delivered.Left.After != "" && delivered.Left != delivered.Notice {
		others = append(others, job{record, []run.Effect{run.Deliver{}}})
	}
	return own, others, errors.Join(append(failures, err)...)
}

func (e *Engine) eventOf(record *store.Record) eventtypes.PutEventsRequestEntry {
	return eventtypes.PutEventsRequestEntry{
		EventBusName: &e.Stack.EventBus, Source: aws.String("ecsq"), DetailType: aws.String("Run State Change"),
		Detail: encode(record.Run.Report(e.Stack.Name, record.Plan)),
	}
}

// announce queues the event of a status that is not final. Such an event may be
// lost, so it can wait for others to share its call.
func (e *Engine) announce(ctx context.Context, record *store.Record) {
	const largeEvent = 16 << 10 // so that a call stays well within its 1 MB
	event := e.eventOf(record)
	e.mu.Lock()
	e.outbox = append(e.outbox, event)
	full := len(e.outbox) >= fullCall || len(*event.Detail) > largeEvent
	e.mu.Unlock()
	if full {
		e.Flush(ctx)
	}
}

// Flush publishes the events that are waiting. Call it before an invocation ends.
func (e *Engine) Flush(ctx context.Context) {
	e.mu.Lock()
	events := e.outbox
	e.outbox = nil
	e.mu.Unlock()
	for batch := range slices.Chunk(events, fullCall) {
		e.Log.Fault("", e.publish(ctx, batch...))
	}
}

func (e *Engine) publish(ctx context.Context, events ...eventtypes.PutEventsRequestEntry) error {
	out, err := e.bus.PutEvents(ctx, &eventbridge.PutEventsInput{Entries: events})
	if err != nil {
		return fmt.Errorf("publishing a status: %w", err)
	}
	for _, entry := range out.Entries {
		if entry.ErrorCode != nil {
			return fmt.Errorf("publishing a status: EventBridge did not take it: %s: %s", *entry.ErrorCode, aws.ToString(entry.ErrorMessage))
		}
	}
	return nil
}

// answer ends a Step Functions task. A failure's error name is the run's
// reason, for Retry and Catch to match.
func (e *Engine) answer(ctx context.Context, token string, report run.Report) (err error) {
	if report.Status == run.Succeeded {
		_, err = e.workflow.SendTaskSuccess(ctx, &sfn.SendTaskSuccessInput{TaskToken: &token, Output: encode(report)})
	} else {
		name := "ecsq." + cmp.Or(string(report.Reason), string(report.Status))
		const longestCause = 32768
		cause := encode(report)
		if len(*cause) > longestCause {
			report.Tasks, report.RoleTasks, report.Tags = nil, nil, nil
			cause = encode(report)
		}
		_, err = e.workflow.SendTaskFailure(ctx, &sfn.SendTaskFailureInput{TaskToken: &token, Error: &name, Cause: cause})
	}
	refusal, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return err
	}
	// Only the code is passed on, since the message may quote the token.
	switch code := refusal.ErrorCode(); {
	case slices.Contains([]string{"TaskTimedOut", "TaskDoesNotExist", "InvalidToken", "ValidationException"}, code):
		return nil // nobody is listening
	case strings.Contains(code, "AccessDenied"), code == "KmsInvalidStateException":
		return fmt.Errorf("%w: %s", errAnswerRefused, code)
	default:
		return fmt.Errorf("answering Step Functions: %s", code)
	}
}

func encode(report run.Report) *string {
	detail, _ := json.Marshal(report) // plain data
	return aws.String(string(detail))
}
