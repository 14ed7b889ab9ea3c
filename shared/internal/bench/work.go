package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ecsq/shared/internal/local/sandbox"
)

const (
	cluster    = "batch"
	definition = "job"
	// pending is how long a task of the embedded ECS takes to start.
	pending = time.Second
)

// A job holds so many slots for so long, its start included.
type job struct {
	id    string
	slots int
	holds time.Duration
	// cluster is empty for the usual one.
	cluster string
}

func (j job) clusterName() string { return cmp.Or(j.cluster, cluster) }

// drawJobs returns n jobs of one slot and 30 to 90 seconds.
func drawJobs(seed uint64, n int) []job {
	random := rand.New(rand.NewPCG(seed, 1))
	jobs := make([]job, n)
	for i := range jobs {
		jobs[i] = job{id: fmt.Sprint("job-", i), slots: 1, holds: time.Duration(30_000+random.IntN(60_001)) * time.Millisecond}
	}
	return jobs
}

func (j job) sleep() string { return fmt.Sprintf(`["sleep","%.3f"]`, (j.holds - pending).Seconds()) }

// onInstances returns the job as a RunTask request, which every policy reads.
func (j job) onInstances() string {
	size := ""
	if j.slots > 1 {
		size = fmt.Sprintf(`,"cpu":%d,"memory":%d`, j.slots*sandbox.Slot.CPU, j.slots*sandbox.Slot.Memory)
	}
	return fmt.Sprintf(`{"clientToken":%q,"cluster":%q,"taskDefinition":%q,"overrides":{"containerOverrides":[{"name":"app","command":%s%s}]}}`,
		j.id, j.clusterName(), definition, j.sleep(), size)
}

// onFargate returns the job in the short form.
func (j job) onFargate() string {
	return fmt.Sprintf(`{"id":%q,"cluster":%q,"image":"example/app","command":%s}`, j.id, j.clusterName(), j.sleep())
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// bestPossible returns how long jobs of one slot take first come, first served
// with no delay at all.
func bestPossible(jobs []job, slots int) time.Duration {
	freeAt := make([]time.Duration, slots)
	for _, j := range jobs {
		freeAt[slices.Index(freeAt, slices.Min(freeAt))] += j.holds
	}
	return slices.Max(freeAt)
}

// refillDelays returns how long each freed slot stood idle, for tasks of one
// slot that all waited from the start. The slot that freed first is refilled first.
func refillDelays(launches, stops []time.Duration, slots int) []time.Duration {
	launches = slices.Sorted(slices.Values(launches))
	stops = slices.Sorted(slices.Values(stops))
	var delays []time.Duration
	for i := slots; i < len(launches); i++ {
		delays = append(delays, launches[i]-stops[i-slots])
	}
	return delays
}

// percentApart returns by how much the larger of two figures exceeds the smaller.
func percentApart(a, b float64) float64 { return 100 * (max(a, b)/min(a, b) - 1) }
