package dispatch

import (
	"context"
	"errors"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

const (
	// maxLaunches is more than the rate limit allows in the two seconds of a round.
	maxLaunches = 64
	// maxIdleRounds ends a pass that others keep marking although nothing can start.
	maxIdleRounds = 3
)

// pass is one invocation's turn at a pool, under its lock. It goes in rounds:
// take a snapshot, decide, launch. The lock only saves calls: two passes at once
// could waste some, but the claim on each run keeps it from starting twice.
type pass struct {
	*Invocation
	pool    *store.Pool
	outcome sched.Pass
	// stopsSeen is how many of the pool's Stops the rounds have used.
	stopsSeen int
	// left has when each entry was found to have left its queue, which the index
	// does not show at once.
	left map[run.QueueEntry]departure
	// handedOver are the runs that the last round launched.
	handedOver []sched.Active
	// pageSize is how many runs of each queue were last read.
	pageSize map[run.QueueID]int
}

type departure struct {
	at       run.Instant
	launched bool
}

// schedule launches what can start in a pool, or leaves that to whoever is at it.
func (d *Invocation) schedule(ctx context.Context, w wake.Wake) error {
	holder := run.NewNonce(d.Random)
	locked, err := d.Store.LockPool(ctx, w.Pool, holder, d.lockUntil, w.Stops)
	if !locked {
		return err
	}
	p := &pass{Invocation: d, outcome: sched.Pass{ForRoom: w.Freed}, left: map[run.QueueEntry]departure{}, pageSize: map[run.QueueID]int{}}
	for idle := 0; ; {
		var again bool
		// The lock must be given back whatever happens.
		err := engine.Recover(func() (err error) {
			again, err = p.round(ctx, w.Pool)
			return err
		})
		d.Flush(ctx)
		if idle++; len(p.outcome.Last.Launches) > 0 {
			idle = 0
		}
		mustEnd := err != nil || idle >= maxIdleRounds || !d.HasTime(ctx, permitHorizon*time.Second)
		if again && !mustEnd {
			continue
		}
		if mustEnd { // there may be more to do, or marks that this pass ignores
			p.lookAgainIn(time.Duration(min(idle, 1)) * time.Second)
		}
		if releaseErr := p.release(ctx, w.Pool, holder, mustEnd, err != nil); mustEnd || !errors.Is(releaseErr, store.ErrChanged) {
			return errors.Join(err, releaseErr)
		}
	}
}

func (p *pass) lookAgainIn(d time.Duration) {
	if last, at := &p.outcome.Last, p.Now().Add(d); last.NextLook == 0 || at < last.NextLook {
		last.NextLook = at
	}
}

// release stores what the next pass and the events until then go by. After a
// failure that stays as it was, and the wake's own redelivery is the next look.
func (p *pass) release(ctx context.Context, id run.PoolID, holder string, force, failed bool) error {
	if p.pool == nil {
		return p.Store.UnlockPool(ctx, &store.Pool{ID: id}, holder, true)
	}
	released := *p.pool
	var wakeAt run.Instant
	if !failed {
		released.State, wakeAt = p.pool.State.After(p.outcome, p.Now())
		released.State.StopsSeen = p.stopsSeen
	}
	if err := p.Store.UnlockPool(ctx, &released, holder, force); err != nil || wakeAt == 0 {
		return err
	}
	return p.Wake(ctx, wake.Wake{Pool: id}, wakeAt.Since(p.Now()))
}

// round makes one decision and carries it out. It reports whether that has
// shown the decision to be out of date.
func (p *pass) round(ctx context.Context, id run.PoolID) (again bool, err error) {
	pool, err := p.Store.Pool(ctx, id)
	if err != nil {
		return false, err
	}
	if p.pool == nil {
		p.outcome.Last.Memory, p.stopsSeen = pool.State.Memory, pool.State.StopsSeen
	}
	p.pool = pool
	snapshot, decision, err := p.decide(ctx)
	if err != nil {
		return false, err
	}
	p.outcome.Last, p.stopsSeen = decision, pool.Stops

	again, err = p.launchAll(ctx, snapshot, decision)
	if err = errors.Join(err, p.withdraw(ctx, decision.Withdraw)); err != nil || again {
		return again, err
	}
	p.Log.Fault("", p.updateQueues(ctx, snapshot, decision))
	return p.awaitSemaphores(ctx, snapshot, decision.WakeOnRelease)
}

// withdraw takes back unplaced tasks. Each is described first, since stopping
// one that has been placed meanwhile could interrupt its code.
func (p *pass) withdraw(ctx context.Context, keys []run.Key) error {
	const most = 50 // within StopTask's burst, so that none waits for its stop
	if len(keys) == 0 {
		return nil
	}
	records := make([]*store.Record, min(len(keys), most))
	err := p.Parallel(len(records), engine.Width, func(i int) (err error) {
		records[i], err = p.Store.Load(ctx, keys[len(keys)-1-i])
		return err
	})
	if err == nil {
		err = p.Check(ctx, records)
	}
	if err != nil {
		return err
	}
	p.lookAgainIn(5 * time.Second)
	return engine.Each(p.Engine, records, func(record *store.Record) error { return p.Advance(ctx, record, run.Withdraw{}) })
}

// awaitSemaphores has the pool woken when one is released. It reports whether
// one was released meanwhile, when nobody knew to wake the pool.
func (p *pass) awaitSemaphores(ctx context.Context, snapshot *snapshot, semaphores []run.Semaphore) (released bool, err error) {
	for _, semaphore := range semaphores {
		if snapshot.awaited[semaphore.ID()] {
			continue
		}
		state, err := p.Store.AwaitSemaphore(ctx, semaphore, p.pool.ID)
		if err != nil {
			return false, err
		}
		released = released || semaphore.Admits(state.Held) && state.Held != snapshot.Held[semaphore.ID()]
	}
	return released, nil
}
