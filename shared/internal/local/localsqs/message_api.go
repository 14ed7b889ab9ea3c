package localsqs

import (
	"maps"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/local/wire"
)

const (
	maxDelay    = 15 * time.Minute
	maxLongPoll = 20 * time.Second
)

type queueRequest struct {
	QueueURL string `json:"QueueUrl"`
}

func (r queueRequest) queueURL() string { return r.QueueURL }

// An action is what a request, or one entry of a batch, does to a queue.
type action interface {
	apply(*Queue) (outcome, error)
}

// onQueue makes an operation of a function, and finds it the request's queue.
func onQueue[In interface{ queueURL() string }, Out any](s *Service, fn func(*Queue, In) (Out, error)) wire.Operation {
	return wire.Handle(func(in In) (out Out, err error) {
		q, err := s.queueAt(in.queueURL())
		if err != nil {
			return out, err
		}
		return fn(q, in)
	})
}

func applyOne[A action](q *Queue, request A) (outcome, error) { return request.apply(q) }

type outgoing struct {
	MessageBody       string
	MessageAttributes map[string]Attribute
	DelaySeconds      int
}

type sendRequest struct {
	queueRequest
	outgoing
}

// outcome is the reply to a send, and to each successful entry of any batch.
type outcome struct {
	ID                     string `json:"Id,omitempty"`
	MessageID              string `json:"MessageId,omitempty"`
	MD5OfMessageBody       string `json:",omitempty"`
	MD5OfMessageAttributes string `json:",omitempty"`
}

func (o outgoing) apply(q *Queue) (outcome, error) {
	delay, err := secondsUpTo("DelaySeconds", o.DelaySeconds, maxDelay)
	if err != nil {
		return outcome{}, err
	}
	if err := validate(o.MessageBody, o.MessageAttributes); err != nil {
		return outcome{}, err
	}
	m := q.Send(o.MessageBody, o.MessageAttributes, delay)
	return outcome{MessageID: m.ID, MD5OfMessageBody: m.BodyMD5, MD5OfMessageAttributes: attributesDigest(m.Attributes)}, nil
}

type receiveRequest struct {
	queueRequest
	AttributeNames              []string
	MessageSystemAttributeNames []string
	MessageAttributeNames       []string
	MaxNumberOfMessages         *int
	VisibilityTimeout           *int
	WaitTimeSeconds             int
}

type received struct {
	MessageID              string `json:"MessageId"`
	ReceiptHandle          string
	Body                   string
	MD5OfBody              string
	Attributes             map[string]string    `json:",omitempty"`
	MessageAttributes      map[string]Attribute `json:",omitempty"`
	MD5OfMessageAttributes string               `json:",omitempty"`
}

type receiveReply struct {
	Messages []received `json:",omitempty"`
}

func (q *Queue) receiveMessage(in receiveRequest) (reply receiveReply, err error) {
	limit, visibility := 1, q.Visibility
	if in.MaxNumberOfMessages != nil {
		if limit = *in.MaxNumberOfMessages; limit < 1 || limit > maxBatch {
			return reply, invalidValue("Value %d for parameter MaxNumberOfMessages is invalid. Reason: Must be between 1 and 10, if provided.", limit)
		}
	}
	if in.VisibilityTimeout != nil {
		if visibility, err = visibilityOf(*in.VisibilityTimeout); err != nil {
			return reply, err
		}
	}
	wait, err := secondsUpTo("WaitTimeSeconds", in.WaitTimeSeconds, maxLongPoll)
	if err != nil {
		return reply, err
	}
	if wait == 0 && q.inFlight >= maxInFlight {
		return reply, wire.Errorf("OverLimit", "The maximum number of in flight messages is reached.")
	}
	for _, m := range q.longPoll(limit, visibility, wait) {
		attributes := selected(m.Attributes, in.MessageAttributeNames)
		reply.Messages = append(reply.Messages, received{
			MessageID: m.ID, ReceiptHandle: m.ReceiptHandle, Body: m.Body, MD5OfBody: m.BodyMD5,
			Attributes:        selected(m.SystemAttributes(), slices.Concat(in.AttributeNames, in.MessageSystemAttributeNames)),
			MessageAttributes: attributes, MD5OfMessageAttributes: attributesDigest(attributes),
		})
	}
	return reply, nil
}

func (q *Queue) longPoll(limit int, visibility, wait time.Duration) []Message {
	clock := q.service.clock
	deadline := clock.Now().Add(wait)
	for {
		messages, left := q.Receive(limit, visibility), deadline.Sub(clock.Now())
		if len(messages) > 0 || left <= 0 {
			return messages
		}
		var cancel func()
		clock.Wait(func(wake func()) {
			cancel = q.WhenReady(wake)
			clock.After(left, wake)
		})
		cancel()
	}
}

// selected keeps the attributes asked for by name, as "prefix.*" or as "All".
func selected[V any](attributes map[string]V, wanted []string) map[string]V {
	kept := maps.Clone(attributes)
	maps.DeleteFunc(kept, func(name string, _ V) bool {
		return !slices.ContainsFunc(wanted, func(want string) bool {
			prefix, wildcard := strings.CutSuffix(want, ".*")
			return want == "All" || want == name || wildcard && strings.HasPrefix(name, prefix)
		})
	})
	return kept
}

type deleteRequest struct {
	queueRequest
	ReceiptHandle string
}

func (d deleteRequest) apply(q *Queue) (outcome, error) { return outcome{}, q.Delete(d.ReceiptHandle) }

type visibilityChange struct {
	ReceiptHandle     string
	VisibilityTimeout int
}

func (v visibilityChange) apply(q *Queue) (outcome, error) {
	return outcome{}, q.changeVisibility(v.ReceiptHandle, v.VisibilityTimeout)
}

type visibilityRequest struct {
	queueRequest
	visibilityChange
}
