package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"ecsq/shared/internal/core/run"
)

func pausesKey() item { return keyOf("pauses", "pauses") }

// Pauses returns the stack's present and recent pauses.
func (s *Store) Pauses(ctx context.Context) (run.Pauses, error) {
	pauses, _, err := s.readPauses(ctx)
	return pauses, err
}

func (s *Store) readPauses(ctx context.Context) (pauses run.Pauses, rev int, err error) {
	i, err := s.get(ctx, pausesKey())
	if err != nil || i == nil {
		return nil, 0, err
	}
	if err := json.Unmarshal([]byte(i.text("spans")), &pauses); err != nil {
		return nil, 0, fmt.Errorf("reading the pauses: %w", err)
	}
	return pauses, i.int("rev"), nil
}

// EditPauses replaces the pauses with what edit makes of them, and returns that.
func (s *Store) EditPauses(ctx context.Context, edit func(run.Pauses) run.Pauses) (run.Pauses, error) {
	for {
		pauses, rev, err := s.readPauses(ctx)
		if err != nil {
			return nil, err
		}
		pauses = edit(pauses)
		spans, _ := json.Marshal(pauses)
		_, err = s.update(ctx, change{
			key: pausesKey(), update: "SET spans = :spans, rev = :next", condition: "attribute_not_exists(rev) OR rev = :rev",
			values: item{":spans": text(string(spans)), ":rev": number(rev), ":next": number(rev + 1)},
		})
		if !errors.Is(err, ErrChanged) {
			return pauses, err
		}
	}
}
