// Package replaytest draws workloads whose right result is known, for tests and the benchmark.
//
// Most have a cluster that is crowded with small runs: one slot of 1 vCPU and 4 GB, for
// 10 to 30 minutes. An instance has four slots.
package replaytest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
)

const (
	slotsPerInstance = 4
	// runsPerHour is for one slot, since a run's time averages 20 minutes.
	runsPerHour = 3
	// watched starts the ids of the runs whose waits a case is about.
	watched = "watched"
)

// Case is a workload and its cluster.
type Case struct {
	Name    string
	Runs    []replay.Run
	Options replay.Options
	// Figure says what Measure returns, which is right up to Most.
	Figure string
	Most   float64

	measure func([]replay.Outcome) float64
}

// Measure returns the case's figure, or an error unless all runs succeeded with no task given back.
func (c Case) Measure(result replay.Result) (float64, error) {
	for _, o := range result.Outcomes {
		if o.Status != run.Succeeded {
			return 0, fmt.Errorf("run %s ended %s (%s): %s", o.ID, o.Status, o.Reason, o.Message)
		}
	}
	if result.GivenBack > 0 {
		return 0, fmt.Errorf("%d tasks were given back", result.GivenBack)
	}
	return c.measure(result.Outcomes), nil
}

// Crowded returns each kind of case at two sizes.
func Crowded(seed uint64) []Case {
	d := drawer{random: rand.New(rand.NewPCG(seed, 5))}
	return []Case{
		d.manyLarge(10), d.manyLarge(6),
		d.atMaximum(4), d.atMaximum(7),
		d.twoShares(10), d.twoShares(13),
		Outbid(1), Outbid(3),
		scattered(4), scattered(8),
		d.gang(6, 9), d.gang(10, 17),
	}
}

func slots(n int) localecs.Resources { return localecs.Resources{CPU: n * 1024, Memory: n * 4096} }

func cluster(instances int) replay.Options {
	return replay.Options{Instances: instances, Instance: slots(slotsPerInstance)}
}

// copies returns n runs like one, with a number after its id.
func copies(n int, like replay.Run) []replay.Run {
	runs := make([]replay.Run, n)
	for i := range runs {
		runs[i] = like
		runs[i].ID = fmt.Sprint(like.ID, "-", i)
	}
	return runs
}

// longestWait returns a measure of the watched runs, in a unit.
func longestWait(unit time.Duration) func([]replay.Outcome) float64 {
	return func(outcomes []replay.Outcome) float64 {
		var longest time.Duration
		for _, o := range outcomes {
			if strings.HasPrefix(o.ID, watched) {
				longest = max(longest, o.Wait())
			}
		}
		return float64(longest) / float64(unit)
	}
}

type drawer struct{ random *rand.Rand }

// timed is copies, each for 10 to 30 minutes.
func (d drawer) timed(n int, like replay.Run) []replay.Run {
	runs := copies(n, like)
	for i := range runs {
		runs[i].Holds = time.Duration(600+d.random.IntN(1201)) * time.Second
	}
	return runs
}

// crowd returns small runs that fill a cluster from 0, and more that arrive a little
// later and would keep it full for some hours.
func (d drawer) crowd(instances int, later time.Duration, hours int) []replay.Run {
	all := instances * slotsPerInstance
	early := d.timed(all, replay.Run{ID: "early", Size: slots(1)})
	late := d.timed(all*runsPerHour*hours, replay.Run{ID: "late", Arrives: later, Size: slots(1)})
	return append(early, late...)
}

// manyLarge has long runs for four in five instances, so a hold must avoid those that
// such runs were just given.
func (d drawer) manyLarge(instances int) Case {
	large := copies(instances*4/5, replay.Run{ID: watched, Arrives: time.Minute, Holds: 6 * time.Hour, Size: slots(slotsPerInstance)})
	return Case{
		Name:    fmt.Sprintf("%d long runs of a whole instance, on %d", len(large), instances),
		Runs:    append(d.crowd(instances, 2*time.Minute, 2), large...),
		Options: cluster(instances),
		Figure:  "minutes until the last starts",
		Most:    120,
		measure: longestWait(time.Minute),
	}
}

// atMaximum has managed scaling that can add nothing.
func (d drawer) atMaximum(instances int) Case {
	large := replay.Run{ID: watched, Arrives: 5 * time.Minute, Holds: 10 * time.Minute, Size: slots(slotsPerInstance), Priority: 100}
	options := cluster(instances)
	options.ManagedScaling = true
	return Case{
		Name:    fmt.Sprintf("An urgent run of a whole instance, on %d that can't scale", instances),
		Runs:    append(d.crowd(instances, 10*time.Second, 2), large),
		Options: options,
		Figure:  "minutes until it starts",
		Most:    35,
		measure: longestWait(time.Minute),
	}
}

func (d drawer) gang(instances, tasks int) Case {
	gang := replay.Run{ID: watched, Arrives: time.Minute, Holds: 10 * time.Minute, Size: slots(tasks), Tasks: tasks, Priority: 100}
	return Case{
		Name:    fmt.Sprintf("An urgent run of %d tasks, on %d instances", tasks, instances),
		Runs:    append(d.crowd(instances, 2*time.Minute, 1), gang),
		Options: cluster(instances),
		Figure:  "minutes until it starts",
		Most:    35,
		measure: longestWait(time.Minute),
	}
}

// twoShares gives each of two equal shares work for two thirds of the cluster, for six hours.
func (d drawer) twoShares(instances int) Case {
	wholeRuns := instances * runsPerHour * 4
	small := d.timed(wholeRuns*slotsPerInstance, replay.Run{ID: "small", Share: "small", Size: slots(1)})
	large := d.timed(wholeRuns, replay.Run{ID: "large", Share: "large", Arrives: time.Minute, Size: slots(slotsPerInstance)})
	return Case{
		Name:    fmt.Sprintf("Equal shares of small runs and of whole instances, on %d", instances),
		Runs:    append(small, large...),
		Options: cluster(instances),
		Figure:  "the greater share's % of use, hours 2 to 6",
		Most:    55,
		measure: greaterUse,
	}
}

func greaterUse(outcomes []replay.Outcome) float64 {
	clamp := func(at time.Duration) time.Duration { return min(max(at, time.Hour), 6*time.Hour) }
	used := map[string]float64{}
	for _, o := range outcomes {
		held := clamp(o.Finished) - clamp(o.Started)
		used[o.Share] += float64(o.Size.CPU) * held.Hours()
	}
	return 100 * max(used["small"], used["large"]) / (used["small"] + used["large"])
}

// Outbid has one free slot, which one share's priority must not keep from another share.
func Outbid(instances int) Case {
	runs := copies(instances*slotsPerInstance-1, replay.Run{ID: "long", Share: "b", Holds: time.Hour, Size: slots(1)})
	runs = append(runs,
		replay.Run{ID: "large", Share: "a", Arrives: time.Minute, Holds: 10 * time.Minute, Size: slots(slotsPerInstance), Priority: 1000},
		replay.Run{ID: watched, Share: "b", Arrives: 90 * time.Second, Holds: time.Minute, Size: slots(1)},
	)
	return Case{
		Name:    fmt.Sprintf("A short run behind another share's priority, on %d slots", instances*slotsPerInstance),
		Runs:    runs,
		Options: cluster(instances),
		Figure:  "seconds until it starts",
		Most:    5,
		measure: longestWait(time.Second),
	}
}

// scattered has two instances. By memory, the later runs of one GPU fit tightest on
// the instance whose GPUs are all free, which a run will want whole.
func scattered(gpus int) Case {
	const holds = 50 * time.Minute
	memory := gpus * 4096
	size := func(memory, gpus int) localecs.Resources {
		return localecs.Resources{CPU: 1024, Memory: memory, GPU: gpus}
	}
	runs := []replay.Run{
		{ID: "first", Holds: holds, Size: size(memory/2, 1)},
		{ID: "no-gpu", Arrives: 5 * time.Second, Holds: holds, Size: size(memory*3/4, 0)},
		{ID: watched, Arrives: 20 * time.Second, Holds: 100 * time.Second, Size: size(2048, gpus)},
	}
	later := copies(gpus/4, replay.Run{ID: "later", Arrives: 10 * time.Second, Holds: holds, Size: size(2048, 1)})
	return Case{
		Name:    fmt.Sprintf("A run of all %d GPUs of an instance, after runs of one", gpus),
		Runs:    append(runs, later...),
		Options: replay.Options{Instances: 2, Instance: localecs.Resources{CPU: 16384, Memory: memory, GPU: gpus}},
		Figure:  "seconds until it starts",
		Most:    5,
		measure: longestWait(time.Second),
	}
}
