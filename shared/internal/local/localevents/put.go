package localevents

import (
	"encoding/json"
	"strings"

	"golang.org/x/time/rate"

	"ecsq/shared/internal/local/wire"
)

const (
	maxEntries     = 10
	maxRequestSize = 1_000_000
	// defaultQuota is that of the smallest Regions.
	defaultQuota = 400
)

type putEntry struct {
	Source, DetailType, Detail string
	EventBusName               string
}

type putResult struct {
	EventID      string `json:"EventId,omitempty"`
	ErrorCode    string `json:",omitempty"`
	ErrorMessage string `json:",omitempty"`
}

type putReply struct {
	FailedEntryCount int
	Entries          []putResult
}

// Operations returns the API.
func (s *Service) Operations() wire.Operations {
	return wire.Operations{"PutEvents": wire.Handle(s.putEvents)}
}

// SetQuota sets how many entries PutEvents takes a second. It starts as 400.
func (s *Service) SetQuota(entries int) {
	s.quota = rate.NewLimiter(rate.Limit(entries), max(entries, maxEntries))
}

// Throttled returns how many PutEvents calls the quota has refused.
func (s *Service) Throttled() int { return s.throttled }

func (s *Service) putEvents(in struct{ Entries []putEntry }) (putReply, error) {
	var reply putReply
	if len(in.Entries) == 0 || len(in.Entries) > maxEntries {
		return reply, wire.Errorf("ValidationException", "Value at 'entries' failed to satisfy constraint: Member must have length between 1 and %d", maxEntries)
	}
	size := 0
	for _, entry := range in.Entries {
		size += len(entry.Source) + len(entry.DetailType) + len(entry.Detail)
	}
	if size >= maxRequestSize {
		return reply, wire.Errorf("ValidationException", "Total size of the entries in the request is over the limit.")
	}
	if !s.quota.AllowN(s.clock.Now(), len(in.Entries)) {
		s.throttled++
		return reply, wire.Errorf("ThrottlingException", "Rate exceeded")
	}
	for _, entry := range in.Entries {
		result := s.put(entry)
		if result.ErrorCode != "" {
			reply.FailedEntryCount++
		}
		reply.Entries = append(reply.Entries, result)
	}
	return reply, nil
}

func (s *Service) put(entry putEntry) putResult {
	detail := []byte(strings.TrimSpace(entry.Detail))
	switch {
	case entry.Source == "" || entry.DetailType == "" || len(detail) == 0:
		return putResult{ErrorCode: "InvalidArgument", ErrorMessage: "Source, DetailType and Detail are required arguments."}
	case strings.HasPrefix(entry.Source, "aws."):
		return putResult{ErrorCode: "NotAuthorizedForSourceException", ErrorMessage: "Not authorized for the source."}
	case detail[0] != '{' || !json.Valid(detail):
		return putResult{ErrorCode: "MalformedDetail", ErrorMessage: "Detail is malformed."}
	}
	if s.FailEntry != nil && s.FailEntry() {
		return putResult{ErrorCode: "InternalFailure", ErrorMessage: "Internal Service Failure"}
	}
	event := s.newEvent(entry.Source, entry.DetailType, detail)
	// EventBridge reports success for a bus that does not exist.
	bus := strings.TrimPrefix(entry.EventBusName, wire.ARN("events", "event-bus/"))
	if bus == "" || bus == "default" {
		s.publish(event)
	}
	return putResult{EventID: event.ID}
}

func (s *Service) publish(event Event) {
	if !s.DiscardPublished {
		s.published = append(s.published, event)
	}
	if s.OnPublish != nil {
		s.OnPublish(event)
	}
	s.route(event)
}
