package localaws_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

func (f *fixture) receive(waitSeconds int32) []types.Message {
	return must(f.client.ReceiveMessage(f.t.Context(), &sqs.ReceiveMessageInput{
		QueueUrl: &f.queue, MaxNumberOfMessages: 10, WaitTimeSeconds: waitSeconds,
		MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"ApproximateReceiveCount"},
	})).Messages
}

func (f *fixture) hide(m types.Message, seconds int32) string {
	return code(f.client.ChangeMessageVisibility(f.t.Context(), &sqs.ChangeMessageVisibilityInput{
		QueueUrl: &f.queue, ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: seconds,
	}))
}

func (f *fixture) remove(m types.Message) string {
	return code(f.client.DeleteMessage(f.t.Context(), &sqs.DeleteMessageInput{QueueUrl: &f.queue, ReceiptHandle: m.ReceiptHandle}))
}

// depth returns how many messages are visible, in flight and delayed.
func (f *fixture) depth() string {
	a := must(f.client.GetQueueAttributes(f.t.Context(), &sqs.GetQueueAttributesInput{
		QueueUrl: &f.queue, AttributeNames: []types.QueueAttributeName{"All"},
	})).Attributes
	const count = "ApproximateNumberOfMessages"
	return a[count] + " " + a[count+"NotVisible"] + " " + a[count+"Delayed"]
}

func stringAttribute(name, value string) map[string]types.MessageAttributeValue {
	return map[string]types.MessageAttributeValue{name: {DataType: aws.String("String"), StringValue: &value}}
}

func TestLongPollEndsWhenADelayedMessageShows(t *testing.T) {
	f := bare(t)
	must(f.client.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: &f.queue, MessageBody: aws.String("\ufeffé <&>\r\n"), DelaySeconds: 30, MessageAttributes: stringAttribute("cause", "why"),
	}))
	equal(t, "depth", f.depth(), "0 0 1")
	equal(t, "first poll", len(f.receive(20)), 0)
	m := f.receive(20)[0]
	equal(t, "elapsed", f.elapsed(), 30*time.Second+10*time.Millisecond)
	equal(t, "message", []string{*m.Body, *m.MessageAttributes["cause"].StringValue}, []string{"\ufeffé <&>\r\n", "why"})
	equal(t, "system attributes", m.Attributes, map[string]string{"ApproximateReceiveCount": "1"})
	equal(t, "depth", f.depth(), "0 1 0")
}

func TestVisibilityAndStaleHandles(t *testing.T) {
	f := bare(t)
	f.send("a")
	first := f.receive(0)[0]
	equal(t, "beyond 12 hours from the receive", f.hide(first, 43200), "InvalidParameterValue")
	equal(t, "hiding", f.hide(first, 600), "")
	f.pass(599 * time.Second)
	equal(t, "depth before its time", f.depth(), "0 1 0")
	f.pass(time.Second)
	equal(t, "hiding a visible message", f.hide(first, 5), "AWS.SimpleQueueService.MessageNotInflight")

	second := f.receive(0)[0]
	equal(t, "hiding by a stale handle", f.hide(first, 5), "InvalidParameterValue")
	equal(t, "deleting by a stale handle", f.remove(first), "")
	equal(t, "releasing", f.hide(second, 0), "")
	equal(t, "depth", f.depth(), "1 0 0")
	equal(t, "deleting by no handle", f.remove(types.Message{ReceiptHandle: aws.String("junk")}), "ReceiptHandleIsInvalid")
	equal(t, "deleting", f.remove(f.receive(0)[0]), "")
	f.pass(time.Hour)
	equal(t, "depth in the end", f.depth(), "0 0 0")
}

func TestSendRefusals(t *testing.T) {
	f := bare(t)
	body := aws.String("a")
	for name, test := range map[string]struct {
		in   sqs.SendMessageInput
		want string
	}{
		"largest":         {sqs.SendMessageInput{MessageBody: aws.String(strings.Repeat("a", 1<<20))}, ""},
		"with attributes": {sqs.SendMessageInput{MessageBody: aws.String(strings.Repeat("a", 1<<20)), MessageAttributes: stringAttribute("a", "b")}, "InvalidParameterValue"},
		"empty":           {sqs.SendMessageInput{MessageBody: aws.String("")}, "MissingParameter"},
		"control code":    {sqs.SendMessageInput{MessageBody: aws.String("\x1b")}, "InvalidMessageContents"},
		"long delay":      {sqs.SendMessageInput{MessageBody: body, DelaySeconds: 901}, "InvalidParameterValue"},
		"empty attribute": {sqs.SendMessageInput{MessageBody: body, MessageAttributes: stringAttribute("a", "")}, "InvalidParameterValue"},
		"code in a value": {sqs.SendMessageInput{MessageBody: body, MessageAttributes: stringAttribute("a", "\x00")}, "InvalidParameterValue"},
		"reserved name":   {sqs.SendMessageInput{MessageBody: body, MessageAttributes: stringAttribute("AWS.a", "b")}, "InvalidParameterValue"},
	} {
		test.in.QueueUrl = &f.queue
		equal(t, name, code(f.client.SendMessage(t.Context(), &test.in)), test.want)
	}
	_, err := f.client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: aws.String(f.queue + "2"), MessageBody: body})
	if _, typed := errors.AsType[*types.QueueDoesNotExist](err); !typed {
		t.Errorf("a missing queue gave %v", err)
	}
}

func TestBatches(t *testing.T) {
	f := bare(t)
	batch := func(ids string) *sqs.SendMessageBatchInput {
		in := &sqs.SendMessageBatchInput{QueueUrl: &f.queue}
		for _, id := range strings.Split(ids, "") {
			in.Entries = append(in.Entries, types.SendMessageBatchRequestEntry{Id: &id, MessageBody: &id})
		}
		return in
	}
	for ids, want := range map[string]string{"aa": "BatchEntryIdsNotDistinct", "a.": "InvalidBatchEntryId", "abcdefghijk": "TooManyEntriesInBatchRequest"} {
		equal(t, ids, code(f.client.SendMessageBatch(t.Context(), batch(ids))), "AWS.SimpleQueueService."+want)
	}

	oneBad := batch("abc")
	oneBad.Entries[1].DelaySeconds = 901
	sent := must(f.client.SendMessageBatch(t.Context(), oneBad))
	equal(t, "failed entry", []any{len(sent.Successful), *sent.Failed[0].Id, sent.Failed[0].SenderFault}, []any{2, "b", true})

	got := f.receive(0)
	equal(t, "deleting", f.remove(got[0]), "")
	released := must(f.client.ChangeMessageVisibilityBatch(t.Context(), &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &f.queue, Entries: []types.ChangeMessageVisibilityBatchRequestEntry{
		{Id: aws.String("a"), ReceiptHandle: got[0].ReceiptHandle}, {Id: aws.String("c"), ReceiptHandle: got[1].ReceiptHandle},
	}}))
	equal(t, "entries", []string{*released.Failed[0].Id, *released.Successful[0].Id}, []string{"a", "c"})
	equal(t, "depth", f.depth(), "1 0 0")
}

func TestLostAndDoubledMessages(t *testing.T) {
	f := bare(t)
	f.SQS.Deliveries = func(_, body string) []time.Duration {
		return map[string][]time.Duration{"doubled": {0, time.Second}}[body]
	}
	f.send("lost")
	id := f.send("doubled")
	equal(t, "depth", f.depth(), "1 0 1")
	equal(t, "ids", []string{*f.receive(5)[0].MessageId, *f.receive(5)[0].MessageId}, []string{id, id})
}

func TestRedriveKeepsTheAgeThatRetentionCounts(t *testing.T) {
	f := bare(t)
	queue := f.SQS.QueueByARN(f.stack.Outputs["QueueArn"])
	f.send("poison")
	f.pass(13 * 24 * time.Hour)
	receives := 0
	for len(queue.Receive(1, 0)) > 0 {
		receives++
	}
	equal(t, "receives", receives, 1000)
	equal(t, "queue", f.bodies("Queue"), nil)
	equal(t, "dead letters", f.bodies("DeadLetterQueue"), []string{"poison"})
	f.pass(24 * time.Hour)
	equal(t, "dead letters after 14 days", f.bodies("DeadLetterQueue"), nil)
}

func TestInFlightCap(t *testing.T) {
	f := bare(t)
	f.flood(120_005)
	queue := f.SQS.QueueByARN(f.stack.Outputs["QueueArn"])
	held := queue.Receive(200_000, time.Hour)
	equal(t, "in flight", len(held), 120_000)
	equal(t, "short poll", code(f.client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &f.queue})), "OverLimit")
	equal(t, "long poll", len(f.receive(20)), 0)
	f.Clock.After(time.Second, func() { equal(t, "deleting", queue.Delete(held[0].ReceiptHandle), nil) })
	equal(t, "long poll once there is room", len(f.receive(20)), 1)
}

func TestFindingAndPurgingQueues(t *testing.T) {
	f := bare(t)
	found := must(f.client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String("ecsq-Queue")}))
	equal(t, "URL", *found.QueueUrl, "http://127.0.0.1:4599/123456789012/ecsq-Queue")
	listed := must(f.client.ListQueues(t.Context(), &sqs.ListQueuesInput{QueueNamePrefix: aws.String("ecsq-Wake")}))
	equal(t, "list", listed.QueueUrls, []string{f.stack.QueueURL("WakeQueue")})

	f.queue = "http://localhost:1/123456789012/ecsq-Queue" // only the path counts
	f.flood(15)
	f.receive(0)
	purge := &sqs.PurgeQueueInput{QueueUrl: &f.queue}
	equal(t, "purge", code(f.client.PurgeQueue(t.Context(), purge)), "")
	equal(t, "second purge", code(f.client.PurgeQueue(t.Context(), purge)), "AWS.SimpleQueueService.PurgeQueueInProgress")
	f.pass(time.Hour)
	equal(t, "depth", f.depth(), "0 0 0")
}
