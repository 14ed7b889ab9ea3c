package finalize

import (
	"context"
	"maps"
	"slices"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/handlers/engine"
)

// expireLeases cancels the runs whose leases have lapsed. It goes by the index, so
// a lease that is kept costs a read for its key each sweep, and nothing for its runs.
func (f finalizer) expireLeases(ctx context.Context, entries []*store.Unfinished, heartbeatAt run.Instant) error {
	suspects, err := f.lapsed(ctx, entries, run.Steady{Until: heartbeatAt})
	if len(suspects) == 0 {
		return err
	}
	// Let this sweep's heartbeat arrive, and the renewals that were sent before it.
	pause := max(heartbeatAt.Add(run.PromptDelivery).Since(f.Now()), 0)
	if !f.HasTime(ctx, pause+batchTime) || f.Clock.Sleep(ctx, pause) != nil {
		return nil
	}
	heartbeat, err := f.Store.Heartbeat(ctx)
	if err != nil {
		return err
	}
	lapsed, err := f.lapsed(ctx, suspects, heartbeat.Steady())
	if err != nil {
		return err
	}
	return engine.Each(f.Engine, lapsed, func(entry *store.Unfinished) error {
		if !f.HasTime(ctx, batchTime) {
			return nil // the next sweep goes on
		}
		record, err := f.Store.Load(ctx, entry.Key)
		if record == nil {
			return err
		}
		return telemetry.WithRunID(record.Run.ID, f.Advance(ctx, record, entry.Gauge.Lease.Cancel()))
	})
}

// lapsed returns the entries whose leases have lapsed, given how the queue has fared.
func (f finalizer) lapsed(ctx context.Context, entries []*store.Unfinished, queue run.Steady) ([]*store.Unfinished, error) {
	byKey := map[string][]*store.Unfinished{}
	for _, entry := range entries {
		if lease := entry.Gauge.Lease; lease.Key != "" && lease.Lapsed(0, queue) {
			byKey[lease.Key] = append(byKey[lease.Key], entry)
		}
	}
	keys := slices.Sorted(maps.Keys(byKey))
	found := make([][]*store.Unfinished, len(keys))
	err := f.Parallel(len(keys), engine.Width, func(i int) error {
		if !f.HasTime(ctx, batchTime) {
			return nil
		}
		renewedAt, err := f.Store.RenewedAt(ctx, keys[i])
		if err == nil {
			found[i] = slices.DeleteFunc(byKey[keys[i]], func(entry *store.Unfinished) bool { return !entry.Gauge.Lease.Lapsed(renewedAt, queue) })
		}
		return err
	})
	return slices.Concat(found...), err
}
