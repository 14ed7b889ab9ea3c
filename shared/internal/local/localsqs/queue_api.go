package localsqs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ecsq/shared/internal/local/wire"
)

type attributesRequest struct {
	queueRequest
	AttributeNames []string
}

type attributesReply struct {
	Attributes map[string]string `json:",omitempty"`
}

func (q *Queue) getAttributes(in attributesRequest) (attributesReply, error) {
	q.expire()
	attributes := map[string]string{
		"ApproximateNumberOfMessages":           strconv.Itoa(q.visible.Len()),
		"ApproximateNumberOfMessagesDelayed":    strconv.Itoa(len(q.bySerial) - q.visible.Len() - q.inFlight),
		"ApproximateNumberOfMessagesNotVisible": strconv.Itoa(q.inFlight),
		"DelaySeconds":                          "0",
		"MaximumMessageSize":                    strconv.Itoa(maxMessageSize),
		"MessageRetentionPeriod":                strconv.Itoa(int(q.Retention.Seconds())),
		"QueueArn":                              q.ARN,
		"ReceiveMessageWaitTimeSeconds":         "0",
		"VisibilityTimeout":                     strconv.Itoa(int(q.Visibility.Seconds())),
	}
	if q.MaxReceives > 0 {
		attributes["RedrivePolicy"] = fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, q.DeadLetterARN, q.MaxReceives)
	}
	for _, name := range in.AttributeNames {
		if attributes[name] == "" && name != "All" && name != "RedrivePolicy" {
			return attributesReply{}, wire.Unsupported("the queue attribute %s", name)
		}
	}
	return attributesReply{selected(attributes, in.AttributeNames)}, nil
}

func (s *Service) getQueueURL(in struct{ QueueName string }) (queueRequest, error) {
	q, err := s.queueAt(pathOf(in.QueueName))
	if err != nil {
		return queueRequest{}, err
	}
	return queueRequest{q.URL}, nil
}

type listReply struct {
	QueueURLs []string `json:"QueueUrls,omitempty"`
}

func (s *Service) listQueues(in struct{ QueueNamePrefix string }) (listReply, error) {
	var urls []string
	for _, q := range s.queues {
		if strings.HasPrefix(q.Name, in.QueueNamePrefix) {
			urls = append(urls, q.URL)
		}
	}
	slices.Sort(urls)
	return listReply{urls}, nil
}

func (q *Queue) purge(queueRequest) (outcome, error) {
	now := q.service.clock.Now()
	if now.Sub(q.purgedAt) < time.Minute {
		return outcome{}, wire.Errorf("PurgeQueueInProgress", "Only one PurgeQueue operation on %s is allowed every 60 seconds.", q.Name)
	}
	q.purgedAt = now
	for _, m := range q.bySerial {
		q.remove(m)
	}
	return outcome{}, nil
}
