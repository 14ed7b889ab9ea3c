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

func (in receiveRequest) limit() (int, error) {
	if in.MaxNumberOfMessages == nil {
		return 1, nil
	}
	limit := *in.MaxNumberOfMessages
	if limit < 1 || limit > maxBatch {
		return 0, invalidValue("Value %d for parameter MaxNumberOfMessages is invalid. Reason: Must be between 1 and 10, if provided.", limit)
	}
	return limit, nil
}

func (in receiveRequest) visibility(q *Queue) (time.Duration, error) {
	if in.VisibilityTimeout == nil {
		return q.Visibility, nil
	}
	return visibilityOf(*in.VisibilityTimeout)
}

// render returns a message with the attributes that the request asks for.
func (in receiveRequest) render(m Message) received {
	systemNames := slices.Concat(in.AttributeNames, in.MessageSystemAttributeNames)
	attributes := selected(m.Attributes, in.MessageAttributeNames)
	return received{
		MessageID:              m.ID,
		ReceiptHandle:          m.ReceiptHandle,
		Body:                   m.Body,
		MD5OfBody:              m.BodyMD5,
		Attributes:             selected(m.SystemAttributes(), systemNames),
		MessageAttributes:      attributes,
		MD5OfMessageAttributes: attributesDigest(attributes),
	}
}

func (q *Queue) receiveMessage(in receiveRequest) (receiveReply, error) {
	var reply receiveReply
	limit, err := in.limit()
	if err != nil {
		return reply, err
	}
	visibility, err := in.visibility(q)
	if err != nil {
		return reply, err
	}
	wait, err := secondsUpTo("WaitTimeSeconds", in.WaitTimeSeconds, maxLongPoll)
	if err != nil {
		return reply, err
	}
	if wait == 0 && q.inFlight >= maxInFlight {
		return reply, wire.Errorf("OverLimit", "The maximum number of in flight messages is reached.")
	}
	for _, m := range q.longPoll(limit, visibility, wait) {
		reply.Messages = append(reply.Messages, in.render(m))
	}
	return reply, nil
}

func (q *Queue) longPoll(limit int, visibility, wait time.Duration) []Message {
	clock := q.service.clock
	deadline := clock.Now().Add(wait)
	for {
		messages := q.Receive(limit, visibility)
		left := deadline.Sub(clock.Now())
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

// selected keeps the attributes that are wanted.
func selected[V any](attributes map[string]V, wanted []string) map[string]V {
	kept := maps.Clone(attributes)
	maps.DeleteFunc(kept, func(name string, _ V) bool { return !isWanted(name, wanted) })
	return kept
}

// isWanted reports whether an attribute is asked for by name, as "prefix.*" or as "All".
func isWanted(name string, wanted []string) bool {
	return slices.ContainsFunc(wanted, func(want string) bool {
		if prefix, wildcard := strings.CutSuffix(want, ".*"); wildcard {
			return strings.HasPrefix(name, prefix)
		}
		return want == "All" || want == name
	})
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
