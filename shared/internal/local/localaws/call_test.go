package localaws_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
)

var serverError = &wire.Error{Status: http.StatusInternalServerError, Code: "InternalFailure"}

func TestFaults(t *testing.T) {
	type result struct {
		Calls, Effects, Killed int
		Failed                 bool
	}
	refusal := wire.Errorf("AccessDenied", "no")
	for name, test := range map[string]struct {
		fault localaws.Fault
		want  result
	}{
		"none":               {localaws.Fault{}, result{1, 1, 0, false}},
		"die before":         {localaws.Fault{DieBefore: true}, result{1, 0, 1, true}},
		"die after":          {localaws.Fault{DieAfter: true}, result{1, 1, 1, true}},
		"lost reply":         {localaws.Fault{LoseReply: true}, result{2, 2, 0, false}},
		"refusal":            {localaws.Fault{Error: refusal}, result{1, 0, 0, true}},
		"refusal after":      {localaws.Fault{Error: refusal, ErrorAfter: true}, result{1, 1, 0, true}},
		"server error":       {localaws.Fault{Error: serverError}, result{2, 1, 0, false}},
		"canned reply":       {localaws.Fault{Reply: []byte(`{"MessageId":"1"}`)}, result{1, 0, 0, false}},
		"short stall":        {localaws.Fault{StallBefore: 10 * time.Second, StallAfter: 10 * time.Second}, result{1, 1, 0, false}},
		"long stall before":  {localaws.Fault{StallBefore: time.Minute}, result{1, 1, 1, true}},
		"long stall after":   {localaws.Fault{StallAfter: time.Minute}, result{1, 1, 1, true}},
		"die after, overdue": {localaws.Fault{StallBefore: time.Minute, DieAfter: true}, result{1, 1, 1, true}},
	} {
		t.Run(name, func(t *testing.T) {
			var got result
			f := submitter(t, func(ctx context.Context, p platform.Platform, _ events.SQSEvent) (any, error) {
				got.Failed = deadLetter(ctx, p, "effect") != nil
				return nil, nil
			})
			f.send("a")
			f.Intercept = func(call *localaws.Call) localaws.Fault {
				f.Intercept = nil
				equal(t, "call", *call, localaws.Call{Service: "sqs", Operation: "SendMessage", Body: call.Body, Stack: "ecsq", Function: "Submitter", Invocation: 1})
				return test.fault
			}
			observed := 0
			f.Observe = func(*localaws.Call, []byte, error) { observed++ }
			f.pass(2 * time.Minute)

			got.Calls, got.Effects, got.Killed = f.Calls()["sqs:SendMessage"], len(f.bodies("DeadLetterQueue")), f.stack.Usage()["Submitter"].Errors
			equal(t, "result", got, test.want)
			equal(t, "observed", observed, got.Effects)
			equal(t, "a killed invocation's message stays", len(f.bodies("Queue")), got.Killed)
		})
	}
}

func TestRetriesTakeVirtualTimeAndNeverRunOutOfQuota(t *testing.T) {
	f, attempts := bare(t), 0
	f.Intercept = func(*localaws.Call) localaws.Fault {
		attempts++
		return localaws.Fault{Error: wire.Errorf("ThrottlingException", "Rate exceeded")}
	}
	for range 200 {
		equal(t, "error", code(f.client.ListQueues(t.Context(), &sqs.ListQueuesInput{})), "ThrottlingException")
	}
	equal(t, "attempts", attempts, 600)
	if mean := f.elapsed() / 200; mean < 1300*time.Millisecond || mean > 1700*time.Millisecond {
		t.Errorf("backing off up to 1 s and then 2 s took %v on average", mean)
	}
}

func TestErrorsKeepTheirTypeAndFields(t *testing.T) {
	f := bare(t)
	conflict := wire.Errorf("ConflictException", "token in use")
	conflict.Fields = map[string]any{"resourceIds": []string{"task"}}
	f.Intercept = func(*localaws.Call) localaws.Fault { return localaws.Fault{Error: conflict} }
	_, err := ecs.NewFromConfig(f.Config()).RunTask(t.Context(), &ecs.RunTaskInput{TaskDefinition: aws.String("job")})
	typed, isTyped := errors.AsType[*ecstypes.ConflictException](err)
	if !isTyped {
		t.Fatalf("got %v", err)
	}
	equal(t, "members", append(typed.ResourceIds, typed.ErrorMessage()), []string{"task", "token in use"})
	equal(t, "RunTask's latency", f.elapsed(), 500*time.Millisecond)
}

func TestWhatIsNotImplementedIsRefused(t *testing.T) {
	f := bare(t)
	equal(t, "operation", code(f.client.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: &f.queue})), "NotImplemented")
	equal(t, "field", code(f.client.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: &f.queue, MessageBody: aws.String("a"), MessageDeduplicationId: aws.String("a"),
	})), "NotImplemented")
}

// trace runs overlapping invocations under random faults, with the calls for
// which the SDK invents a token, and returns every request.
func trace(t *testing.T, seed uint64) []string {
	f := deploy(t, localaws.Options{Seed: seed}, nil, functions{
		"Submitter": handle(func(ctx context.Context, p platform.Platform, event events.SQSEvent) (any, error) {
			p.Clock.Parallel(len(event.Records), 3, func(i int) {
				id := event.Records[i].MessageId
				key := &dynamotypes.AttributeValueMemberS{Value: id}
				_, _ = dynamodb.NewFromConfig(p.AWS).TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{
					TransactItems: []dynamotypes.TransactWriteItem{{Put: &dynamotypes.Put{
						TableName: aws.String(p.Getenv("ECSQ_TABLE")), Item: map[string]dynamotypes.AttributeValue{"pk": key, "sk": key},
					}}},
				})
				_, _ = ecs.NewFromConfig(p.AWS).RunTask(ctx, &ecs.RunTaskInput{TaskDefinition: &id})
			})
			return nil, nil
		}),
	})
	var lines []string
	f.Intercept = func(call *localaws.Call) localaws.Fault {
		var body any // the SDK writes maps in any order
		equal(t, "decoding", json.Unmarshal(call.Body, &body), nil)
		lines = append(lines, fmt.Sprint(f.elapsed(), call.Invocation, call.Operation, body))
		return localaws.Fault{LoseReply: f.Random.IntN(4) == 0, DieAfter: f.Random.IntN(80) == 0}
	}
	f.flood(60)
	f.pass(time.Hour)
	return lines
}

func TestSeedReplays(t *testing.T) {
	first := trace(t, 1)
	equal(t, "calls were made", len(first) > 120, true)
	equal(t, "same seed", trace(t, 1), first)
	equal(t, "another seed is the same", slices.Equal(trace(t, 2), first), false)
}

func BenchmarkCall(b *testing.B) {
	f := bare(b)
	for b.Loop() {
		f.send("hello")
	}
}

func BenchmarkDeploy(b *testing.B) {
	idle := handle(func(context.Context, platform.Platform, any) (any, error) { return nil, nil })
	for b.Loop() {
		w := localaws.New(localaws.Options{})
		must(w.Deploy("ecsq", nil, functions{"Submitter": idle, "Finalizer": idle}))
		w.Close()
	}
}
