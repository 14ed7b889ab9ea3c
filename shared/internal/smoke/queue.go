package main

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

const receiveCount = types.MessageSystemAttributeNameApproximateReceiveCount

// visibility uses a scratch queue. On the stack's own it would hide real
// messages, and race the Submitter for its one.
func (s *session) visibility(ctx context.Context) error {
	// An interrupt must not lose the URL of a queue that was made.
	queue, err := s.SQS.CreateQueue(context.WithoutCancel(ctx), &sqs.CreateQueueInput{QueueName: &s.name})
	if err != nil {
		return err
	}
	url := queue.QueueUrl
	s.track(func(m *made) { m.queueURL = aws.ToString(url) })
	if _, err := s.SQS.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: url, MessageBody: aws.String("smoke")}); err != nil {
		return err
	}
	message, err := s.receive(ctx, url)
	if message == nil {
		return errors.Join(err, errors.New("the scratch queue delivered nothing"))
	}

	began := s.Clock.Now()
	_, err = s.SQS.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{QueueUrl: url, ReceiptHandle: message.ReceiptHandle, VisibilityTimeout: 2})
	if err != nil {
		return err
	}
	message, err = s.receive(ctx, url)
	if err != nil {
		return err
	}
	if message == nil {
		s.record(redelivers, broken, "hidden for 2s, it was not back after %s", s.since(began))
		return errors.New("the message did not return")
	}
	count := message.Attributes[string(receiveCount)]
	s.judge(redelivers, count != "" && count != "1", "hidden for 2s, it was back after %s with receive count %q", s.since(began), count)

	other := sqs.NewFromConfig(s.AWS)
	_, err = other.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{QueueUrl: url, ReceiptHandle: message.ReceiptHandle})
	if inconclusive(err) {
		return err
	}
	if err != nil {
		s.record(handleIsAnyone, broken, "%s", errorText(err))
		return nil
	}
	message, err = s.receive(ctx, url)
	if err != nil {
		return err
	}
	cameBack := message != nil
	s.judge(handleIsAnyone, cameBack, "released by a second client with the same credentials, the message %s", either(cameBack, "came back", "stayed hidden"))
	return nil
}

// receive hides a message for much longer than it waits for one. It returns nil
// if none comes.
func (s *session) receive(ctx context.Context, url *string) (message *types.Message, err error) {
	_, err = s.until(ctx, listTimeout, func() (bool, error) {
		out, err := s.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl:                    url,
			WaitTimeSeconds:             2,
			VisibilityTimeout:           int32(stackTimeout / time.Second),
			MessageSystemAttributeNames: []types.MessageSystemAttributeName{receiveCount},
		})
		if err == nil && len(out.Messages) > 0 {
			message = &out.Messages[0]
		}
		return message != nil, err
	})
	return message, err
}
