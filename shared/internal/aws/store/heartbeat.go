package store

import (
	"cmp"
	"context"
	"errors"

	"ecsq/shared/internal/core/run"
)

// Heartbeat is the trace of the messages that each sweep puts on the request
// queue, to show that the submitter takes what is sent there.
type Heartbeat struct {
	// Sent counts them, and SentAt is when the newest was sent.
	Sent   int
	SentAt run.Instant
	// TakenUpTo is when the newest that has reached the submitter was sent.
	TakenUpTo run.Instant
	// SteadySince is when the queue last recovered from a heartbeat that was late or
	// missing, or from a renewal that could not be stored.
	SteadySince run.Instant

	// LeasedAt is about when a run with a lease was last stored. It and LeaseSearch
	// are here because the sweep gets this item back from its write, for no call.
	LeasedAt    run.Instant
	LeaseSearch LeaseSearch
}

func decodeHeartbeat(i item) Heartbeat {
	h := Heartbeat{
		Sent:        i.int("beats"),
		SentAt:      i.instant("sentAt"),
		TakenUpTo:   i.instant("takenUpTo"),
		SteadySince: i.instant("steadySince"),
		LeasedAt:    i.instant("leasedAt"),
	}
	i.hint("leaseSearch", &h.LeaseSearch)
	return h
}

// Steady returns the latest span in which the queue is known to have kept up.
func (h Heartbeat) Steady() run.Steady {
	return run.Steady{Since: cmp.Or(h.SteadySince, h.TakenUpTo), Until: h.TakenUpTo}
}

func heartbeatKey() item { return keyOf("heartbeat", "heartbeat") }

// Heartbeat returns the stack's heartbeat, which is zero before the first sweep.
func (s *Store) Heartbeat(ctx context.Context) (Heartbeat, error) {
	i, err := s.get(ctx, heartbeatKey())
	return decodeHeartbeat(i), err
}

// NoteHeartbeatSent records that a sweep has just sent one, and returns the result.
func (s *Store) NoteHeartbeatSent(ctx context.Context) (Heartbeat, error) {
	i, err := s.update(ctx, change{
		key:    heartbeatKey(),
		update: "SET sentAt = :now ADD beats :one",
		values: item{":now": number(s.now()), ":one": number(1)},
	})
	return decodeHeartbeat(i), err
}

// NoteHeartbeatTaken records that one has reached the submitter. They come in any order.
func (s *Store) NoteHeartbeatTaken(ctx context.Context, sentAt run.Instant) error {
	steadySince := s.now()
	if s.now().Since(sentAt) <= run.PromptDelivery {
		_, err := s.update(ctx, change{
			key:       heartbeatKey(),
			update:    "SET takenUpTo = :at",
			condition: "attribute_exists(steadySince) AND takenUpTo >= :previous AND takenUpTo <= :at",
			values:    item{":at": number(sentAt), ":previous": number(sentAt.Add(-run.HeartbeatGap))},
		})
		if !errors.Is(err, ErrChanged) {
			return err
		}
		steadySince = sentAt
	}
	_, err := s.update(ctx, change{
		key:       heartbeatKey(),
		update:    "SET takenUpTo = :at, steadySince = :since",
		condition: "attribute_not_exists(takenUpTo) OR takenUpTo < :at",
		values:    item{":at": number(sentAt), ":since": number(steadySince)},
	})
	return ignoreChanged(err)
}

// NoteUnsteady records that a message is held up, although heartbeats may not be.
func (s *Store) NoteUnsteady(ctx context.Context) error {
	_, err := s.update(ctx, change{key: heartbeatKey(), update: "SET steadySince = :now", values: item{":now": number(s.now())}})
	return err
}
