package localsqs

import (
	"errors"
	"regexp"

	"ecsq/shared/internal/local/wire"
)

const (
	maxBatch         = 10
	maxEntryIDLength = 80
)

type entry interface {
	action
	id() string
}

type entryID struct {
	ID string `json:"Id"`
}

func (e entryID) id() string { return e.ID }

type sendEntry struct {
	entryID
	outgoing
}

type visibilityEntry struct {
	entryID
	visibilityChange
}

type batchRequest[E entry] struct {
	queueRequest
	Entries []E
}

type batchReply struct {
	Successful []outcome
	Failed     []failure
}

type failure struct {
	entryID
	Code, Message string
	SenderFault   bool
}

func (q *Queue) sendBatch(in batchRequest[sendEntry]) (batchReply, error) {
	size := 0
	for _, e := range in.Entries {
		size += sizeOf(e.MessageBody, e.MessageAttributes)
	}
	if size > maxMessageSize {
		return batchReply{}, wire.Errorf("BatchRequestTooLong", "Batch requests cannot be longer than %d bytes. You have sent %d bytes.", maxMessageSize, size)
	}
	return applyBatch(q, in)
}

func applyBatch[E entry](q *Queue, in batchRequest[E]) (batchReply, error) {
	reply := batchReply{Successful: []outcome{}, Failed: []failure{}}
	if err := checkEntries(in.Entries); err != nil {
		return reply, err
	}
	for _, e := range in.Entries {
		result, err := e.apply(q)
		if refusal, refused := errors.AsType[*wire.Error](err); refused {
			reply.Failed = append(reply.Failed, failure{
				entryID:     entryID{ID: e.id()},
				Code:        LegacyCode(refusal.Code),
				Message:     refusal.Message,
				SenderFault: true,
			})
			continue
		}
		result.ID = e.id()
		reply.Successful = append(reply.Successful, result)
	}
	return reply, nil
}

var validEntryID = regexp.MustCompile(`^[\w-]+$`)

func checkEntries[E entry](entries []E) error {
	if len(entries) == 0 {
		return wire.Errorf("EmptyBatchRequest", "There should be at least one entry in the request.")
	}
	if len(entries) > maxBatch {
		return wire.Errorf("TooManyEntriesInBatchRequest", "Maximum number of entries per request are %d. You have sent %d.", maxBatch, len(entries))
	}
	seen := map[string]bool{}
	for _, e := range entries {
		if len(e.id()) > maxEntryIDLength || !validEntryID.MatchString(e.id()) {
			return wire.Errorf("InvalidBatchEntryId", "A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can be at most 80 letters long.")
		}
		if seen[e.id()] {
			return wire.Errorf("BatchEntryIdsNotDistinct", "Id %s repeated.", e.id())
		}
		seen[e.id()] = true
	}
	return nil
}
