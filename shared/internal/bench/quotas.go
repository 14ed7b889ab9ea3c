package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
)

// burstRow presses on DynamoDB's limit for one partition key.
func burstRow(runs, clusters int) func(*bench) error {
	return func(b *bench) error {
		return b.with(setup{}, func(t *trial) error {
			jobs := drawJobs(b.seed, runs)
			for i := range jobs {
				if clusters > 1 {
					jobs[i].cluster = fmt.Sprint(cluster, "-", i%clusters)
				}
				if i < clusters {
					t.ECS.AddCluster(localecs.Cluster{Name: jobs[i].clusterName()})
				}
			}
			if _, err := b.burstAndCancel(t, jobs); err != nil {
				return err
			}
			err := t.finish(len(t.ended) - t.succeeded() + runs)
			load := t.Dynamo.Load()
			b.atMost("  runs lost", "%.0f", float64(runs-t.succeeded()), 0)
			b.note("  all ended after; AWS calls a run", "%v; %.1f", t.Clock.Now().Sub(t.began).Round(time.Second), per(t.TotalCalls(), runs))
			if clusters > 1 {
				b.atMost("  AWS calls a run", "%.1f", per(t.TotalCalls(), runs), 30)
			}
			b.note("  most write units asked of one key in a second", "%.0f, of %s", load.PeakWriteUnits, load.PeakKey)
			b.note("  DynamoDB and PutEvents calls throttled", "%d, %d", load.Throttled, t.Events.Throttled())
			return err
		})
	}
}

func limitRow(runs, limit int) func(*bench) error {
	return func(b *bench) error {
		return b.with(setup{}, func(t *trial) error {
			jobs := drawJobs(b.seed, runs)
			key := fmt.Sprintf(`{"limit":{"key":"db","max":%d},`, limit)
			limited := func(j job) string { return strings.Replace(j.onFargate(), "{", key, 1) }
			if err := t.complete(mapped(jobs, limited)); err != nil {
				return err
			}
			b.atMost("runs lost", "%.0f", float64(runs-t.succeeded()), 0)
			inUse := mapped(slotsInUse(t.launches(), t.stops()), func(s step) int { return s.inUse })
			b.atMost("most tasks at once", "%.0f", float64(slices.Max(inUse)), float64(limit))
			b.atMost("AWS calls a run", "%.1f", per(t.TotalCalls(), runs), 40)
			b.note("time against the best possible", "%.3f", ratio(slices.Max(t.stops()), bestPossible(jobs, limit)))
			return nil
		})
	}
}

// cancelsRow cancels running runs as the command line does, while a new one comes each second.
func cancelsRow(runs int) func(*bench) error {
	const mostNewRuns = 300
	return func(b *bench) error {
		return b.with(setup{}, func(t *trial) error {
			jobs := drawJobs(b.seed, runs)
			for i := range jobs {
				jobs[i].holds = 48 * time.Hour
			}
			if err := errors.Join(t.send(mapped(jobs, job.onFargate)...), t.untilLaunched(runs)); err != nil {
				return err
			}
			t.Pass(10 * time.Second)
			t.began = t.Clock.Now()
			failures := make([]error, runs)
			t.Clock.Parallel(runs, 10, func(i int) { failures[i] = t.cancel(jobs[i].id, "WakeQueueUrl", "QueueUrl") })
			sent := map[string]time.Time{}
			err := t.passUntil("the cancels acted", func() bool {
				if len(sent) < mostNewRuns {
					id := fmt.Sprint("new-", len(sent))
					sent[id] = t.Clock.Now()
					failures = append(failures, t.send(job{id: id, holds: 48 * time.Hour}.onFargate()))
				}
				return len(t.ended) >= runs
			})
			took := t.Clock.Now().Sub(t.began)
			failures = append(failures, err, t.untilLaunched(runs+len(sent)))
			if err := errors.Join(failures...); err != nil {
				return err
			}
			var longest time.Duration
			for _, task := range t.ECS.Tasks()[runs:] {
				longest = max(longest, task.PlacedAt.Sub(sent[task.Env["ECSQ_RUN_ID"]]))
			}
			calls := t.ECS.Counts()
			b.note("all have ended after", "%.0f s", took.Seconds())
			b.atMost("runs that did not end CANCELLED", "%.0f", float64(runs-t.endedAs(run.Cancelled)), 0)
			b.atMost(fmt.Sprintf("of %d StopTask calls, throttled", calls.StopTask), "%.1f%%", 100*per(calls.ThrottledStopTask, calls.StopTask), 5)
			b.atMost("longest wait of a new run meanwhile", "%.1f s", longest.Seconds(), 30)
			return nil
		})
	}
}

// familyRow measures intake alone: the cluster has no room.
func familyRow(runs int) func(*bench) error {
	return func(b *bench) error {
		return b.with(setup{}, func(t *trial) error {
			if err := t.burst(mapped(drawJobs(b.seed, runs), job.onInstances)); err != nil {
				return err
			}
			err := t.passUntil("all runs were stored", func() bool {
				t.Pass(14 * time.Second) // counting takes long
				return t.storedRuns() >= runs
			})
			calls := t.ECS.Counts()
			b.note("all are stored within", "%.0f s", t.Clock.Now().Sub(t.began).Seconds())
			b.atMost(fmt.Sprintf("of %d DescribeTaskDefinition calls, throttled", calls.DescribeTaskDefinition), "%.0f", float64(calls.ThrottledDescribeTaskDefinition), 50)
			b.atMost("runs refused", "%.0f", float64(len(t.ended)), 0)
			return err
		})
	}
}

func (t *trial) storedRuns() int {
	count := 0
	for _, item := range t.Dynamo.Items(t.Stack.Outputs["TableName"]) {
		if item["sk"].S == "run" {
			count++
		}
	}
	return count
}
