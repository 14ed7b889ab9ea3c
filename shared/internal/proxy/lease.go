package proxy

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
)

const (
	// defaultLease outlasts a laptop's change of network.
	defaultLease = "2m"
	// renewEvery gives even the shortest lease four renewals.
	renewEvery = 15 * time.Second
)

// WithLease returns the keys with a lease of a new key, as far as they give none.
func (k Keys) WithLease() Keys {
	if k["lease"] != "" {
		return k
	}
	all := Keys{"lease.key": "proxy-" + rand.Text(), "lease.for": defaultLease}
	maps.Copy(all, k)
	return all
}

// leaseKey returns the key of the lease that the keys give every run.
func (k Keys) leaseKey() string {
	if req, err := k.request(); err == nil && req.Lease != nil {
		return req.Lease.Key
	}
	return ""
}

// KeepLease renews the lease of the proxy's keys until the context ends.
func (p *Proxy) KeepLease(ctx context.Context) {
	for key, failing := p.Keys.leaseKey(), false; ; {
		// A call that hangs must not hold up the next.
		attempt, cancel := context.WithTimeout(ctx, renewEvery)
		err := p.Renew(attempt, key)
		if cancel(); err != nil && !failing && ctx.Err() == nil {
			p.Notice("renewing the lease, without which the runs will be cancelled: %v", err)
		}
		if failing = err != nil; p.Clock.Sleep(ctx, renewEvery) != nil {
			return
		}
	}
}

// EndLease cancels the stand-ins under that lease, without waiting for it to lapse.
func (p *Proxy) EndLease(ctx context.Context) error {
	key := p.Keys.leaseKey()
	entries, err := p.openStandIns(ctx)
	entries = slices.DeleteFunc(entries, func(s store.StandInEntry) bool { return s.Lease != key })
	ids := make([]string, len(entries))
	for i, s := range entries {
		ids[i] = s.ID
	}
	if err == nil {
		err = p.Cancel(ctx, ids...)
	}
	if err != nil {
		return fmt.Errorf("cancelling the runs, which will end with their lease instead: %w", err)
	}
	return nil
}
