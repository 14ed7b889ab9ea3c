package main

import (
	"slices"
	"time"

	"ecsq/shared/internal/cli/replay"
)

// outcome is how one policy got through a backlog.
type outcome struct {
	policy          string
	lost            int
	callsPerRun     float64
	launches, stops []time.Duration
}

func (o outcome) took() time.Duration { return slices.Max(o.stops) }

// drain sends all jobs to a cluster, for a plain policy or, with nil, for ecsq.
func (b *bench) drain(plain *plainPolicy, jobs []job, slots int) (o outcome, err error) {
	err = b.with(setup{plain: plain}, func(t *trial) error {
		t.startWith(slots, slotsPerInstance)
		err := t.send(mapped(jobs, job.onInstances)...)
		if err != nil {
			return err
		}
		if plain == nil {
			err = t.finish(len(jobs))
			o.policy = "ecsq"
			o.lost = len(jobs) - t.succeeded()
		} else {
			err = t.untilDrained(len(jobs))
			o.policy = plain.name
			o.lost = len(jobs) - t.stopped
		}
		o.callsPerRun = per(t.ECS.Counts().RunTask, len(jobs))
		o.launches = t.launches()
		o.stops = t.stops()
		return err
	})
	return o, err
}

// untilDrained lets time pass until a plain policy has run or lost so many requests.
func (t *trial) untilDrained(requests int) error {
	deadLetters := t.Stack.Outputs["DeadLetterQueueUrl"]
	return t.passUntil("the queue drained", func() bool {
		return t.stopped+t.dropped+len(t.SQS.Messages(deadLetters)) >= requests
	})
}

func backlogRow(runs, slots int) func(*bench) error {
	return func(b *bench) error {
		jobs := drawJobs(b.seed, runs)
		best := bestPossible(jobs, slots).Seconds()
		o, err := b.drain(nil, jobs, slots)
		if err != nil {
			return err
		}
		idle := refillDelays(o.launches, o.stops, slots)
		b.note("best possible, and ecsq", "%.0f s, %.0f s", best, o.took().Seconds())
		b.atMost("runs lost", "%.0f", float64(o.lost), 0)
		b.atMost("time against the best possible", "%.3f", o.took().Seconds()/best, 1.03)
		b.atMost("RunTask calls a run", "%.3f", o.callsPerRun, 1.2)
		b.atMost("from a freed slot to the next launch, p99", "%.2f s", replay.Percentile(idle, 99).Seconds(), 2)
		b.note("  median, and longest", "%.2f s, %.2f s", replay.Percentile(idle, 50).Seconds(), replay.Percentile(idle, 100).Seconds())
		if !b.plain {
			return nil
		}
		for _, plain := range plainPolicies {
			o, err := b.drain(plain, jobs, slots)
			if err != nil {
				return err
			}
			if o.lost > 0 { // its time is that of less work
				b.note(o.policy, "%d lost, %.1f calls a run", o.lost, o.callsPerRun)
			} else {
				b.note(o.policy, "0 lost, %.1f calls a run, %.3f × best", o.callsPerRun, o.took().Seconds()/best)
			}
		}
		return nil
	}
}
