package store

import (
	"context"
	"time"
)

// Count adds n to a short-lived counter that all invocations share, and returns
// what it held before. A retried call may count twice.
func (s *Store) Count(ctx context.Context, name string, n int) (before int, err error) {
	i, err := s.update(ctx, change{
		key: keyOf("counter#"+name, "counter"), update: "SET expires = :expires ADD used :n",
		values: item{":n": number(n), ":expires": expiry(s.now().Add(time.Hour))},
	})
	return i.int("used") - n, err
}
