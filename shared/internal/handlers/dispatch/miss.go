package dispatch

import (
	"context"
	"errors"
	"slices"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

// queueMiss is ECS's refusal of one of a queue's runs.
type queueMiss struct {
	queue *sched.Queue
	why   run.Wait
	// task is set if the instances seemed to have room for it, so that they may be why.
	task *run.Need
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
	misses := missesOf(s.Cluster, starts, results)
	missErr := noteMisses(ctx, p.reader, p.pool, missingQueues, misses)

	probed := probedQueues(starts, results, misses)
	probeErr := engine.Each(p.engine, probed, func(q *sched.Queue) error {
		return p.engine.Store.SetMiss(ctx, &q.Queue, q.Miss.Probed(p.engine.Now()))
	})
	return errors.Join(missErr, probeErr)
}

// missesOf returns one miss for each queue that had any.
func missesOf(cluster *sched.Cluster, starts []start, results []startResult) []queueMiss {
	var misses []queueMiss
	for i, result := range results {
		miss, isMiss := missOf(cluster, starts[i], result)
		if !isMiss {
			continue
		}
		at := indexOfMiss(misses, miss.queue)
		if at < 0 {
			misses = append(misses, miss)
		} else if misses[at].tried != nil {
			misses[at].tried = append(misses[at].tried, miss.tried...)
		}
	}
	return misses
}

var waitForUnseenRoom = run.Wait{
	Reason:  run.NoCapacity,
	Cause:   run.CauseFull,
	Message: "The instances that have the CPU and memory lack something else, such as a network interface or a port",
}

func missOf(cluster *sched.Cluster, st start, result startResult) (queueMiss, bool) {
	miss := queueMiss{queue: st.Queue, tried: result.tried}
	task, onInstances := st.needOnInstances(cluster)
	switch {
	case st.isMisjudged(result): // under managed scaling, that is how ECS says no
		miss.why = waitForUnseenRoom
		miss.task = &task
	case result.launch.miss != nil:
		miss.why = *result.launch.miss
		if onInstances && miss.why.Reason == run.NoCapacity && !cluster.Providers.Scales(task) {
			miss.task = &task
		}
	default:
		return queueMiss{}, false
	}
	return miss, true
}

// needOnInstances returns what a start's first task needs, if the instances show the room for that.
func (st start) needOnInstances(cluster *sched.Cluster) (run.Need, bool) {
	for _, need := range st.Queue.Needs() {
		if cluster != nil && need.Role == st.Tasks[0].Role {
			return need, cluster.Providers.ShowsRoom(need)
		}
	}
	return run.Need{}, false
}

// probedQueues returns the queues in which a probe got a task and nothing missed.
func probedQueues(starts []start, results []startResult, misses []queueMiss) []*sched.Queue {
	var probed []*sched.Queue
	for i, st := range starts {
		if !st.Probe || len(results[i].launch.made) == 0 {
			continue
		}
		if indexOfMiss(misses, st.Queue) < 0 && !slices.Contains(probed, st.Queue) {
			probed = append(probed, st.Queue)
		}
	}
	return probed
}

func indexOfMiss(misses []queueMiss, q *sched.Queue) int {
	return slices.IndexFunc(misses, func(m queueMiss) bool { return m.queue == q })
}

// noteMisses keeps queues from asking again until something has changed. On
// instances, a fresh look at them tells a refusal from a snapshot that was old.
func noteMisses(ctx context.Context, reader *instanceReader, pool *store.Pool, missingQueues int, misses []queueMiss) error {
	e := reader.engine
	var fresh []sched.Instance
	var readErr error
	if slices.ContainsFunc(misses, func(m queueMiss) bool { return m.task != nil }) {
		fresh, readErr = reader.read(ctx, pool)
	}
	return engine.Each(e, misses, func(m queueMiss) error {
		miss := m.queue.Miss.Again(m.why, missingQueues, e.Now())
		if m.task != nil && readErr == nil {
			miss.Confine(*m.task, m.tried, fresh)
		}
		if !miss.Matters() && m.queue.Miss == nil {
			return nil
		}
		return e.Store.SetMiss(ctx, &m.queue.Queue, miss)
	})
}
