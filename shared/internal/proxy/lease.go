package proxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

const (
	// defaultLease outlasts a laptop's change of network.
	defaultLease = "2m"
	// renewEvery gives even the shortest lease four renewals.
	renewEvery = 15 * time.Second
	// forgetEvery is how many renewals pass between two looks for own runs that have ended.
	forgetEvery = 20
	// callTime bounds a step of the exit that needs only a few calls.
	callTime = 20 * time.Second
)

// WithLease returns the keys with a lease of a new key, as far as they give none.
func (k Keys) WithLease() Keys {
	if k.lease().Key != "" {
		return k
	}
	var given map[string]any
	if text := k["lease"]; text != "" {
		if err := json.Unmarshal([]byte(text), &given); err != nil {
			return k // Check says what is wrong with it
		}
	}
	all := Keys{}
	maps.Copy(all, k)
	defaults := map[string]string{"key": "proxy-" + rand.Text(), "for": defaultLease}
	for field, value := range defaults {
		inJSON := given[field] != nil && given[field] != ""
		if !inJSON && k["lease."+field] == "" {
			all["lease."+field] = value
		}
	}
	return all
}

// lease returns the lease that the keys give every run, or the zero one.
func (k Keys) lease() run.Lease {
	req, err := k.request()
	if err != nil || req.Lease == nil {
		return run.Lease{}
	}
	return run.Lease{Key: req.Lease.Key, For: req.Lease.For}
}

// KeepLease renews the lease of the proxy's keys until the context ends.
func (p *Proxy) KeepLease(ctx context.Context) {
	key := p.Options.Keys.lease().Key
	failing := false
	for renewals := 1; ; renewals++ {
		// A call that hangs must not hold up the next.
		attempt, cancel := context.WithTimeout(ctx, renewEvery)
		err := p.service.Renew(attempt, key)
		if err == nil && renewals%forgetEvery == 0 {
			p.forgetEndedRuns(attempt)
		}
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			p.Options.Notice("renewing the lease, without which the runs will be cancelled: %v", err)
		}
		failing = err != nil
		if err := p.clock.Sleep(ctx, renewEvery); err != nil {
			return
		}
	}
}

// forgetEndedRuns keeps ownRuns to those that may be live. Any that it can't read stay.
func (p *Proxy) forgetEndedRuns(ctx context.Context) {
	for batch := range slices.Chunk(p.ownRuns.all(), store.ReadBatch) {
		runs, err := p.runsOf(ctx, batch...)
		if err != nil {
			return
		}
		for _, s := range batch {
			if runs[s.ID].Status.Final() {
				p.ownRuns.remove(s.ID)
			}
		}
	}
}

// EndLease cancels the runs that this proxy sent, without waiting for their lease to
// lapse, and has it send no more. Those of an earlier proxy with the same key end with
// the lease, since nothing tells them from those of one that still lives.
func (p *Proxy) EndLease(ctx context.Context) error {
	p.ownRuns.close()
	reading, stopReading := context.WithTimeout(ctx, callTime/4) // it only saves cancels
	defer stopReading()
	p.forgetEndedRuns(reading)

	var ids []string
	for _, s := range p.ownRuns.all() {
		ids = append(ids, s.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	if err := p.service.Cancel(ctx, ids...); err != nil {
		return fmt.Errorf("cancelling the runs, which will end with their lease instead: %w", err)
	}
	return nil
}
