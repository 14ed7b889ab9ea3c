package run

import (
	"fmt"
	"slices"
	"strings"
)

// judge returns the verdict on a stopped task.
func judge(stop *Stop, option *Option) Ending {
	decisive := decisiveContainer(stop, option.Main)
	var verdict Ending
	switch {
	case stop.Cause == Evicted:
		verdict = failure(Interrupted, "The task was interrupted: "+stop.Message)
	case stop.Cause == StoppedByUs:
		verdict = failure(Interrupted, "The task started just as ecsq stopped it, to use its fallback or because it was stuck")
	case stop.Cause == StoppedByOther:
		verdict = failure(Stopped, "Someone else stopped the task: "+stop.Message)
	case decisive.OutOfMemory:
		verdict = failure(OutOfMemory, fmt.Sprintf("Container %q ran out of memory (%s); give it more", decisive.Name, decisive.Message))
	case stop.Cause != Exited:
		verdict = startFailure(stop.Message)
	case decisive.ExitCode == nil:
		verdict = failure(ExitCode, fmt.Sprintf("Container %q stopped without an exit code: %s", decisive.Name, stop.Message))
	case *decisive.ExitCode != 0:
		verdict = failure(ExitCode, fmt.Sprintf("Container %q exited with code %d", decisive.Name, *decisive.ExitCode))
	default:
		verdict = Ending{Status: Succeeded, Message: "Exited with code 0."}
	}
	named := ""
	if verdict.Reason == ExitCode || verdict.Reason == OutOfMemory {
		named = decisive.Name
	}
	if others := stop.failedContainers(option, named); others != "" {
		verdict.Message = sentence(strings.TrimSuffix(verdict.Message, ".") + "; " + others)
	}
	verdict.ExitCode = decisive.ExitCode
	return verdict
}

// decisiveContainer returns the main container that best explains the stop.
// When one fails, ECS kills the others, so a signal's code is weaker evidence.
func decisiveContainer(stop *Stop, main []string) Container {
	var decisive Container
	for i, name := range main {
		c := stop.container(name)
		if i == 0 || c.blame() > decisive.blame() {
			decisive = c
		}
	}
	// A child process can be killed for memory while its container exits 0.
	if decisive.blame() == blameNone {
		decisive.OutOfMemory = false
	}
	return decisive
}

// container returns how a container ended, which has only its name if ECS did not say.
func (s *Stop) container(name string) Container {
	for _, c := range s.Containers {
		if c.Name == name {
			return c
		}
	}
	return Container{Name: name}
}

// How well a container's end explains its task's, from least to most.
const (
	blameNone = iota
	blameNoExitCode
	blameSignal
	blameExitCode
	blameMemory
)

func (c *Container) blame() int {
	switch {
	case c.ExitCode != nil && *c.ExitCode == 0:
		return blameNone
	case c.OutOfMemory:
		return blameMemory
	case c.ExitCode == nil:
		return blameNoExitCode
	case isSignal(*c.ExitCode):
		return blameSignal
	}
	return blameExitCode
}

func startFailure(why string) Ending {
	return failure(StartFailed, "The task could not start: "+why)
}

// mayHaveRun reports whether a main container may have run, in a task that was
// never seen RUNNING. An exit that no other container explains may be its own.
func (s *Stop) mayHaveRun(option *Option) bool {
	mainExited := slices.ContainsFunc(s.Containers, func(c Container) bool {
		return c.ExitCode != nil && slices.Contains(option.Main, c.Name)
	})
	return mainExited || s.Cause == Exited && s.failedContainers(option, "") == ""
}

// failedContainers names the essential containers that exited with another code
// than 0, but for one that has been named already.
func (s *Stop) failedContainers(option *Option, named string) string {
	var failed []string
	for _, c := range s.Containers {
		essential := slices.Contains(option.Main, c.Name) || slices.Contains(option.Sidecars, c.Name)
		exitedBadly := c.ExitCode != nil && *c.ExitCode != 0
		if essential && exitedBadly && c.Name != named {
			failed = append(failed, fmt.Sprintf("container %q exited with code %d", c.Name, *c.ExitCode))
		}
	}
	return strings.Join(failed, ", ")
}
