package store

import (
	"context"
	"errors"
	"time"

	"ecsq/shared/internal/core/run"
)

// Count adds n to a short-lived counter that all invocations share, and returns
// what it held before. A retried call may count twice.
func (s *Store) Count(ctx context.Context, name string, n int) (before int, err error) {
	i, err := s.update(ctx, change{
		key:    keyOf("counter#"+name, "counter"),
		update: "SET expires = :expires ADD used :n",
		values: item{":n": number(n), ":expires": expiry(s.now().Add(time.Hour))},
	})
	return i.int("used") - n, err
}

func timelineKey(name string) item { return keyOf("counter#"+name, "timeline") }

// Unreserve shortens a timeline by a span that was reserved in vain.
func (s *Store) Unreserve(ctx context.Context, name string, span time.Duration) error {
	_, err := s.update(ctx, change{key: timelineKey(name), update: "ADD takenUntil :span", values: item{":span": number(-span.Milliseconds())}})
	return err
}

// Reserve takes a span off a timeline that all invocations share, from now at
// the earliest, and returns when the span begins.
func (s *Store) Reserve(ctx context.Context, name string, span time.Duration) (run.Instant, error) {
	key := timelineKey(name)
	now := s.now()
	for {
		_, err := s.update(ctx, change{
			key:       key,
			update:    "SET takenUntil = :end",
			condition: "attribute_not_exists(takenUntil) OR takenUntil <= :now",
			values:    item{":now": number(now), ":end": number(now.Add(span))},
		})
		if !errors.Is(err, ErrChanged) {
			return now, err
		}
		i, err := s.update(ctx, change{
			key:       key,
			update:    "ADD takenUntil :span",
			condition: "takenUntil > :now",
			values:    item{":now": number(now), ":span": number(span.Milliseconds())},
		})
		if !errors.Is(err, ErrChanged) {
			return i.instant("takenUntil").Add(-span), err
		}
	}
}
