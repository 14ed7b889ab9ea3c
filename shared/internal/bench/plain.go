package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
)

// A plainPolicy is an SQS handler that knows only RunTask and visibility.
type plainPolicy struct {
	name string
	// tries is how often it asks ECS before it drops a request; 0 is for ever.
	tries int
	pause func(receives int, random *rand.Rand) time.Duration
}

func tenSeconds(int, *rand.Rand) time.Duration { return 10 * time.Second }

var plainPolicies = []*plainPolicy{
	{name: "3 tries", tries: 3, pause: tenSeconds},
	{name: "Retry every 10 s", pause: tenSeconds},
	{name: "Backoff alone", pause: func(receives int, random *rand.Rand) time.Duration {
		pause := run.Backoff(receives, 5*time.Minute) // as ecsq's own messages back off
		return pause - time.Duration(random.Int64N(int64(pause/4)))
	}},
}

type plainHandler struct {
	policy *plainPolicy
	on     platform.Platform
	ecs    *ecs.Client
	sqs    *sqs.Client
	drop   func()
}

func (p *plainPolicy) function(drop func()) localaws.Function {
	return func(on platform.Platform) (lambda.Handler, error) {
		oneCallATry := func(o *ecs.Options) { o.Retryer = aws.NopRetryer{} }
		h := plainHandler{
			policy: p,
			on:     on,
			ecs:    ecs.NewFromConfig(on.AWS, oneCallATry),
			sqs:    sqs.NewFromConfig(on.AWS),
			drop:   drop,
		}
		return lambda.NewHandler(h.handle), nil
	}
}

func (h plainHandler) handle(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	n := len(batch.Records)
	again := make([]bool, n)
	failures := make([]error, n)
	h.on.Clock.Parallel(n, n, func(i int) { again[i], failures[i] = h.try(ctx, &batch.Records[i]) })
	var response events.SQSEventResponse
	for i, m := range batch.Records {
		if again[i] {
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: m.MessageId})
		}
	}
	return response, errors.Join(failures...)
}

func (h plainHandler) try(ctx context.Context, m *events.SQSMessage) (again bool, err error) {
	var request ecs.RunTaskInput
	if err := json.Unmarshal([]byte(m.Body), &request); err != nil {
		return false, err
	}
	request.ClientToken = nil // ECS would answer a repeated token with the same miss
	if out, err := h.ecs.RunTask(ctx, &request); err == nil && len(out.Tasks) > 0 {
		return false, nil
	}
	receives, _ := strconv.Atoi(m.Attributes["ApproximateReceiveCount"])
	if receives == h.policy.tries {
		h.drop()
		return false, nil
	}
	_, err = h.sqs.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
		QueueUrl:          aws.String(h.on.Getenv("ECSQ_QUEUE_URL")),
		ReceiptHandle:     &m.ReceiptHandle,
		VisibilityTimeout: wake.Seconds(h.policy.pause(receives, h.on.Random)),
	})
	return true, err
}
