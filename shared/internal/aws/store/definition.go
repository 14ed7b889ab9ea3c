package store

import (
	"context"

	"ecsq/shared/internal/core/run"
)

func definitionKey(family string) item { return keyOf("definition#"+family, "definition") }

// Revision returns the registered revision of an inline definition, or 0.
func (s *Store) Revision(ctx context.Context, family string) (int, error) {
	i, err := s.get(ctx, definitionKey(family))
	return i.int("revision"), err
}

// LockDefinition wins the sole right to register a definition until a time.
// It returns ErrChanged if someone else has that right or has used it.
func (s *Store) LockDefinition(ctx context.Context, family, holder string, until run.Instant) error {
	_, err := s.update(ctx, change{
		key:       definitionKey(family),
		update:    "SET holder = :holder, leaseUntil = :until, expires = :expires",
		condition: "attribute_not_exists(revision) AND (attribute_not_exists(leaseUntil) OR leaseUntil <= :now OR holder = :holder)",
		// ECS is asked before anything is registered, so the item is only a cache.
		values: item{":holder": text(holder), ":until": number(until), ":now": number(s.now()), ":expires": expiry(s.now().Add(run.Retention))},
	})
	return err
}

// UnlockDefinition gives up a lock under which nothing was registered.
func (s *Store) UnlockDefinition(ctx context.Context, family, holder string) error {
	return s.deleteIf(ctx, definitionKey(family), "holder = :holder AND attribute_not_exists(revision)", item{":holder": text(holder)})
}

// SetRevision records the registered revision of a definition.
func (s *Store) SetRevision(ctx context.Context, family string, revision int) error {
	_, err := s.update(ctx, change{key: definitionKey(family), update: "SET revision = :revision", values: item{":revision": number(revision)}})
	return err
}

// ForgetRevision drops a revision that someone has deregistered.
func (s *Store) ForgetRevision(ctx context.Context, family string, revision int) error {
	return s.deleteIf(ctx, definitionKey(family), "revision = :revision", item{":revision": number(revision)})
}
