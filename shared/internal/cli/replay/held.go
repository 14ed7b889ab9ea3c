package replay

import (
	"context"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// sampleEvery is short beside a hold, which lasts until running tasks have ended.
const sampleEvery = 30 * time.Second

// Hold is room that the scheduler held for one run, from one sample to the next.
type Hold struct {
	From, Until time.Duration
	// Size is all of the room, and Idle the part of it that was free.
	Size, Idle localecs.Resources
}

// holdSampler reads a pool's holds again and again, since nothing keeps their history.
type holdSampler struct {
	box   *sandbox.Sandbox
	pool  run.PoolID
	began time.Time
	holds []Hold
}

// sampleHolds samples until the context ends. It does so with or without a plot,
// since any call changes the timing of the others.
func sampleHolds(ctx context.Context, box *sandbox.Sandbox, cluster string) *holdSampler {
	s := &holdSampler{box: box, pool: run.PoolOf(cluster, false), began: box.Clock.Now()}
	box.Clock.Go(func() {
		for {
			if err := box.Clock.Sleep(ctx, sampleEvery); err != nil {
				return
			}
			s.sample(ctx)
		}
	})
	return s
}

func (s *holdSampler) sample(ctx context.Context) {
	state, err := s.box.Store.PoolState(ctx, s.pool)
	if err != nil {
		return // it leaves a gap in the plot
	}
	now := s.box.Clock.Now().Sub(s.began)
	for _, hold := range state.Holds {
		if len(hold.Places) == 0 { // it holds only a part of its share's cap
			continue
		}
		s.holds = append(s.holds, Hold{
			From:  now,
			Until: now + sampleEvery,
			Size:  resourcesOf(hold.Size()),
			Idle:  resourcesOf(hold.Idle),
		})
	}
}

func resourcesOf(size run.Size) localecs.Resources {
	return localecs.Resources{CPU: size.CPU, Memory: size.Memory, GPU: size.GPU}
}
