package store

import (
	"context"

	"ecsq/shared/internal/core/run"
)

func leaseKey(key string) item { return keyOf("lease#"+key, "lease") }

// RenewedAt returns when the newest renewal of a lease's key was sent, or zero.
func (s *Store) RenewedAt(ctx context.Context, key string) (run.Instant, error) {
	i, err := s.get(ctx, leaseKey(key))
	return i.instant("renewedAt"), err
}

// Renew records a renewal. They come in any order, and before their runs too.
// The item outlives the longest lease.
func (s *Store) Renew(ctx context.Context, key string, sentAt run.Instant) error {
	_, err := s.update(ctx, change{
		key: leaseKey(key), update: "SET renewedAt = :at, expires = :expires", condition: "attribute_not_exists(renewedAt) OR renewedAt < :at",
		values: item{":at": number(sentAt), ":expires": expiry(sentAt.Add(run.Retention))},
	})
	return ignoreChanged(err)
}
