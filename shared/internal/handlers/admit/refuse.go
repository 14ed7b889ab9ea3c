package admit

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"ecsq/shared/internal/core/run"
)

// refuse gives a message that is no valid request a FAILED status and a place in
// the dead-letter queue. Only when it has both is it acknowledged.
func (v *invocation) refuse(ctx context.Context, m *message, id, taskToken, cause string) error {
	for _, candidate := range []string{id, m.MessageId} {
		if id = candidate; id == "" {
			continue
		}
		recorded := false
		err := untilStored(func() (err error) {
			recorded, err = v.recordRefusal(ctx, m, id, taskToken, cause)
			return err
		})
		if err != nil {
			return fmt.Errorf("refusing message %s: %w", m.MessageId, err)
		}
		if recorded {
			break
		}
	}
	if err := v.deadLetter(ctx, m, id, cause); err != nil {
		return fmt.Errorf("dead-lettering message %s: %w", m.MessageId, err)
	}
	v.Log.DeadLetter(id, m.MessageId, cause)
	return nil
}

// recordRefusal stores the status under an id, unless a run has that id.
func (v *invocation) recordRefusal(ctx context.Context, m *message, id, taskToken, cause string) (bool, error) {
	record, err := v.Store.LoadID(ctx, id)
	if err != nil || record.Run.TakesID() {
		return false, err
	}
	if record.Run.Fingerprint != m.MessageId { // else this is a redelivery
		record, err = v.replace(ctx, record, &run.Plan{}, run.Arrival{ID: id, Fingerprint: m.MessageId, SentAt: m.sentAt}, taskToken)
		if err == nil {
			err = v.Apply(ctx, record, run.Refuse{Reason: run.InvalidRequest, Message: cause})
		}
		if err != nil {
			return false, err
		}
	}
	v.Log.Fault(id, v.Finish(ctx, record)) // it is stored, so the sweep will publish it
	return true, nil
}

// deadLetter sends the untouched body, with as much explanation as fits beside it.
func (v *invocation) deadLetter(ctx context.Context, m *message, id, cause string) error {
	const largestMessage, dataType = 1 << 20, "String"
	attributes, room := map[string]types.MessageAttributeValue{}, largestMessage-len(m.Body)
	for _, attribute := range [][2]string{{"cause", cause}, {"runId", id}} {
		name, value := attribute[0], strings.Map(sendable, attribute[1])
		if room -= len(name) + len(dataType) + len(value); room >= 0 {
			attributes[name] = types.MessageAttributeValue{DataType: aws.String(dataType), StringValue: &value}
		}
	}
	_, err := v.SQS.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &v.Stack.DeadLetterQueueURL, MessageBody: &m.Body, MessageAttributes: attributes})
	return err
}

// sendable replaces the characters that SQS refuses.
func sendable(r rune) rune {
	if r < ' ' || r == 0xFFFE || r == 0xFFFF {
		return '?'
	}
	return r
}
