package sched

import (
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

const (
	// After fruitlessPasses in quick succession for room that nobody could use, a
	// pool ignores events for quietTime, and then looks once.
	fruitlessPasses = 3
	quietTime       = 4 * time.Second
	// sweepHorizon is how near a look must be to deserve a message of its own.
	sweepHorizon = 50 * time.Second
)

// PoolState is what a pass leaves for the next, and for the events in between.
// It is stored.
type PoolState struct {
	Memory
	WakeFor    []run.Size  `json:"wakeFor,omitempty"`
	WakeOnStop bool        `json:"wakeOnStop,omitempty"`
	PassedAt   run.Instant `json:"passedAt,omitempty"`
	// NextLook is when the latest delayed wake will arrive.
	NextLook   run.Instant `json:"nextLook,omitempty"`
	Fruitless  int         `json:"fruitless,omitempty"`
	QuietUntil run.Instant `json:"quietUntil,omitempty"`
	// StopsSeen is how many of the stops reported to the pool a pass has used.
	StopsSeen int `json:"stopsSeen,omitempty"`
}

// Wants reports whether an instance with so much free is worth a pass.
func (s PoolState) Wants(free run.Size, now run.Instant) bool {
	return now >= s.QuietUntil && slices.ContainsFunc(s.WakeFor, free.Covers)
}

// Pass is what came of a pass.
type Pass struct {
	// Last is its last decision.
	Last Decision
	// ForRoom is set if an instance's event started it.
	ForRoom  bool
	Launched bool
}

// After returns the state after a pass, and when to send the pool a wake, if at all.
func (s PoolState) After(pass Pass, now run.Instant) (next PoolState, wakeAt run.Instant) {
	next = s
	next.Memory, next.WakeFor, next.WakeOnStop, next.PassedAt = pass.Last.Memory, pass.Last.WakeFor, pass.Last.WakeOnStop, now
	look := pass.Last.NextLook
	soon := func(d time.Duration) {
		if look == 0 || now.Add(d) < look {
			look = now.Add(d)
		}
	}
	// An event during the pass was held against the old sizes, and may have been dropped.
	if slices.ContainsFunc(next.WakeFor, func(size run.Size) bool { return !slices.ContainsFunc(s.WakeFor, size.Covers) }) {
		soon(time.Second)
	}
	if pass.Launched || now.Since(s.PassedAt) > 2*quietTime {
		next.Fruitless = 0
	}
	if pass.ForRoom && !pass.Launched {
		if next.Fruitless++; next.Fruitless >= fruitlessPasses {
			next.QuietUntil = now.Add(quietTime)
		}
		// ECS's answers may be behind its events, unless a hold is why the room is idle.
		if next.Hold == nil || next.QuietUntil > now {
			soon(quietTime)
		}
	}
	if next.QuietUntil > now && look < next.QuietUntil {
		next.QuietUntil = look // nothing may be ignored that no look will make up for
	}
	if look == 0 || look.Since(now) > sweepHorizon || now < s.NextLook && s.NextLook <= look && s.NextLook >= next.QuietUntil {
		return next, 0
	}
	next.NextLook = look
	return next, look
}
