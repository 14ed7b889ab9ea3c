package main

import (
	"fmt"
	"slices"
	"time"

	"ecsq/shared/internal/cli/replay"
)

// requestFor returns a request that holds a slot for a span, with more keys.
func requestFor(id string, holds time.Duration, keys string) string {
	return fmt.Sprintf(`{"id":%q,"cluster":%q,"taskDefinition":%q,"command":%s%s}`, id, cluster, definition, job{holds: holds}.sleep(), keys)
}

// chainRow sends runs at once of which each waits for the one before.
func chainRow(length int) func(*bench) error {
	return func(b *bench) error {
		return b.with(setup{}, func(t *trial) error {
			t.startWith(slotsPerInstance, slotsPerInstance)
			var bodies []string
			keys := ""
			for _, j := range drawJobs(b.seed, length) {
				bodies = append(bodies, requestFor(j.id, j.holds, keys))
				keys = fmt.Sprintf(`,"dependsOn":[%q]`, j.id)
			}
			if err := t.complete(bodies); err != nil {
				return err
			}
			gaps := refillDelays(t.launches(), t.stops(), 1)
			b.atMost("runs lost", "%.0f", float64(length-t.succeeded()), 0)
			b.atMost("from one's end to the next one's launch, p99", "%.2f s", replay.Percentile(gaps, 99).Seconds(), 2)
			b.note("  shortest, median and longest", "%.2f s, %.2f s, %.2f s", slices.Min(gaps).Seconds(), replay.Percentile(gaps, 50).Seconds(), slices.Max(gaps).Seconds())
			return nil
		})
	}
}

// A graph is some requests whose largest part has n runs. after is their dependsOn, or empty.
type graph struct {
	name, after string
	// requests also returns how many final statuses there are to wait for.
	requests func(n int, after string) (bodies []string, records int)
}

func counted(n int) string { return fmt.Sprintf(`,"count":%d`, n) }

var graphs = []graph{
	{"one run that all wait for", `,"dependsOn":["first"]`, func(n int, after string) ([]string, int) {
		bodies := []string{requestFor("first", time.Minute, "")}
		for i := range n {
			bodies = append(bodies, requestFor(fmt.Sprint("job-", i), time.Minute, after))
		}
		return bodies, n + 1
	}},
	{"an array that one run waits for", `,"dependsOn":["first"]`, func(n int, after string) ([]string, int) {
		return []string{requestFor("first", time.Minute, counted(n)), requestFor("second", time.Minute, after)}, n + 2
	}},
	{"two arrays, member to member", `,"dependsOn":[{"id":"first","each":true}]`, func(n int, after string) ([]string, int) {
		return []string{requestFor("first", time.Minute, counted(n)), requestFor("second", time.Minute, counted(n)+after)}, 2*n + 2
	}},
}

// graphsRow compares the calls of each graph with those of the same runs without
// dependencies. Each member of an array is a run.
func graphsRow(runs int) func(*bench) error {
	return func(b *bench) error {
		for _, g := range graphs {
			b.note(g.name, "")
			var extra []float64
			for _, n := range []int{runs, runs / 10} {
				without, err := b.graphCalls(g, n, "")
				if err != nil {
					return err
				}
				with, err := b.graphCalls(g, n, g.after)
				if err != nil {
					return err
				}
				b.atMost(fmt.Sprintf("  of %d: AWS calls a run more than %.2f", n, without), "%.2f", with-without, 5)
				extra = append(extra, with-without)
			}
			b.atMost("  growth from the smaller to the larger", "%.2f", extra[0]-extra[1], 0.5)
		}
		return nil
	}
}

// graphCalls returns the AWS calls a run of a graph of size n whose dependsOn is after.
func (b *bench) graphCalls(g graph, n int, after string) (float64, error) {
	return measured(b, setup{}, func(t *trial) (float64, error) {
		t.startWith(max(n/20, 1), slotsPerInstance)
		before := t.TotalCalls()
		bodies, records := g.requests(n, after)
		if err := t.send(bodies...); err != nil {
			return 0, err
		}
		if err := t.finish(records); err != nil {
			return 0, err
		}
		if t.succeeded() != records {
			return 0, fmt.Errorf("%s: %d of %d succeeded", g.name, t.succeeded(), records)
		}
		return per(t.TotalCalls()-before, len(t.tasks())), nil
	})
}

// patienceRow has runs wait for a long one, and counts the calls meanwhile.
func patienceRow(runs int, span time.Duration) func(*bench) error {
	return func(b *bench) error {
		alone, err := b.callsWhileWaiting(0, span)
		if err != nil {
			return err
		}
		awaited, err := b.callsWhileWaiting(runs, span)
		if err != nil {
			return err
		}
		b.atMost(fmt.Sprintf("AWS calls more than the %d with none waiting", alone), "%.0f", float64(awaited-alone), 0)
		return nil
	}
}

// callsWhileWaiting counts the AWS calls of a span in which runs wait for one that is running.
func (b *bench) callsWhileWaiting(runs int, span time.Duration) (int, error) {
	const settle = 20 * time.Minute
	return measured(b, setup{}, func(t *trial) (int, error) {
		t.startWith(500, slotsPerInstance)
		bodies, records := graphs[0].requests(runs, graphs[0].after)
		bodies[0] = requestFor("first", span+2*settle, "")
		if err := t.send(bodies...); err != nil {
			return 0, err
		}
		t.Pass(settle)
		before := t.TotalCalls()
		t.Pass(span)
		calls := t.TotalCalls() - before
		if err := t.finish(records); err != nil {
			return 0, err
		}
		if t.succeeded() != records {
			return 0, fmt.Errorf("%d of %d succeeded", t.succeeded(), records)
		}
		return calls, nil
	})
}
