package admit

import (
	"context"
	"errors"
	"time"
)

// A renewal that can't be stored comes back quickly at first, since its lease is running.
const quickTries, quickPause = 20, 3 * time.Second

func (v *invocation) renew(ctx context.Context, m *message, key string) error {
	err := v.Store.Renew(ctx, key, m.sentAt)
	if err == nil {
		return nil
	}
	// The table may be failing for this key alone, which no heartbeat would show.
	if err = errors.Join(err, v.Store.NoteUnsteady(ctx)); m.receives > quickTries {
		return err
	}
	v.Log.Fault("", err)
	m.again = quickPause
	return nil
}
