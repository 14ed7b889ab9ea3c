package dispatch

import (
	"context"
	"strconv"
	"time"

	"ecsq/shared/internal/handlers/engine"
)

// All of a stack's invocations share a budget for each second. At a share of
// 100% it buys Fargate's 20 launches, or 30 on instances: that leaves a quarter
// of RunTask's 40 to StopTask, which draws on the same bucket.
const (
	fullBudget   = engine.InstanceLaunchRate * instanceCost
	fargateCost  = fullBudget / engine.FargateLaunchRate
	instanceCost = 2

	// permitHorizon is how many seconds ahead a launch may be reserved.
	permitHorizon = 5
)

// permitsInSecond returns when in a second up to n launches may go, given what
// others have taken of it. They are spread over it, so that the end of one
// second and the start of the next never add up to a burst.
func permitsInSecond(share float64, taken, n, cost int) []time.Duration {
	budget := max(int(fullBudget*share/100), fargateCost)
	var offsets []time.Duration
	for ; len(offsets) < n && taken+cost <= budget; taken += cost {
		offsets = append(offsets, time.Second*time.Duration(taken)/time.Duration(budget))
	}
	return offsets
}

// reserve reserves up to n launches within so many seconds, and returns when each
// may go. It takes from two seconds at most, which leaves the next to other pools.
func (d *Invocation) reserve(ctx context.Context, n int, fargate bool, seconds int) ([]time.Time, error) {
	cost := instanceCost
	if fargate {
		cost = fargateCost
	}
	var permits []time.Time
	second := d.Clock.Now().Truncate(time.Second)
	for used := 0; seconds > 0 && used < 2 && len(permits) < n; seconds, second = seconds-1, second.Add(time.Second) {
		if second.Unix() <= d.spentSecond.Load() { // in a burst, asking again would make the counter a hot key
			continue
		}
		wanted := n - len(permits)
		taken, err := d.Store.Count(ctx, "pace#"+strconv.FormatInt(second.Unix(), 10), wanted*cost)
		if err != nil {
			return nil, err
		}
		offsets := permitsInSecond(d.Stack.LaunchRateShare, taken, wanted, cost)
		for _, offset := range offsets {
			permits = append(permits, second.Add(offset))
		}
		if len(offsets) < wanted {
			d.spentSecond.Store(second.Unix())
		}
		if len(offsets) > 0 {
			used++
		}
	}
	return permits, nil
}

func (d *Invocation) awaitPermit(ctx context.Context, permit time.Time) error {
	if wait := permit.Sub(d.Clock.Now()); wait > 0 {
		return d.Clock.Sleep(ctx, wait)
	}
	return nil
}
