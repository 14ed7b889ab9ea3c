package store

import (
	"context"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

// WithTasks returns the entries of the runs that have tasks, and of some others.
func (s *Store) WithTasks(ctx context.Context) ([]*Unfinished, error) {
	const most = 20_000
	entries, _, err := s.DueBy(ctx, s.now().Add(run.LastRecheck+time.Minute), most)
	return entries, err
}

// RunningIn returns those of some entries that have tasks in a pool.
func RunningIn(pool run.PoolID, entries []*Unfinished) []sched.Running {
	var running []sched.Running
	for _, entry := range entries {
		running = append(running, sched.RunningIn(pool, entry.Key, entry.Summary.Uses)...)
	}
	return running
}
