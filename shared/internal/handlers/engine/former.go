package engine

import (
	"context"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// Finish is FollowUp, by the name that package admit uses.
func (e *Engine) Finish(ctx context.Context, record *store.Record) error {
	return e.FollowUp(ctx, record)
}

// Advance is ApplyAndFollowUp, by the name that package admit uses.
func (e *Engine) Advance(ctx context.Context, record *store.Record, input run.Input) error {
	return e.ApplyAndFollowUp(ctx, record, input)
}

// Flush is the end of BatchEvents, for package admit.
func (e *Engine) Flush(ctx context.Context) { e.publishOutbox(ctx) }
