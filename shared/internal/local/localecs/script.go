package localecs

import (
	"strconv"
	"strings"
	"time"
)

// Behaviour is what a task does once it is placed.
type Behaviour struct {
	// StartAfter is the time from placement to RUNNING, or to StartError.
	StartAfter time.Duration
	// RunFor is the time from RUNNING until the main container exits.
	RunFor time.Duration
	// Forever keeps the task RUNNING until something stops it.
	Forever bool
	// StuckPending keeps the task PENDING until something stops it.
	StuckPending bool
	ExitCode     int
	// StartError is the stoppedReason of a task that fails to start.
	StartError  string
	OutOfMemory bool
	// Stop, when set, is how the task ends.
	Stop *RawStop
}

// RawStop is a task's end as ECS reports it. It decodes from the detail of
// a task event.
type RawStop struct {
	StopCode      string          `json:"stopCode"`
	StoppedReason string          `json:"stoppedReason"`
	Containers    []ContainerExit `json:"containers"`
	// Started says whether the task reaches RUNNING first.
	Started bool `json:"-"`
}

// ContainerExit is how one container of a stopped task ended.
type ContainerExit struct {
	Name     string `json:"name"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Runner runs the main containers of tasks for real.
type Runner interface {
	// Start launches a program, or says why it cannot. It calls exited once,
	// later and on the scheduler. stop asks the program to end and does not block.
	Start(program Program, exited func(exitCode int, outOfMemory bool)) (stop func(), err error)
}

// Program is the main container of a task, as a Runner needs it.
type Program struct {
	// Args is the entry point followed by the command.
	Args []string
	Env  map[string]string
	// Memory is its hard limit in MiB, or zero.
	Memory int
	// LogGroup and LogStream are empty unless the container uses awslogs.
	LogGroup, LogStream string
}

// DefaultScript starts a task after a second. It understands the commands
// "sleep N", "exit N" and "false", also behind "sh -c" and joined by ";" or
// "&&". Anything else runs for two seconds and exits 0.
func DefaultScript(task *Task) Behaviour {
	behaviour := Behaviour{StartAfter: time.Second}
	slept := false
	for _, step := range commandSteps(task.Command) {
		verb, argument, _ := strings.Cut(strings.TrimSpace(step), " ")
		switch verb {
		case "sleep":
			if pause, err := time.ParseDuration(argument + "s"); err == nil {
				behaviour.RunFor += pause
				slept = true
			}
			if argument == "infinity" {
				behaviour.Forever = true
			}
		case "exit":
			behaviour.ExitCode, _ = strconv.Atoi(argument)
			return behaviour
		case "false":
			behaviour.ExitCode = 1
			return behaviour
		}
	}
	if !slept {
		behaviour.RunFor = 2 * time.Second
	}
	return behaviour
}

// commandSteps splits a command, or the script that it gives a shell, at ";" and "&&".
func commandSteps(args []string) []string {
	line := strings.Join(args, " ")
	throughShell := len(args) > 2 && strings.HasSuffix(args[0], "sh") && args[1] == "-c"
	if throughShell {
		line = args[2]
	}
	return strings.Split(strings.ReplaceAll(line, "&&", ";"), ";")
}
