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
	// read has the queues whose runs were read, and awaited the semaphores whose
	// release wakes the pool already.
	read    map[run.QueueID]bool
	awaited map[string]bool
}

// decide reads as little as the scheduler needs for a decision, and returns that.
func (p *pass) decide(ctx context.Context) (*snapshot, sched.Decision, error) {
	s := &snapshot{read: map[run.QueueID]bool{}, awaited: map[string]bool{}, Snapshot: sched.Snapshot{
		ReserveAfter: p.Stack.ReserveAfter, MaxLaunches: maxLaunches, Memory: p.outcome.Last.Memory,
		Freed: p.pool.Stops - p.stopsSeen, Held: map[string]run.Held{},
	}}
	if p.pool.Occupied() {
		controls, err := p.Store.Controls(ctx)
		if err != nil {
			return nil, sched.Decision{}, err
		}
		s.Pauses, s.Shares = controls.Pauses, controls.Shares
		p.addQueues(ctx, s)
	}
	for {
		s.Now = p.Now()
		decision := sched.Decide(s.Snapshot)
		if decision.Needs.Empty() {
			return s, decision, nil
		}
		if err := p.supply(ctx, s, decision.Needs); err != nil {
			return nil, decision, err
		}
	}
}

func (p *pass) addQueues(ctx context.Context, s *snapshot) {
	var providers ecsapi.Providers
	var blind error
	if slices.ContainsFunc(p.pool.Queues, func(q *store.Queue) bool { return q.Occupied() && seesInstances(&q.Queue) }) {
		if providers, blind = p.Described.Providers(ctx, p.pool.ID.Cluster()); blind == nil {
			s.Instances, blind = p.ECS.Instances(ctx, p.pool.ID.Cluster())
		}
		// Without the instances, RunTask's answers decide, as they do on Fargate.
		if blind != nil && ecsapi.Classify(blind).Cause != run.CauseClusterNotFound {
			p.Log.Fault("", blind)
		}
	}
	for _, stored := range p.pool.Queues {
		if !stored.Occupied() {
			continue
		}
		q := &sched.Queue{Queue: stored.Queue, Head: stored.Head, Miss: stored.Miss, WasAtLimit: stored.Wait.Reason == run.AtLimit}
		if seesInstances(&q.Queue) && blind == nil {
			withProviders(q, providers)
		}
		if stored.Joins == 1 { // its head is all of it, whatever the index shows
			q.Runs, q.Complete, s.read[q.ID] = p.stillWaiting([]run.QueueEntry{q.Head}), true, true
		}
		s.Queues = append(s.Queues, q)
	}
}

func (p *pass) stillWaiting(entries []run.QueueEntry) []run.QueueEntry {
	return slices.DeleteFunc(entries, func(entry run.QueueEntry) bool { return p.Now().Since(p.left[entry].at) < leftMemory })
}

// supply adds to a snapshot what a decision found missing.
func (p *pass) supply(ctx context.Context, s *snapshot, needs sched.Needs) error {
	if needs.Active {
		entries, err := p.WithTasks(ctx)
		if err != nil {
			return err
		}
		s.Active = &[]sched.Active{}
		for _, entry := range entries {
			for _, use := range entry.Summary.Uses {
				if use.Pool == p.pool.ID {
					*s.Active = append(*s.Active, sched.Active{Key: entry.Key, Use: use})
				}
			}
		}
		p.addHandedOver(s)
	}
	states := make([]store.SemaphoreState, len(needs.Semaphores))
	err := p.Parallel(len(states), engine.Width, func(i int) (err error) {
		states[i], err = p.Store.Semaphore(ctx, needs.Semaphores[i])
		return err
	})
	for i, semaphore := range needs.Semaphores {
		s.Held[semaphore.ID()], s.awaited[semaphore.ID()] = states[i].Held, slices.Contains(states[i].Waiters, p.pool.ID)
	}
	if err != nil {
		return err
	}
	return p.readMore(ctx, s, needs.MoreRuns)
}

// addHandedOver adds the runs that this pass has just launched, if the index lags.
func (p *pass) addHandedOver(s *snapshot) {
	for _, active := range p.handedOver {
		if !slices.ContainsFunc(*s.Active, func(known sched.Active) bool { return known.Key == active.Key }) {
			*s.Active = append(*s.Active, active)
		}
	}
}

// readMore reads further into some queues.
func (p *pass) readMore(ctx context.Context, s *snapshot, queues []*sched.Queue) error {
	for _, q := range queues {
		if p.pageSize[q.ID] = max(p.pageSize[q.ID], firstPage); s.read[q.ID] {
			p.pageSize[q.ID] *= 4
		}
		s.read[q.ID] = true
	}
	return engine.Each(p.Engine, queues, func(q *sched.Queue) error {
		entries, err := p.Store.QueueEntries(ctx, q.ID, p.pageSize[q.ID])
		q.Complete = len(entries) < p.pageSize[q.ID]
		// The queue's item names a new first run before the index does.
		listed := slices.ContainsFunc(entries, func(entry run.QueueEntry) bool { return entry.Key == q.Head.Key })
		if !listed && p.pool.Queue(q.ID).IndexMayLag(p.Now()) {
			entries = append(entries, q.Head)
			slices.SortFunc(entries, run.QueueEntry.Compare)
		}
		q.Runs = p.stillWaiting(entries)
		return err
	})
}
