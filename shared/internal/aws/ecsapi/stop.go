package ecsapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"ecsq/shared/internal/core/run"
)

var (
	// startError is how ECS begins to say that a container never ran.
	startError = regexp.MustCompile(`cannotpull|cannotcreate|cannotstart|resourceinitializationerror|containerruntime`)

	// hopelessStart lists what no relaunch heals. Any other failure to start gets
	// startRetries: a wasted relaunch costs less than a lost run.
	hopelessStart = regexp.MustCompile(strings.Join([]string{
		// No such image.
		`cannotpull[^;]*(not found|manifest unknown|does not exist|invalid reference format|no match for platform|no matching manifest)`,
		// No such secret, environment file or log group.
		`resourcenotfoundexception|parameternotfound|invalid (ssm )?parameters|did not contain json key|nosuchkey|nosuchbucket`,
		// No such executable.
		`executable file not found|exec format error|\bexec:[^;]*(no such file|permission denied|is a directory)`,
		// Access denied.
		`access ?denied|not authorized|unauthorized|403 forbidden`,
		`outofmemoryerror`,
	}, "|"))

	// passingFault wins over hopelessStart: a registry that times out also "fails
	// to resolve", and a host that lost a layer also says "not found".
	passingFault = regexp.MustCompile(`timeout|timed out|too ?many ?requests|rate exceeded|throttl|internalerror|connection re(set|fused)|content digest`)
)

// dockerStartFailure is the exit code that Docker makes up for a container that it could not start.
const dockerStartFailure = 128

// unplacedPrefix goes before a placement failure in a stopped task's reason.
const unplacedPrefix = "TaskFailedToStart: "

// stop says how a stopped task ended.
func (t *TaskState) stop() *run.Stop {
	words := t.stopWords()
	stop := &run.Stop{Message: clip(words)}
	for _, c := range t.Containers {
		container := c.result()
		if t.neverRan(c) {
			container.ExitCode = nil // it is not the program's
		}
		stop.Containers = append(stop.Containers, container)
	}
	shortage := match(strings.TrimPrefix(words, unplacedPrefix))
	switch {
	case t.evicted(words):
		stop.Cause = run.Evicted
	case t.StopCode == "UserInitiated" && strings.HasPrefix(words, stopPrefix):
		stop.Cause = run.StoppedByUs
	case t.StopCode == "UserInitiated":
		stop.Cause = run.StoppedByOther
	case !t.failedToStart(words):
		stop.Cause = run.Exited
	case shortage.outcome == run.Shortage:
		stop.Cause = run.NeverPlaced
		stop.Shortage = shortage.cause
		stop.Message = shortage.explain(words)
	default:
		stop.Cause = startCause(withoutNames(words))
	}
	return stop
}

// stopWords joins the reasons of the task and of its containers, each once.
func (t *TaskState) stopWords() string {
	said := []string{cmp.Or(t.StoppedReason, t.StopCode, "ECS gave no reason")}
	for _, c := range t.Containers {
		if c.Reason != "" && !slices.Contains(said, c.Reason) {
			said = append(said, c.Reason)
		}
	}
	return strings.Join(said, "; ")
}

func (t *TaskState) evicted(words string) bool {
	codes := []string{"SpotInterruption", "TerminationNotice", "InfrastructureHealth", "ServiceSchedulerInitiated"}
	return slices.Contains(codes, t.StopCode) ||
		mentions(words, "spot task was interrupted", "host ec2 (instance", "container instance deregistration forced")
}

func (t *TaskState) failedToStart(words string) bool {
	if t.StopCode == "TaskFailedToStart" || strings.HasPrefix(words, unplacedPrefix) {
		return true
	}
	if slices.ContainsFunc(t.Containers, t.neverRan) {
		return true
	}
	anyExited := slices.ContainsFunc(t.Containers, func(c containerState) bool { return c.ExitCode != nil })
	return !anyExited && startError.MatchString(withoutNames(words))
}

// neverRan reports whether a container has an exit code although its program never started.
func (t *TaskState) neverRan(c containerState) bool {
	if c.ExitCode == nil || !t.StartedAt.IsZero() {
		return false
	}
	return *c.ExitCode == dockerStartFailure || startError.MatchString(withoutNames(c.Reason))
}

func (c containerState) result() run.Container {
	return run.Container{
		Name:        c.Name,
		ExitCode:    c.ExitCode,
		OutOfMemory: mentions(c.Reason, "outofmemory"),
		Message:     clip(c.Reason),
	}
}

// startCause says whether another launch might start where this one did not.
func startCause(plain string) run.StopCause {
	if hopelessStart.MatchString(plain) && !passingFault.MatchString(plain) {
		return run.PermanentStart
	}
	return run.RetryableStart
}

// stoppedContainers says how each container ended that has stopped, whatever its task does.
func (t *TaskState) stoppedContainers() []run.ContainerStop {
	var stops []run.ContainerStop
	for _, c := range t.Containers {
		if c.LastStatus != "STOPPED" {
			continue
		}
		stop := run.ContainerStop{Container: c.result()}
		if plain := withoutNames(c.Reason); startError.MatchString(plain) {
			stop.ExitCode = nil // it is not the program's
			stop.Cause = startCause(plain)
		}
		stops = append(stops, stop)
	}
	return stops
}
