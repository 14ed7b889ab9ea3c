package localaws_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
)

// submitter deploys a handler behind the queues.
func submitter(t testing.TB, handler func(context.Context, platform.Platform, events.SQSEvent) (any, error)) *fixture {
	return deploy(t, localaws.Options{}, nil, functions{"Submitter": handle(handler)})
}

// deadLetter is an AWS call whose effect is easy to see.
func deadLetter(ctx context.Context, p platform.Platform, body string) error {
	url := p.Getenv("ECSQ_DEAD_LETTER_QUEUE_URL")
	_, err := sqs.NewFromConfig(p.AWS).SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &url, MessageBody: &body})
	return err
}

func TestMessageReachesItsFunction(t *testing.T) {
	var got events.SQSMessage
	var at, deadline time.Time
	f := submitter(t, func(ctx context.Context, p platform.Platform, event events.SQSEvent) (any, error) {
		got, at = event.Records[0], p.Clock.Now()
		deadline, _ = ctx.Deadline()
		lc, _ := lambdacontext.FromContext(ctx)
		fmt.Fprint(p.Log, "request id of ")
		fmt.Fprintln(p.Log, len(lc.AwsRequestID))
		return nil, p.Clock.Sleep(ctx, 2*time.Second)
	})
	id := f.send("hello")
	f.pass(time.Minute)

	equal(t, "record", []string{got.MessageId, got.Body, got.EventSourceARN}, []string{id, "hello", f.stack.Outputs["QueueArn"]})
	equal(t, "receive count", got.Attributes["ApproximateReceiveCount"], "1")
	equal(t, "sent", got.Attributes["SentTimestamp"], fmt.Sprint(f.started.UnixMilli()+5))
	equal(t, "invoked after", at.Sub(f.started), 105*time.Millisecond)
	equal(t, "time allowed", deadline.Sub(at), 30*time.Second)
	equal(t, "left in the queue", f.bodies("Queue"), nil)
	equal(t, "log", f.stack.LogLines("Submitter"), []string{"request id of 36"})
	equal(t, "billed send, receive and delete", f.SQS.BilledRequests(), 3)

	f.send("again")
	f.pass(time.Minute)
	usage := f.stack.Usage()["Submitter"]
	equal(t, "usage", usage, localaws.Usage{Invocations: 2, ColdStarts: 1, GBSeconds: 1, LogBytes: 2 * (17 + 266)})
}

type rawHandler func(payload []byte) ([]byte, error)

func (h rawHandler) Invoke(_ context.Context, payload []byte) ([]byte, error) { return h(payload) }

func TestBatchItemFailures(t *testing.T) {
	both := []string{"a", "b"}
	for reply, left := range map[string][]string{
		``:                           nil,
		`null`:                       nil,
		`{"batchItemFailures":[]}`:   nil,
		`{"batchItemFailures":null}`: nil,
		`{"batchItemFailures":[{"itemIdentifier":"$B"}]}`:    {"b"},
		`{"batchItemFailures":[{"itemIdentifier":""}]}`:      both,
		`{"batchItemFailures":[{"itemIdentifier":"other"}]}`: both,
		`{"batchItemFailures":[{"id":"$B"}]}`:                both,
		`{"batchItem`:                                        both,
	} {
		var second string
		f := deploy(t, localaws.Options{}, nil, functions{"Submitter": func(platform.Platform) (lambda.Handler, error) {
			return rawHandler(func([]byte) ([]byte, error) { return []byte(strings.ReplaceAll(reply, "$B", second)), nil }), nil
		}})
		f.send("a")
		second = f.send("b")
		f.pass(time.Second)
		equal(t, "left after "+reply, f.bodies("Queue"), left)
	}
}

func TestTimeoutCutsAnInvocationOff(t *testing.T) {
	var ctxErr, callErr error
	f := submitter(t, func(ctx context.Context, p platform.Platform, event events.SQSEvent) (any, error) {
		if event.Records[0].Attributes["ApproximateReceiveCount"] == "1" {
			ctxErr = p.Clock.Sleep(ctx, time.Minute)
			callErr = deadLetter(context.WithoutCancel(ctx), p, "late")
			fmt.Fprintln(p.Log, "late")
		}
		return nil, nil
	})
	f.send("slow")
	f.pass(2 * time.Minute)
	if ctxErr == nil || callErr == nil {
		t.Errorf("after the timeout the context gave %v and a call %v", ctxErr, callErr)
	}
	equal(t, "effects", f.bodies("DeadLetterQueue"), nil)
	equal(t, "queue", f.bodies("Queue"), []string{"slow"})
	equal(t, "log", f.stack.LogLines("Submitter"), []string{`{"errorType":"Sandbox.Timedout","errorMessage":"Task timed out"}`})

	f.pass(2 * time.Minute)
	usage := f.stack.Usage()["Submitter"]
	equal(t, "invocations, errors, cold starts", []int{usage.Invocations, usage.Errors, usage.ColdStarts}, []int{2, 1, 2})
	equal(t, "queue after redelivery", f.bodies("Queue"), nil)
}

func TestPollerScalesToItsMaximum(t *testing.T) {
	running := 0
	f := deploy(t, localaws.Options{}, map[string]string{"IntakeConcurrency": "40"}, functions{
		"Submitter": handle(func(ctx context.Context, p platform.Platform, event events.SQSEvent) (any, error) {
			equal(t, "batch size", len(event.Records), 10)
			running++
			defer func() { running-- }()
			return nil, p.Clock.Sleep(ctx, 20*time.Second)
		}),
	})
	for range 2 { // an idle poller starts small again
		f.flood(1000)
		f.pass(150 * time.Millisecond)
		equal(t, "at first", running, 5)
		f.pass(2 * time.Second)
		equal(t, "after two seconds", running, 15)
		f.pass(15 * time.Second)
		equal(t, "at most", running, 40)
		f.pass(2 * time.Minute)
		equal(t, "left", f.bodies("Queue"), nil)
	}
}

func TestPollerFaults(t *testing.T) {
	invocations := 0
	f := submitter(t, func(context.Context, platform.Platform, events.SQSEvent) (any, error) {
		invocations++
		return nil, nil
	})
	f.PausePollers(true)
	f.send("a")
	f.pass(time.Hour)
	equal(t, "invocations while paused", invocations, 0)

	f.LoseDelete = func() bool { return invocations == 1 }
	f.PausePollers(false)
	f.pass(time.Hour)
	equal(t, "invocations with one lost delete", invocations, 2)
	equal(t, "left", f.bodies("Queue"), nil)
}

func TestRulesAndScheduleComeFromTheTemplate(t *testing.T) {
	var got []string
	f := deploy(t, localaws.Options{}, nil, functions{
		"Finalizer": handle(func(_ context.Context, p platform.Platform, event events.EventBridgeEvent) (any, error) {
			got = append(got, p.Clock.Now().Format("04:05.0 ")+event.Source+" "+string(event.Detail))
			return nil, nil
		}),
	})
	f.Events.Emit("aws.ecs", "ECS Task State Change", []byte(`{"lastStatus":"STOPPED"}`))
	f.Events.Emit("aws.ecs", "ECS Task State Change", []byte(`{"lastStatus":"RUNNING","startedBy":"someone"}`))
	f.pass(61 * time.Second)
	f.Events.Deliveries = func(string, []byte) []time.Duration { return []time.Duration{0, time.Second} }
	f.pass(time.Minute + time.Second)
	f.Events.Deliveries = func(string, []byte) []time.Duration { return nil }
	f.pass(time.Hour)
	equal(t, "events", got, []string{
		`00:00.5 aws.ecs {"lastStatus":"STOPPED"}`, "01:00.5 aws.events {}", "02:00.5 aws.events {}", "02:01.5 aws.events {}",
	})
}

func TestAsyncRetriesThenFailureDestination(t *testing.T) {
	var tries []string
	f := deploy(t, localaws.Options{}, nil, functions{
		"Finalizer": handle(func(_ context.Context, p platform.Platform, event events.EventBridgeEvent) (any, error) {
			if event.Source != "aws.ecs" {
				return nil, nil
			}
			tries = append(tries, p.Clock.Now().Format("04:05"))
			return nil, errors.New("no")
		}),
	})
	f.Events.Emit("aws.ecs", "ECS Task State Change", []byte(`{"lastStatus":"STOPPED"}`))
	f.pass(time.Hour)
	equal(t, "tries", tries, []string{"00:00", "01:00", "03:00"})
	var record struct {
		RequestContext  struct{ Condition string }
		RequestPayload  struct{ Source string }
		ResponsePayload struct{ ErrorMessage string }
	}
	equal(t, "decoding", json.Unmarshal([]byte(strings.Join(f.bodies("FailedEventQueue"), "")), &record), nil)
	equal(t, "record", fmt.Sprint(record), "{{RetriesExhausted} {aws.ecs} {no}}")
}

func TestFailedColdStartIsTriedAgain(t *testing.T) {
	f := deploy(t, localaws.Options{DiscardFunctionLogs: true}, nil, functions{"Submitter": func(platform.Platform) (lambda.Handler, error) {
		return nil, errors.New("bad setting")
	}})
	f.send("a")
	f.pass(4 * time.Minute)
	usage := f.stack.Usage()["Submitter"]
	equal(t, "errors and cold starts", []int{usage.Errors, usage.ColdStarts}, []int{2, 2})
	equal(t, "log bytes are counted", usage.LogBytes > 2*266, true)
	equal(t, "kept lines", f.stack.LogLines("Submitter"), nil)
}

func TestHandlerPanicReachesTheOwner(t *testing.T) {
	f := submitter(t, func(context.Context, platform.Platform, events.SQSEvent) (any, error) { panic("boom") })
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.HasPrefix(cause, "boom") || !strings.Contains(cause, "lambda_test.go") {
			t.Errorf("want the panic and its place, got %s", cause)
		}
	}()
	f.send("a")
	f.pass(time.Second)
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	f := submitter(t, func(ctx context.Context, p platform.Platform, _ events.SQSEvent) (any, error) {
		p.Clock.Parallel(4, 4, func(int) { _ = deadLetter(ctx, p, "x") })
		return nil, nil
	})
	f.Intercept = func(*localaws.Call) localaws.Fault { return localaws.Fault{StallBefore: time.Hour} }
	f.flood(100)
	f.pass(time.Second)
	equal(t, "processes are blocked", runtime.NumGoroutine() > before+20, true)
	f.Close()
	equal(t, "goroutines are gone", runtime.NumGoroutine() <= before, true)
}
