// Package sim runs the real handlers on the embedded AWS with random work and
// random faults. It then checks the tasks that really ran against the promises
// in docs/guarantees.md. With the same code, a seed always gives the same result.
package sim

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localsqs"
	"ecsq/shared/internal/local/sandbox"
)

// Parameters are those of the simulated stack.
var Parameters = map[string]string{"AllowedClusters": "batch,scaling,default," + scratch}

// Options say which simulation to run, and how to observe it.
type Options struct {
	Seed uint64
	// Trace, if set, gets a line for everything that happens.
	Trace io.Writer
	// Prepare, if set, sees the stack just before the simulation starts.
	Prepare func(*sandbox.Sandbox)
}

// Result is what a simulation found.
type Result struct {
	// Violations are the broken promises.
	Violations []string
	// Seen counts the faults injected, the outcomes, and the runs, tasks and calls.
	Seen map[string]int
}

const (
	// Work arrives during busyTime, and faults are injected for faultTime.
	busyTime  = 2 * time.Minute
	faultTime = 6 * time.Minute
	// settleTime is how long a healthy stack gets to finish and clean up.
	settleTime = 4 * time.Hour
)

// simulation is the state of one call of Play.
type simulation struct {
	*sandbox.Sandbox
	// random is separate from the embedded AWS's, which the handlers draw on,
	// so a change to the handlers does not change the jobs of a seed.
	random *rand.Rand
	start  time.Time
	trace  io.Writer

	jobs      []*job
	instances []instance
	faults    faultPlan
	watch     watch
	wrapped   *wrapped
	Result
}

// Play runs one simulation.
func Play(options Options) Result {
	parameters := maps.Clone(Parameters)
	parameters["ReserveAfterSeconds"] = []string{"0", "20", "20", "600"}[options.Seed%4]
	box, err := sandbox.New(localaws.Options{Seed: options.Seed, DiscardFunctionLogs: options.Trace == nil}, parameters)
	if err != nil {
		return Result{Violations: []string{err.Error()}}
	}
	defer box.Close()
	s := &simulation{
		Sandbox: box,
		random:  rand.New(rand.NewPCG(options.Seed, 1)),
		trace:   options.Trace,
		Result:  Result{Seen: map[string]int{}},
	}
	if err := s.setUp(); err != nil {
		return Result{Violations: []string{err.Error()}}
	}
	s.start = s.Clock.Now()
	s.drawJobs()
	s.planCluster()
	s.startWatching()
	s.planFaults()
	s.planLeases()
	s.planUpdates()
	s.planWrapped()
	if options.Prepare != nil {
		options.Prepare(box)
	}

	s.Pass(s.faults.clearsAt.Sub(s.start))
	s.tracef("the faults stop")
	end := s.Clock.Now().Add(settleTime)
	for !s.quiet() && s.Clock.Now().Before(end) {
		s.Pass(30 * time.Second)
		s.checkIdleRoom()
	}
	s.checkEnd()
	return s.Result
}

// quiet reports whether the stack has nothing left to do.
func (s *simulation) quiet() bool {
	return len(s.queued()) == 0 && len(s.Leftovers()) == 0 && len(s.wrappedLeft()) == 0
}

// queued returns the messages in the stack's request queue.
func (s *simulation) queued() []localsqs.Message {
	return s.SQS.Messages(s.Stack.Outputs["QueueUrl"])
}

func (s *simulation) tracef(format string, args ...any) {
	if s.trace != nil {
		elapsed := s.Clock.Now().Sub(s.start).Round(time.Millisecond)
		fmt.Fprintf(s.trace, "%12s  %s\n", elapsed, fmt.Sprintf(format, args...))
	}
}

func (s *simulation) violate(promise, format string, args ...any) {
	violation := promise + ": " + fmt.Sprintf(format, args...)
	s.tracef("BROKEN %s", violation)
	s.Violations = append(s.Violations, violation)
}

func (s *simulation) chance(p float64) bool { return s.random.Float64() < p }

// upTo returns a duration below d.
func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d))).Truncate(time.Millisecond)
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.random.IntN(len(choices))] }
