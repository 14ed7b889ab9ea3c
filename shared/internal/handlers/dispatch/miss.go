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
	tried []string
}

// learn stores what a round's launches showed about their queues.
func (p *pass) learn(ctx context.Context, s *snapshot, orders []*order) error {
	var misses []queueMiss
	var probed []*sched.Queue
	missOf := func(q *sched.Queue) int {
		return slices.IndexFunc(misses, func(m queueMiss) bool { return m.queue == q })
	}
	for _, o := range orders {
		switch at := missOf(o.queue()); {
		case o.result.miss != nil && at < 0:
			misses = append(misses, queueMiss{o.queue(), *o.result.miss, o.tried})
		case o.result.miss != nil && misses[at].tried != nil:
			misses[at].tried = append(misses[at].tried, o.tried...)
		case o.result.launched > 0 && o.launches[0].Probe && !slices.Contains(probed, o.queue()):
			probed = append(probed, o.queue())
		}
	}
	probed = slices.DeleteFunc(probed, func(q *sched.Queue) bool { return missOf(q) >= 0 })
	missing := len(slices.DeleteFunc(slices.Clone(s.Queues), func(q *sched.Queue) bool { return !q.Miss.Matters() }))
	return errors.Join(p.noteMisses(ctx, p.pool.ID.Cluster(), missing, misses), engine.Each(p.Engine, probed, func(q *sched.Queue) error {
		return p.Store.SetMiss(ctx, &q.Queue, q.Miss.Probed(p.Now()))
	}))
}

// noteMisses keeps queues from asking again until something has changed. On
// instances, a fresh look at them tells a refusal from a snapshot that was old.
func (d *Invocation) noteMisses(ctx context.Context, cluster string, missingQueues int, misses []queueMiss) error {
	onInstances := func(m queueMiss) bool { return m.queue.Capacity == sched.Fixed && m.why.Reason == run.NoCapacity }
	var fresh []sched.Instance
	var blind error
	if slices.ContainsFunc(misses, onInstances) {
		fresh, blind = d.ECS.Instances(ctx, cluster)
	}
	return engine.Each(d.Engine, misses, func(m queueMiss) error {
		miss := m.queue.Miss.Again(m.why, missingQueues, d.Now())
		if onInstances(m) && blind == nil {
			miss.Confine(&m.queue.Queue, m.tried, fresh)
		}
		if !miss.Matters() && m.queue.Miss == nil {
			return nil
		}
		return d.Store.SetMiss(ctx, &m.queue.Queue, miss)
	})
}
