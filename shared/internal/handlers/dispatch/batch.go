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

// start is one run that a decision says may start: its launches, each with a permit.
type start struct {
	launches []sched.Launch
	permits  []time.Time
}

func (st start) entry() run.QueueEntry { return st.launches[0].Run }
func (st start) queue() *sched.Queue   { return st.launches[0].Queue }
func (st start) isProbe() bool         { return st.launches[0].Probe }

// outcome is what happened to a run that was to start.
type outcome int

const (
	// stillWaiting is a run that was not tried, had trouble of its own, or wants further tasks.
	stillWaiting outcome = iota
	// launched is a run that got all its tasks, and so left its queue.
	launched
	// missed is a run that was turned away, as those behind it would be.
	missed
	// leftQueue is a run that is no longer in its queue for another reason, or cannot be read.
	leftQueue
)

// startResult is what came of a start.
type startResult struct {
	outcome outcome
	launch  launchResult
	// tried are the instances that ECS was steered to, or nil if it was not.
	tried []string
	// active is what the run uses, if it got a task.
	active []sched.Active
}

// startsOf groups launches by run, as far as the permits go.
func startsOf(launches []sched.Launch, permits []time.Time) []start {
	var starts []start
	for i, permit := range permits {
		launch := launches[i]
		at := slices.IndexFunc(starts, func(st start) bool { return st.entry() == launch.Run })
		if at < 0 {
			at = len(starts)
			starts = append(starts, start{})
		}
		starts[at].launches = append(starts[at].launches, launch)
		starts[at].permits = append(starts[at].permits, permit)
	}
	return starts
}

// launchAll carries out a decision's launches, as fast as the rate limit allows.
// It reports whether another round is due: some were left, or went otherwise than planned.
func (p *pass) launchAll(ctx context.Context, s *snapshot, decision sched.Decision) (again bool, err error) {
	if len(decision.Launches) == 0 {
		return false, nil
	}
	cost := costOf(decision.Launches[0].Queue.Fargate)
	permits, err := p.limiter.reserve(ctx, len(decision.Launches), cost, permitHorizon)
	if err != nil || len(permits) == 0 {
		// Other pools have taken the seconds ahead, so an earlier look would only cost calls.
		p.lookAgainIn((permitHorizon - 1) * time.Second)
		return false, err
	}

	starts := startsOf(decision.Launches, permits)
	results, startErr := p.startAll(ctx, s, starts)
	p.remember(starts, results)

	someLeft := decision.More || len(permits) < len(decision.Launches)
	again = someLeft || p.outdatesSnapshot(s, starts, results)
	return again, errors.Join(startErr, p.learn(ctx, s, starts, results))
}

// startAll starts runs side by side, each when its first permit is due. It returns
// a result for each, also with an error.
func (p *pass) startAll(ctx context.Context, s *snapshot, starts []start) ([]startResult, error) {
	results := make([]startResult, len(starts))
	var missedQueues sync.Map
	err := p.engine.Parallel(len(starts), len(starts), func(i int) error {
		st := starts[i]
		if err := p.limiter.await(ctx, st.permits[0]); err != nil {
			return err
		}
		if _, ok := missedQueues.Load(st.queue()); ok {
			return nil // it would only miss too
		}
		result, err := p.startOrSetAside(ctx, s, st)
		results[i] = result
		if result.launch.miss != nil {
			missedQueues.Store(st.queue(), true)
		}
		return err
	})
	return results, err
}

// startOrSetAside is startRun, but a broken run counts as having left its queue,
// so that it does not block the rest. The errors of a run that has left are only logged.
func (p *pass) startOrSetAside(ctx context.Context, s *snapshot, st start) (startResult, error) {
	var result startResult
	err := engine.Recover(func() (err error) {
		result, err = p.startRun(ctx, s, st)
		return err
	})
	if errors.Is(err, engine.ErrPanic) || errors.Is(err, store.ErrUnreadable) {
		result.outcome = leftQueue
	}
	if result.outcome == leftQueue {
		p.engine.Log.Fault("", err)
		return result, nil
	}
	return result, err
}

// startRun launches a run, if its record agrees that it waits in the queue.
func (p *pass) startRun(ctx context.Context, s *snapshot, st start) (startResult, error) {
	record, err := p.engine.Store.Load(ctx, st.entry().Key)
	if err != nil {
		return startResult{}, err
	}
	if record.Run.Queue != st.queue().ID {
		return startResult{outcome: leftQueue}, nil
	}
	belongsIn := record.Run.WaitQueue(record.Plan, p.engine.Now())
	if belongsIn == nil || belongsIn.ID != st.queue().ID {
		// The first release chose queues otherwise, so move the run.
		return startResult{outcome: leftQueue}, p.engine.Apply(ctx, record, run.Enqueue{})
	}

	claim, tried := p.claimFor(record, st, s.Shares[belongsIn.Share])
	launch, err := p.launcher.launch(ctx, record, claim, st.permits)
	result := startResult{launch: launch, tried: tried}
	if err != nil {
		return result, telemetry.WithRunID(record.Run.ID, err)
	}
	result.outcome = outcomeOf(record, st, launch)
	if launch.tasks > 0 {
		result.active = activeOf(record)
	}
	return result, nil
}

// claimFor returns the claim on the slots that a start is for, and the ids of the
// instances that it steers them to.
func (p *pass) claimFor(record *store.Record, st start, share run.Share) (claim run.Claim, tried []string) {
	wanted := record.Run.WantedAlike(record.Plan, p.engine.Now())
	claim = run.Claim{
		Slots:  wanted[:min(len(wanted), len(st.launches))],
		Share:  share,
		Demand: st.launches[0].Demand,
	}
	for i, slot := range claim.Slots {
		// If ECS refused this slot's last request, the steering may have been why.
		refusedBefore := record.Run.Slots[slot].Backoff.RetryableErrors > 0
		var instances []sched.Instance
		if p.engine.Stack.ReserveAfter > 0 && !refusedBefore {
			option := record.Plan.Option(slot, record.Run.Fallbacks)
			instances = steerTo(st.launches[i], option.Placement())
		}
		claim.Steering = append(claim.Steering, memberOf(instances))
		tried = append(tried, idsOf(instances)...)
	}
	return claim, tried
}

// outcomeOf says what a launch has done to its run, whose record holds the answers.
func outcomeOf(record *store.Record, st start, launch launchResult) outcome {
	inQueue := record.Run.Queue == st.queue().ID
	switch {
	case launch.miss != nil:
		return missed
	case launch.tasks == 0 && !inQueue:
		return leftQueue
	case launch.tasks < len(st.launches):
		return stillWaiting
	case inQueue && record.Run.QueueEntry(record.Plan) == st.entry():
		return stillWaiting // the same entry now stands for its next role, which is alike
	default:
		return launched
	}
}

func activeOf(record *store.Record) []sched.Active {
	var active []sched.Active
	for _, use := range record.Run.Uses(record.Plan) {
		active = append(active, sched.Active{Key: record.Key, Use: use})
	}
	return active
}

// remember keeps what a round has done for the next, since the index lags.
func (p *pass) remember(starts []start, results []startResult) {
	p.justLaunched = nil
	for i, result := range results {
		if result.outcome == launched || result.outcome == leftQueue {
			p.left[starts[i].entry()] = departure{at: p.engine.Now(), launched: result.outcome == launched}
		}
		if result.launch.tasks > 0 {
			p.outcome.Launched = true
		}
		p.justLaunched = append(p.justLaunched, result.active...)
	}
}

// outdatesSnapshot reports whether a new snapshot might let more start.
func (p *pass) outdatesSnapshot(s *snapshot, starts []start, results []startResult) bool {
	for i, st := range starts {
		if results[i].outcome != launched {
			return true
		}
		othersMayFollow := st.isProbe() || st.entry().Tasks > 1
		if othersMayFollow || p.mayHaveUnlistedRuns(s, st.queue()) {
			return true
		}
	}
	return false
}

// mayHaveUnlistedRuns reports whether a queue was read to its end before the index
// had caught up. It probably has by the time that the launches are done.
func (p *pass) mayHaveUnlistedRuns(s *snapshot, q *sched.Queue) bool {
	stored := p.pool.Queue(q.ID)
	return q.Complete && stored.Joins > 1 && s.Now.Since(stored.JoinedAt) < time.Second
}
