package main

import (
	"fmt"
	"slices"

	"ecsq/shared/internal/cli/term"
)

// An assumption is something that ecsq or its embedded AWS believes of AWS.
type assumption struct {
	claim string
	// relied is false where ecsq works either way and only the embedded AWS
	// would need correcting.
	relied bool
}

func reliedOn(claim string) assumption { return assumption{claim: claim, relied: true} }

func notReliedOn(claim string) assumption { return assumption{claim: claim} }

var (
	exitCodeArrives = reliedOn("A request becomes a task, and its exit code the run's")
	eventsArrive    = reliedOn("Task events arrive and carry startedBy")
	leaderAddress   = reliedOn("A running task has a private address to give to workers")
	cancelStops     = reliedOn("StopTask is allowed under the ecsq:stack tag condition")
	ownClusterGoes  = reliedOn("The stack can create and delete a run's own cluster")
	waitingRunTried = reliedOn("A run that met an empty cluster waits and is tried again")
	noLoopDetection = notReliedOn("Redelivery does not count towards Lambda's loop detection")

	usableAtOnce     = notReliedOn("A new cluster takes a task at once")
	tokenReplays     = reliedOn("A repeated clientToken returns the same task")
	conflictNames    = notReliedOn("A changed request gets ConflictException with resourceIds")
	listedByStarter  = reliedOn("ListTasks finds a live task by startedBy")
	starterAlone     = notReliedOn("ListTasks refuses startedBy with desiredStatus")
	stoppedListed    = reliedOn("A just-stopped task is listed by family and desiredStatus")
	tokenOutlives    = reliedOn("A clientToken still returns its task after StopTask")
	emptyClusterText = reliedOn("ECS's words for an empty cluster read as a lack of room")
	refusalKeeps     = notReliedOn("A 4xx does not use a clientToken up")
	groupLimit       = notReliedOn("A group may have 255 characters and no more")
	missReplays      = notReliedOn("A reply with no task is replayed for its clientToken")
	createRepeats    = reliedOn("Repeating CreateCluster is harmless")
	createKeepsTags  = notReliedOn("CreateCluster with other tags returns the cluster unchanged")

	redelivers     = reliedOn("A message returns when its changed visibility ends")
	handleIsAnyone = notReliedOn("The newest receipt handle works from another client")
)

type verdict string

const (
	held     verdict = "held"
	broken   verdict = "DID NOT HOLD"
	untested verdict = "not tested"
)

type finding struct {
	assumption
	verdict  verdict
	evidence string
}

func (s *session) record(a assumption, v verdict, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, decided := s.findings[a]; !decided {
		s.findings[a] = finding{assumption: a, verdict: v, evidence: fmt.Sprintf(format, args...)}
		s.out.Linef("  %-12s  %s", v, a.claim)
	}
}

// judge records what was seen, whichever way it went.
func (s *session) judge(a assumption, ok bool, format string, args ...any) {
	v := broken
	if ok {
		v = held
	}
	s.record(a, v, format, args...)
}

// outcome is what a session found, and what it could not remove.
type outcome struct {
	findings []finding
	left     []string
}

func (o outcome) unsafe() bool {
	return slices.ContainsFunc(o.findings, func(f finding) bool { return f.relied && f.verdict == broken })
}

func (o outcome) print(out *term.Printer) {
	counts := map[verdict]int{}
	for _, relied := range []bool{true, false} {
		out.Linef("")
		if relied {
			out.Linef("What ecsq relies on")
		} else {
			out.Linef("What ecsq works without")
		}
		for _, f := range o.findings {
			if f.relied == relied {
				counts[f.verdict]++
				out.Linef("  %-12s  %s", f.verdict, f.claim)
				out.Linef("  %-12s    %s", "", f.evidence)
			}
		}
	}
	out.Linef("")
	out.Linef("%d held, %d did not, %d not tested.", counts[held], counts[broken], counts[untested])
	if o.unsafe() {
		out.Linef("An assumption that ecsq relies on did not hold. Please report it, with this output.")
	}
	for _, left := range o.left {
		out.Linef("LEFT BEHIND: %s", left)
	}
	if len(o.left) == 0 {
		out.Linef("No task, cluster or queue is left.")
	}
}
