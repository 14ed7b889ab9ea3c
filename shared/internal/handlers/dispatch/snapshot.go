package dispatch

import (
	"context"
	"slices"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

const (
	// firstPage is enough runs of a queue for most rounds. Each further read takes four times as many.
	firstPage = 16
	// leftMemory is how long the index is taken to list a run that has left.
	leftMemory = 3 * time.Second
)

// snapshot is what a round has read.
type snapshot struct {
	sched.Snapshot
	// read has the queues whose runs were read.
	read map[run.QueueID]bool
	// awaited has the semaphores whose release wakes the pool already.
	awaited map[string]bool
}

// decide reads as little as the scheduler needs for a decision, and returns that.
func (p *pass) decide(ctx context.Context) (*snapshot, sched.Decision, error) {
	s := &snapshot{
		Snapshot: sched.Snapshot{
			ReserveAfter: p.engine.Stack.ReserveAfter,
			MaxLaunches:  maxLaunches,
			Memory:       p.outcome.Last.Memory,
			Freed:        p.pool.Stops - p.stopsSeen,
			Held:         map[string]run.Held{},
		},
		read:    map[run.QueueID]bool{},
		awaited: map[string]bool{},
	}
	if p.pool.Occupied() {
		controls, err := p.engine.Store.Controls(ctx)
		if err != nil {
			return nil, sched.Decision{}, err
		}
		s.Pauses = controls.Pauses
		s.Shares = controls.Shares
		p.addQueues(ctx, s)
	}
	for {
		s.Now = p.engine.Now()
		decision := sched.Decide(s.Snapshot)
		if decision.Needs.Empty() {
			return s, decision, nil
		}
		if err := p.supply(ctx, s, decision.Needs); err != nil {
			return nil, decision, err
		}
	}
}

// addQueues adds the pool's occupied queues, and the instances that they may use.
func (p *pass) addQueues(ctx context.Context, s *snapshot) {
	providers, readErr := p.addInstances(ctx, s)
	// Without the instances, RunTask's answers decide, as they do on Fargate.
	if readErr != nil && ecsapi.Classify(readErr).Cause != run.CauseClusterNotFound {
		p.engine.Log.Fault("", readErr)
	}
	for _, stored := range p.pool.Queues {
		if !stored.Occupied() {
			continue
		}
		q := &sched.Queue{
			Queue:      stored.Queue,
			Head:       stored.Head,
			Miss:       stored.Miss,
			WasAtLimit: stored.Wait.Reason == run.AtLimit,
		}
		if seesInstances(&q.Queue) && readErr == nil {
			withProviders(q, providers)
		}
		if stored.Joins == 1 { // its head is all of it, whatever the index shows
			q.Runs = p.withoutDeparted([]run.QueueEntry{q.Head})
			q.Complete = true
			s.read[q.ID] = true
		}
		s.Queues = append(s.Queues, q)
	}
}

// addInstances adds the cluster's instances if a queue needs them, and returns its providers.
func (p *pass) addInstances(ctx context.Context, s *snapshot) (ecsapi.Providers, error) {
	needsInstances := func(q *store.Queue) bool { return q.Occupied() && seesInstances(&q.Queue) }
	if !slices.ContainsFunc(p.pool.Queues, needsInstances) {
		return ecsapi.Providers{}, nil
	}
	cluster := p.pool.ID.Cluster()
	providers, err := p.described.Providers(ctx, cluster)
	if err != nil {
		return providers, err
	}
	s.Instances, err = p.engine.ECS.Instances(ctx, cluster)
	return providers, err
}

// withoutDeparted deletes the entries that the index still lists although they have left.
func (p *pass) withoutDeparted(entries []run.QueueEntry) []run.QueueEntry {
	return slices.DeleteFunc(entries, func(entry run.QueueEntry) bool {
		return p.engine.Now().Since(p.left[entry].at) < leftMemory
	})
}

// supply adds to a snapshot what a decision found missing.
func (p *pass) supply(ctx context.Context, s *snapshot, needs sched.Needs) error {
	if needs.Active {
		active, err := p.readActive(ctx)
		if err != nil {
			return err
		}
		s.Active = &active
	}
	if err := p.addSemaphores(ctx, s, needs.Semaphores); err != nil {
		return err
	}
	return p.readMore(ctx, s, needs.MoreRuns)
}

// readActive returns what runs use of the pool.
func (p *pass) readActive(ctx context.Context) ([]sched.Active, error) {
	entries, err := p.engine.WithTasks(ctx)
	if err != nil {
		return nil, err
	}
	var active []sched.Active
	for _, entry := range entries {
		for _, use := range entry.Summary.Uses {
			if use.Pool == p.pool.ID {
				active = append(active, sched.Active{Key: entry.Key, Use: use})
			}
		}
	}
	// The index may not show the last round's launches yet.
	for _, recent := range p.justLaunched {
		listed := slices.ContainsFunc(active, func(known sched.Active) bool { return known.Key == recent.Key })
		if !listed {
			active = append(active, recent)
		}
	}
	return active, nil
}

func (p *pass) addSemaphores(ctx context.Context, s *snapshot, semaphores []run.Semaphore) error {
	states := make([]store.SemaphoreState, len(semaphores))
	err := p.engine.Parallel(len(states), engine.Width, func(i int) (err error) {
		states[i], err = p.engine.Store.Semaphore(ctx, semaphores[i])
		return err
	})
	if err != nil {
		return err
	}
	for i, semaphore := range semaphores {
		s.Held[semaphore.ID()] = states[i].Held
		s.awaited[semaphore.ID()] = slices.Contains(states[i].Waiters, p.pool.ID)
	}
	return nil
}

// readMore reads further into some queues.
func (p *pass) readMore(ctx context.Context, s *snapshot, queues []*sched.Queue) error {
	for _, q := range queues {
		size := max(p.pageSize[q.ID], firstPage)
		if s.read[q.ID] {
			size *= 4
		}
		p.pageSize[q.ID] = size
		s.read[q.ID] = true
	}
	return engine.Each(p.engine, queues, func(q *sched.Queue) error { return p.readRuns(ctx, q) })
}

// readRuns reads a page of runs from the start of a queue.
func (p *pass) readRuns(ctx context.Context, q *sched.Queue) error {
	entries, err := p.engine.Store.QueueEntries(ctx, q.ID, p.pageSize[q.ID])
	q.Complete = len(entries) < p.pageSize[q.ID]
	// The queue's item names a new first run before the index does.
	listed := slices.ContainsFunc(entries, func(entry run.QueueEntry) bool { return entry.Key == q.Head.Key })
	if !listed && p.pool.Queue(q.ID).IndexMayLag(p.engine.Now()) {
		entries = append(entries, q.Head)
		slices.SortFunc(entries, run.QueueEntry.Compare)
	}
	q.Runs = p.withoutDeparted(entries)
	return err
}
