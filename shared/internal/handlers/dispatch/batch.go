package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
	"ecsq/shared/internal/handlers/engine"
)

// order is the launches of one decision for one run, and what came of them.
type order struct {
	launches []sched.Launch
	permits  []time.Time

	result launchResult
	// tried are the instances that ECS was steered to, or nil if it was not.
	tried []string
	// gone is set if the run had left its queue, or cannot be read.
	gone bool
	// stays is set if its entry now stands for its next role, which is alike.
	stays  bool
	active []sched.Active
}

func (o *order) queue() *sched.Queue { return o.launches[0].Queue }

// ordersOf groups launches by run, as far as the permits go.
func ordersOf(launches []sched.Launch, permits []time.Time) []*order {
	var orders []*order
	for i, permit := range permits {
		at := slices.IndexFunc(orders, func(o *order) bool { return o.launches[0].Run == launches[i].Run })
		if at < 0 {
			at, orders = len(orders), append(orders, &order{})
		}
		orders[at].launches, orders[at].permits = append(orders[at].launches, launches[i]), append(orders[at].permits, permit)
	}
	return orders
}

// launchAll carries out a decision's launches, as fast as the rate limit allows.
// It reports whether another round is due: some were left, or went otherwise than planned.
func (p *pass) launchAll(ctx context.Context, s *snapshot, decision sched.Decision) (again bool, err error) {
	if len(decision.Launches) == 0 {
		return false, nil
	}
	permits, err := p.reserve(ctx, len(decision.Launches), decision.Launches[0].Queue.Fargate, permitHorizon)
	if err != nil || len(permits) == 0 {
		// Other pools have taken the seconds ahead, so an earlier look would only cost calls.
		p.lookAgainIn((permitHorizon - 1) * time.Second)
		return false, err
	}
	orders := ordersOf(decision.Launches, permits)
	var missed sync.Map // of the queues whose later runs would only miss too
	err = p.Parallel(len(orders), len(orders), func(i int) error {
		o := orders[i]
		if err := p.awaitPermit(ctx, o.permits[0]); err != nil {
			return err
		}
		if _, skip := missed.Load(o.queue()); skip {
			return nil
		}
		err := engine.Recover(func() error { return p.fill(ctx, s, o) })
		if o.result.miss != nil {
			missed.Store(o.queue(), true)
		}
		if o.gone = o.gone || errors.Is(err, engine.ErrPanic) || errors.Is(err, store.ErrUnreadable); o.gone {
			p.Log.Fault("", err) // it must not block the rest
			return nil
		}
		return err
	})

	again = decision.More || len(permits) < len(decision.Launches)
	p.handedOver = nil
	for _, o := range orders {
		launched := o.result.launched == len(o.launches) && !o.stays
		if launched || o.gone {
			p.left[o.launches[0].Run] = departure{p.Now(), launched}
		}
		p.handedOver = append(p.handedOver, o.active...)
		p.outcome.Launched = p.outcome.Launched || o.result.launched > 0
		again = again || !launched || o.launches[0].Probe || o.launches[0].Run.Tasks > 1 || p.mayHaveUnlistedRuns(s, o.queue())
	}
	return again, errors.Join(err, p.learn(ctx, s, orders))
}

// mayHaveUnlistedRuns reports whether a queue was read to its end before the index
// had caught up. It probably has by the time that the launches are done.
func (p *pass) mayHaveUnlistedRuns(s *snapshot, q *sched.Queue) bool {
	stored := p.pool.Queue(q.ID)
	return q.Complete && stored.Joins > 1 && s.Now.Since(stored.JoinedAt) < time.Second
}

// fill launches an order's run, if that still waits in its queue.
func (p *pass) fill(ctx context.Context, s *snapshot, o *order) error {
	first := o.launches[0]
	record, err := p.Store.Load(ctx, first.Run.Key)
	if err != nil {
		return err
	}
	queue := record.Run.WaitQueue(record.Plan, p.Now())
	if o.gone = record.Run.Queue != first.Queue.ID || queue == nil || queue.ID != first.Queue.ID; o.gone {
		if record.Run.Queue == first.Queue.ID { // the first release had it in another queue than it belongs in
			return p.Apply(ctx, record, run.Enqueue{})
		}
		return nil
	}
	wanted := record.Run.WantedAlike(record.Plan, p.Now())
	claim := run.Claim{Slots: wanted[:min(len(wanted), len(o.launches))], Share: s.Shares[queue.Share], Demand: first.Demand}
	for i, slot := range claim.Slots {
		// If ECS refused this slot's last request, the steering may have been why.
		var instances []sched.Instance
		if p.Stack.ReserveAfter > 0 && record.Run.Slots[slot].Backoff.RetryableErrors == 0 {
			instances = steerTo(o.launches[i], record.Plan.Option(slot, record.Run.Fallbacks).Placement())
		}
		claim.Steering, o.tried = append(claim.Steering, memberOf(instances)), append(o.tried, idsOf(instances)...)
	}
	o.result, err = p.launch(ctx, record, claim, o.permits)
	if o.gone = err == nil && o.result.miss == nil && o.result.launched == 0 && record.Run.Queue != queue.ID; o.result.launched > 0 {
		o.stays = record.Run.Queue == queue.ID && record.Run.QueueEntry(record.Plan) == first.Run
		for _, use := range record.Run.Uses(record.Plan) {
			o.active = append(o.active, sched.Active{Key: record.Key, Use: use})
		}
	}
	return telemetry.WithRunID(record.Run.ID, err)
}
