package dispatch

import (
	"context"
	"errors"
	"slices"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

// queueMiss is ECS's refusal of one of a queue's runs.
type queueMiss struct {
	queue *sched.Queue
	why   run.Wait
	// tried are the instances that ECS was steered to, or nil if it was not.
	tried []string
}

// learn stores what a round's launches showed about their queues.
func (p *pass) learn(ctx context.Context, s *snapshot, starts []start, results []startResult) error {
	missingQueues := 0
	for _, q := range s.Queues {
		if q.Miss.Matters() {
			missingQueues++
		}
	}
	misses := missesOf(starts, results)
	missErr := noteMisses(ctx, p.engine, p.pool.ID.Cluster(), missingQueues, misses)

	probed := probedQueues(starts, results, misses)
	probeErr := engine.Each(p.engine, probed, func(q *sched.Queue) error {
		return p.engine.Store.SetMiss(ctx, &q.Queue, q.Miss.Probed(p.engine.Now()))
	})
	return errors.Join(missErr, probeErr)
}

// missesOf returns one miss for each queue that had any.
func missesOf(starts []start, results []startResult) []queueMiss {
	var misses []queueMiss
	for i, result := range results {
		if result.launch.miss == nil {
			continue
		}
		queue := starts[i].queue()
		at := indexOfMiss(misses, queue)
		if at < 0 {
			misses = append(misses, queueMiss{queue: queue, why: *result.launch.miss, tried: result.tried})
		} else if misses[at].tried != nil {
			misses[at].tried = append(misses[at].tried, result.tried...)
		}
	}
	return misses
}

// probedQueues returns the queues in which a probe got a task and nothing missed.
func probedQueues(starts []start, results []startResult, misses []queueMiss) []*sched.Queue {
	var probed []*sched.Queue
	for i, st := range starts {
		if !st.isProbe() || results[i].launch.tasks == 0 {
			continue
		}
		if indexOfMiss(misses, st.queue()) < 0 && !slices.Contains(probed, st.queue()) {
			probed = append(probed, st.queue())
		}
	}
	return probed
}

func indexOfMiss(misses []queueMiss, q *sched.Queue) int {
	return slices.IndexFunc(misses, func(m queueMiss) bool { return m.queue == q })
}

// lacksInstance reports whether the miss was for want of room on a fixed set of instances.
func (m queueMiss) lacksInstance() bool {
	return m.queue.Capacity == sched.Fixed && m.why.Reason == run.NoCapacity
}

// noteMisses keeps queues from asking again until something has changed. On
// instances, a fresh look at them tells a refusal from a snapshot that was old.
func noteMisses(ctx context.Context, e *engine.Engine, cluster string, missingQueues int, misses []queueMiss) error {
	var fresh []sched.Instance
	var readErr error
	if slices.ContainsFunc(misses, queueMiss.lacksInstance) {
		fresh, readErr = e.ECS.Instances(ctx, cluster)
	}
	return engine.Each(e, misses, func(m queueMiss) error {
		miss := m.queue.Miss.Again(m.why, missingQueues, e.Now())
		if m.lacksInstance() && readErr == nil {
			miss.Confine(&m.queue.Queue, m.tried, fresh)
		}
		if !miss.Matters() && m.queue.Miss == nil {
			return nil
		}
		return e.Store.SetMiss(ctx, &m.queue.Queue, miss)
	})
}
