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

// stop says how a stopped task ended.
func (t *TaskState) stop() *run.Stop {
	stop := &run.Stop{}
	said, anyExited, anyUnstarted := []string{cmp.Or(t.StoppedReason, t.StopCode, "ECS gave no reason")}, false, false
	for _, c := range t.Containers {
		if c.ExitCode != nil && t.StartedAt.IsZero() && (*c.ExitCode == dockerStartFailure || startError.MatchString(withoutNames(c.Reason))) {
			c.ExitCode, anyUnstarted = nil, true // it is not the program's
		}
		stop.Containers = append(stop.Containers, run.Container{
			Name: c.Name, ExitCode: c.ExitCode, OutOfMemory: mentions(c.Reason, "outofmemory"), Message: clip(c.Reason),
		})
		anyExited = anyExited || c.ExitCode != nil
		if c.Reason != "" && !slices.Contains(said, c.Reason) {
			said = append(said, c.Reason)
		}
	}
	words := strings.Join(said, "; ")
	placement, unplaced := strings.CutPrefix(words, "TaskFailedToStart: ")
	plain, shortage := withoutNames(words), match(placement)
	failedToStart := t.StopCode == "TaskFailedToStart" || unplaced || anyUnstarted || !anyExited && startError.MatchString(plain)

	stop.Message = clip(words)
	switch {
	case slices.Contains([]string{"SpotInterruption", "TerminationNotice", "InfrastructureHealth", "ServiceSchedulerInitiated"}, t.StopCode),
		mentions(words, "spot task was interrupted", "host ec2 (instance", "container instance deregistration forced"):
		stop.Cause = run.Evicted
	case t.StopCode == "UserInitiated" && strings.HasPrefix(words, stopPrefix):
		stop.Cause = run.StoppedByUs
	case t.StopCode == "UserInitiated":
		stop.Cause = run.StoppedByOther
	case !failedToStart:
		stop.Cause = run.Exited
	case shortage.outcome == run.Shortage:
		stop.Cause, stop.Shortage, stop.Message = run.NeverPlaced, shortage.cause, shortage.explain(words)
	default:
		stop.Cause = startCause(plain)
	}
	return stop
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
		stop := run.ContainerStop{Container: run.Container{
			Name: c.Name, ExitCode: c.ExitCode, OutOfMemory: mentions(c.Reason, "outofmemory"), Message: clip(c.Reason),
		}}
		if plain := withoutNames(c.Reason); startError.MatchString(plain) {
			stop.ExitCode = nil // it is not the program's
			stop.Cause = startCause(plain)
		}
		stops = append(stops, stop)
	}
	return stops
}
