package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// OutputDeadLetters is the stack's output with the dead-letter queue's URL.
const OutputDeadLetters = "DeadLetterQueueUrl"

// holdSeconds is how long letters stay hidden if their reader dies.
const holdSeconds = 300

// DeadLetter is a message that was refused, or could not be handled.
type DeadLetter struct {
	MessageID string `json:"messageId"`
	// RunID is the id that the refusal's status is stored under.
	RunID  string    `json:"runId,omitempty"`
	Cause  string    `json:"cause"`
	SentAt time.Time `json:"sentAt"`
	// Body may hold environment values and a task token.
	Body string `json:"body,omitempty"`

	handle *string
}

// DeadLetters returns up to limit letters, or all if that is 0, oldest first.
// They stay in their queue.
func (o *Service) DeadLetters(ctx context.Context, limit int) ([]DeadLetter, error) {
	letters, err := o.hold(ctx, limit)
	return letters, errors.Join(err, o.release(ctx, letters))
}

// Resend moves the letters that pick chooses back to the request queue, as they
// are, and returns the receipts of those that it sent.
func (o *Service) Resend(ctx context.Context, pick func(DeadLetter) bool) ([]Receipt, error) {
	// All are held first, or one that is refused again would go round for ever.
	letters, err := o.hold(ctx, 0)
	if err != nil {
		return nil, errors.Join(err, o.release(ctx, letters))
	}
	var chosen, kept, sent []DeadLetter
	var bodies []string
	for _, letter := range letters {
		if pick(letter) {
			chosen, bodies = append(chosen, letter), append(bodies, letter.Body)
		} else {
			kept = append(kept, letter)
		}
	}
	ids, err := o.Send(ctx, OutputQueue, bodies, nil)
	var receipts []Receipt
	for i, letter := range chosen {
		if ids[i] == "" {
			kept = append(kept, letter)
		} else {
			sent, receipts = append(sent, letter), append(receipts, receiptOf(letter.Body, ids[i]))
		}
	}
	return receipts, errors.Join(err, o.discard(ctx, sent), o.release(ctx, kept))
}

func receiptOf(body, messageID string) Receipt {
	receipt := Receipt{ID: messageID, MessageID: messageID}
	message, err := request.Parse([]byte(body))
	if refusal, refused := errors.AsType[*request.Refusal](err); refused && refusal.ID != "" {
		receipt.ID = refusal.ID
	} else if message.Request != nil {
		return ReceiptOf(message.Request, messageID, 0)
	}
	return receipt
}

// hold receives letters, which is the only way to read them.
func (o *Service) hold(ctx context.Context, limit int) ([]DeadLetter, error) {
	var letters []DeadLetter
	positions := map[string]int{}
	for fresh := true; fresh && (limit == 0 || len(letters) < limit); {
		wanted := 10
		if limit > 0 {
			wanted = min(wanted, limit-len(letters))
		}
		out, err := o.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: o.deadLetterQueue(), MaxNumberOfMessages: int32(wanted), VisibilityTimeout: holdSeconds,
			WaitTimeSeconds:             1, // without a wait, SQS asks only some of its servers
			MessageAttributeNames:       []string{"cause", "runId"},
			MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameSentTimestamp},
		})
		if err != nil {
			return letters, fmt.Errorf("reading the dead letters: %w", err)
		}
		fresh = false
		for _, message := range out.Messages {
			letter := letterOf(message)
			if position, seen := positions[letter.MessageID]; seen {
				letters[position] = letter // only the latest handle works
			} else {
				positions[letter.MessageID], letters, fresh = len(letters), append(letters, letter), true
			}
		}
	}
	slices.SortStableFunc(letters, func(a, b DeadLetter) int { return a.SentAt.Compare(b.SentAt) })
	return letters, nil
}

func letterOf(message types.Message) DeadLetter {
	sentAt, _ := strconv.ParseInt(message.Attributes[string(types.MessageSystemAttributeNameSentTimestamp)], 10, 64)
	letter := DeadLetter{
		MessageID: aws.ToString(message.MessageId), SentAt: run.Instant(sentAt).Time(), Body: aws.ToString(message.Body),
		RunID: aws.ToString(message.MessageAttributes["runId"].StringValue),
		Cause: aws.ToString(message.MessageAttributes["cause"].StringValue), handle: message.ReceiptHandle,
	}
	if letter.Cause == "" {
		letter.Cause = "no cause is attached: it was too large for one, or the submitter failed on it for days; look for its message id in the submitter's log"
	}
	return letter
}

func (o *Service) deadLetterQueue() *string { return aws.String(o.Stack.Outputs[OutputDeadLetters]) }

// release and discard finish even after an interrupt, so that no letter is left hidden.
func (o *Service) release(ctx context.Context, letters []DeadLetter) error {
	return o.Each(len(letters), func(i int) error {
		_, err := o.SQS.ChangeMessageVisibility(context.WithoutCancel(ctx), &sqs.ChangeMessageVisibilityInput{
			QueueUrl: o.deadLetterQueue(), ReceiptHandle: letters[i].handle,
		})
		if err != nil {
			return fmt.Errorf("the dead letters stay hidden for %d seconds: %w", holdSeconds, err)
		}
		return nil
	})
}

func (o *Service) discard(ctx context.Context, letters []DeadLetter) error {
	return o.Each(len(letters), func(i int) error {
		_, err := o.SQS.DeleteMessage(context.WithoutCancel(ctx), &sqs.DeleteMessageInput{QueueUrl: o.deadLetterQueue(), ReceiptHandle: letters[i].handle})
		if err != nil {
			return fmt.Errorf("dead letter %s was sent again but not deleted: %w", letters[i].MessageID, err)
		}
		return nil
	})
}
