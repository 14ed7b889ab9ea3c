package localaws_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
)

// fixture is a deployed stack and a client outside it.
type fixture struct {
	*localaws.World
	t       testing.TB
	stack   *localaws.Stack
	client  *sqs.Client
	queue   string
	started time.Time
}

type functions = map[string]localaws.Function

func deploy(t testing.TB, options localaws.Options, parameters map[string]string, code functions) *fixture {
	t.Helper()
	w := localaws.New(options)
	t.Cleanup(w.Close)
	stack := must(w.Deploy("ecsq", parameters, code))
	return &fixture{w, t, stack, sqs.NewFromConfig(w.Config()), stack.Outputs["QueueUrl"], w.Clock.Now()}
}

func bare(t testing.TB) *fixture { return deploy(t, localaws.Options{}, nil, nil) }

// handle makes a Function of a typed handler.
func handle[In, Out any](handler func(context.Context, platform.Platform, In) (Out, error)) localaws.Function {
	return func(p platform.Platform) (lambda.Handler, error) {
		return lambda.NewHandler(func(ctx context.Context, in In) (Out, error) { return handler(ctx, p, in) }), nil
	}
}

func (f *fixture) send(body string) string {
	return *must(f.client.SendMessage(f.t.Context(), &sqs.SendMessageInput{QueueUrl: &f.queue, MessageBody: &body})).MessageId
}

// flood fills the queue in no time.
func (f *fixture) flood(messages int) {
	queue := f.SQS.QueueByARN(f.stack.Outputs["QueueArn"])
	for range messages {
		queue.Send("x", nil, 0)
	}
}

func (f *fixture) pass(d time.Duration) { _ = f.Clock.Sleep(f.t.Context(), d) }

func (f *fixture) elapsed() time.Duration { return f.Clock.Now().Sub(f.started) }

func (f *fixture) bodies(logicalID string) []string {
	var bodies []string
	for _, m := range f.SQS.Messages(f.stack.QueueURL(logicalID)) {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// code returns the AWS error code of a call's result.
func code[T any](_ T, err error) string {
	if refusal, refused := errors.AsType[smithy.APIError](err); refused {
		return refusal.ErrorCode()
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
