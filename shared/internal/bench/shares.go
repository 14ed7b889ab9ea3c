package main

import (
	"context"
	"math"
	"time"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/core/run"
)

// sharesRow gives each of two shares more work than the whole cluster can do
// while their use is measured. A run of a third share comes at the end of that time.
func sharesRow(slots int, busy time.Duration) func(*bench) error {
	return func(b *bench) error {
		work := drawRuns(b.seed, 2*slots*int(1+busy/time.Minute))
		for i := range work {
			work[i].Share = []string{"heavy", "light"}[i%2]
		}
		work = append(work, replay.Run{ID: "newcomer", Share: "new", Arrives: busy, Holds: time.Minute, Size: sizeOf(1)})
		return b.with(setup{}, func(t *trial) error {
			weights := run.Shares{"heavy": {Weight: 3}, "light": {Weight: 1}}
			if err := replay.SetShares(context.Background(), t.Sandbox, weights); err != nil {
				return err
			}
			t.startWith(slots, slotsPerInstance)
			result, err := t.play(work, sizeOf(slotsPerInstance))
			if err != nil {
				return err
			}
			newcomer := result.Outcomes[len(work)-1]
			used := map[string]time.Duration{}
			overtaken := 0
			for _, o := range result.Outcomes {
				used[o.Share] += min(o.Finished, busy) - min(o.Started, busy)
				// Launches of one moment reach ECS in any order.
				if o.Started > newcomer.Arrives+underWay && o.Started < newcomer.Started-100*time.Millisecond {
					overtaken++
				}
			}
			use := ratio(used["heavy"], used["light"])
			b.note("use, and the newcomer's wait", "%.2f:1, %.1f s", use, newcomer.Wait().Seconds())
			b.atMost("use differs from 3:1 by", "%.1f%%", 100*math.Abs(use/3-1), 10)
			b.atMost("runs that took room before the newcomer", "%.0f", float64(overtaken), 0)
			return nil
		})
	}
}
