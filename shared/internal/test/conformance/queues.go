package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

const deadLetterQueue = "DeadLetterQueueUrl"

// queues takes a queue by the name of the output that has its URL.
type queues struct {
	checks
	*service.Service
}

func newQueues(t *testing.T, stack Stack) *queues {
	sender, err := service.New(stack.Platform, service.Stack{Name: "ecsq", Outputs: stack.Outputs})
	q := &queues{checks: checks{t}, Service: sender}
	q.ok(err)
	return q
}

func (q *queues) url(output string) *string { return aws.String(q.Stack.Outputs[output]) }

func (q *queues) receive(output string, waitSeconds int32) []types.Message {
	q.Helper()
	out, err := q.SQS.ReceiveMessage(q.Context(), &sqs.ReceiveMessageInput{
		QueueUrl:                    q.url(output),
		MaxNumberOfMessages:         10,
		WaitTimeSeconds:             waitSeconds,
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	q.ok(err)
	return out.Messages
}

func (q *queues) receiveOne(output string) types.Message {
	q.Helper()
	messages := q.receive(output, 5)
	q.equal("the number of messages", len(messages), 1)
	return messages[0]
}

func (q *queues) hide(m types.Message, seconds int32) error {
	_, err := q.SQS.ChangeMessageVisibility(q.Context(), &sqs.ChangeMessageVisibilityInput{
		QueueUrl: q.url(service.OutputQueue), ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: seconds,
	})
	return err
}

func (q *queues) attributesAre(output string, want map[string]string) {
	q.Helper()
	out, err := q.SQS.GetQueueAttributes(q.Context(), &sqs.GetQueueAttributesInput{
		QueueUrl: q.url(output), AttributeNames: []types.QueueAttributeName{"All"},
	})
	q.ok(err)
	for name, value := range want {
		q.equal(name+" of "+output, out.Attributes[name], value)
	}
}

func queueSettings(q *queues) {
	q.attributesAre(service.OutputQueue, map[string]string{"VisibilityTimeout": "180", "MessageRetentionPeriod": "1209600", "QueueArn": q.Stack.Outputs["QueueArn"]})
	q.attributesAre(service.OutputWakeQueue, map[string]string{"VisibilityTimeout": "180", "RedrivePolicy": ""})
	q.attributesAre(deadLetterQueue, map[string]string{"MessageRetentionPeriod": "1209600"})
}

func batchArrivesUntouched(q *queues) {
	var bodies []string
	for i := range 23 {
		bodies = append(bodies, fmt.Sprintf("{\"id\": \"<%d> & 日本語 \\\" 🚀\"}\r\n", i))
	}
	ids, err := q.Send(q.Context(), service.OutputQueue, bodies, nil)
	q.ok(err)
	arrived := make([]string, len(bodies))
	for slices.Contains(arrived, "") {
		messages := q.receive(service.OutputQueue, 5)
		q.equal("more messages came", len(messages) > 0, true)
		for _, m := range messages {
			arrived[slices.Index(ids, *m.MessageId)] = *m.Body
		}
	}
	q.equal("the bodies, by message id", arrived, bodies)
	q.attributesAre(service.OutputQueue, map[string]string{"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": "23"})
}

// hiddenMessageReturns is the submitter's backoff.
func hiddenMessageReturns(q *queues) {
	before := q.Now()
	_, err := q.Send(q.Context(), service.OutputQueue, []string{"a"}, nil)
	q.ok(err)
	first := q.receiveOne(service.OutputQueue)
	sentAt, err := strconv.ParseInt(first.Attributes["SentTimestamp"], 10, 64)
	q.ok(err)
	q.equal("SentTimestamp is now, in milliseconds", run.Instant(sentAt).Since(before).Abs() < time.Minute, true)

	hiddenAt := q.Now()
	q.ok(q.hide(first, 2))
	second := q.receiveOne(service.OutputQueue)
	q.equal("it stayed hidden", q.Now().Since(hiddenAt) > 1900*time.Millisecond, true)
	q.equal("the id", second.MessageId, first.MessageId)
	q.equal("SentTimestamp", second.Attributes["SentTimestamp"], first.Attributes["SentTimestamp"])
	q.equal("the receives", first.Attributes["ApproximateReceiveCount"]+second.Attributes["ApproximateReceiveCount"], "12")
	q.equal("the handle is new", *second.ReceiptHandle != *first.ReceiptHandle, true)

	_, err = q.SQS.DeleteMessage(q.Context(), &sqs.DeleteMessageInput{QueueUrl: q.url(service.OutputQueue), ReceiptHandle: second.ReceiptHandle})
	q.ok(err)
	q.attributesAre(service.OutputQueue, map[string]string{"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": "0"})
}

func delayedWake(q *queues) {
	sent := wake.Wake{Pool: run.PoolOf("batch", false), Freed: true}
	sentAt := q.Now()
	q.ok(wake.Send(q.Context(), q.SQS, *q.url(service.OutputWakeQueue), sent, 1500*time.Millisecond))
	arrived, _ := wake.Parse(*q.receiveOne(service.OutputWakeQueue).Body)
	q.equal("the wake", arrived, sent)
	q.equal("it was not early", q.Now().Since(sentAt) >= 1500*time.Millisecond, true)
}

func deadLetterKeepsItsCause(q *queues) {
	const cause = `cpu: "½" is not a number`
	_, err := q.SQS.SendMessage(q.Context(), &sqs.SendMessageInput{
		QueueUrl: q.url(deadLetterQueue), MessageBody: aws.String("{"),
		MessageAttributes: map[string]types.MessageAttributeValue{"cause": {DataType: aws.String("String"), StringValue: aws.String(cause)}},
	})
	q.ok(err)
	letter := q.receiveOne(deadLetterQueue)
	q.equal("the body and its cause", []*string{letter.Body, letter.MessageAttributes["cause"].StringValue}, aws.StringSlice([]string{"{", cause}))
}

func queueRefusals(q *queues) {
	refused := func(what string, err error, code string) {
		q.Helper()
		if refusal, ok := errors.AsType[smithy.APIError](err); !ok || refusal.ErrorCode() != code {
			q.Errorf("%s gave %v, want %s", what, err, code)
		}
	}
	queue := *q.url(service.OutputWakeQueue)
	refused("a queue that is gone", wake.Send(q.Context(), q.SQS, queue+"-gone", wake.Wake{}, 0), "AWS.SimpleQueueService.NonExistentQueue")
	refused("a delay above 15 minutes", wake.Send(q.Context(), q.SQS, queue, wake.Wake{}, 901*time.Second), "InvalidParameterValue")
	refused("a made-up handle", q.hide(types.Message{ReceiptHandle: aws.String("made-up")}, 1), "ReceiptHandleIsInvalid")
}
