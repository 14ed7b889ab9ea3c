package main

import (
	"encoding/xml"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func seconds(values ...int) []time.Duration {
	return mapped(values, func(n int) time.Duration { return time.Duration(n) * time.Second })
}

func TestBestPossibleIsFirstComeFirstServed(t *testing.T) {
	// Packed freely, these would take 10 s on two slots.
	jobs := mapped(seconds(4, 6, 10), func(d time.Duration) job { return job{holds: d} })
	for slots, want := range map[int]time.Duration{1: 20 * time.Second, 2: 14 * time.Second, 5: 10 * time.Second} {
		if got := bestPossible(jobs, slots); got != want {
			t.Errorf("on %d slots: %v, want %v", slots, got, want)
		}
	}
}

func TestRefillDelaysPairEachStopWithALaterLaunch(t *testing.T) {
	if diff := cmp.Diff(seconds(1, 4), refillDelays(seconds(0, 0, 11, 24), seconds(20, 10, 30, 40), 2)); diff != "" {
		t.Error(diff)
	}
}

func TestSlotsInUseNeverCountsARefilledSlotTwice(t *testing.T) {
	got := mapped(slotsInUse(seconds(0, 5), seconds(5, 9)), func(s step) int { return s.inUse })
	if diff := cmp.Diff([]int{1, 0, 1, 0}, got); diff != "" {
		t.Error(diff)
	}
}

func TestABillPricesEveryUse(t *testing.T) {
	oneRun := usage{
		writeUnits: 5, indexWriteUnits: 3, readUnits: 8, storedBytes: 2 * gigabyte / 1e6,
		queueRequests: 5, events: 4, invocations: 5, gbSeconds: 0.15, logBytes: 3 * gigabyte / 1e6,
	}
	const want = 3.125 + 1.875 + 1 + 0.9 + 2 + 4 + 1 + 2 + 1.5
	if got := oneRun.times(1e6).total(); math.Abs(got-want) > 0.001 {
		t.Errorf("$%.3f, want $%.3f", got, want)
	}
}

func TestAMetricIsItsNameAndDimensionValues(t *testing.T) {
	line := `{"Stack":"s","Cause":"Throttled","_aws":{"CloudWatchMetrics":[{"Dimensions":[["Stack"],["Stack","Cause"]],"Metrics":[{"Name":"Misses"}]}]}}`
	if diff := cmp.Diff([]string{"Misses Stack=s", "Misses Stack=s Cause=Throttled"}, metricsIn(line)); diff != "" {
		t.Error(diff)
	}
}

func TestAFigurePastItsTargetFailsTheCommand(t *testing.T) {
	var out strings.Builder
	err := (&bench{out: &out}).run([]row{{measure: func(b *bench) error {
		b.atMost("low", "%.0f", 2, 2)
		b.atLeast("high", "%.0f", 1, 2)
		return nil
	}}}, "")
	if err == nil || strings.Count(out.String(), " met\n") != 1 || strings.Count(out.String(), " MISSED\n") != 1 {
		t.Errorf("returned %v after:\n%s", err, &out)
	}
}

func TestAnUnknownRowIsRefused(t *testing.T) {
	if _, err := choose("small,tiny"); err == nil || !strings.Contains(err.Error(), `"tiny"`) {
		t.Errorf("got %v", err)
	}
}

func TestEveryPolicyDrainsATinyBacklog(t *testing.T) {
	const runs, slots = 12, 3
	b, jobs := &bench{out: io.Discard, seed: 1}, drawJobs(1, runs)
	var outcomes []outcome
	for _, plain := range append([]*plainPolicy{nil}, plainPolicies...) {
		o, err := b.drain(plain, jobs, slots)
		if err != nil {
			t.Fatal(err)
		}
		outcomes = append(outcomes, o)
	}
	// No slot frees within three tries.
	if diff := cmp.Diff([]int{0, runs - slots, 0, 0}, mapped(outcomes, func(o outcome) int { return o.lost })); diff != "" {
		t.Errorf("lost: %s", diff)
	}
	if ecsq, retry := outcomes[0], outcomes[2]; ecsq.callsPerRun >= retry.callsPerRun {
		t.Errorf("%.1f calls a run for ecsq, and %.1f for %q", ecsq.callsPerRun, retry.callsPerRun, retry.policy)
	}
	var svg struct {
		Paths []struct{} `xml:"path"`
	}
	err := xml.Unmarshal([]byte(plot("Title", outcomes, slots, bestPossible(jobs, slots))), &svg)
	if err != nil || len(svg.Paths) != 2*len(outcomes) {
		t.Errorf("the plot has %d paths: %v", len(svg.Paths), err)
	}
}
