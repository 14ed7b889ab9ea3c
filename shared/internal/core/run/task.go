package run

// Task is what ECS said of a task at one moment, in a reply or an event.
type Task struct {
	ARN    string
	Launch Launch
	// Version orders what is said of one task.
	Version int64
	// Status is ECS's lastStatus; empty when only the ARN is known.
	Status        string
	Placed        bool
	StopRequested bool
	Instance      string
	Address       string
	StartedAt     Instant
	// StoppedContainers may have some while the task goes on.
	StoppedContainers []ContainerStop
	// Stop is set once the task has stopped.
	Stop *Stop
}

// StopCause is the class of a task's stop.
type StopCause int

// The causes. Their numbers are stored.
const (
	// Exited: an essential container exited by itself.
	Exited StopCause = iota
	// NeverPlaced: RunTask took it, and then no instance or address could be had.
	NeverPlaced
	// RetryableStart: it could not start, but another might.
	RetryableStart
	// PermanentStart: it could not start, and no other will.
	PermanentStart
	// Evicted: Spot or the loss of its host took it.
	Evicted
	// StoppedByUs: ecsq called StopTask.
	StoppedByUs
	// StoppedByOther: somebody else did.
	StoppedByOther
)

// Stop is how a task ended.
type Stop struct {
	Cause StopCause
	// Shortage is set for NeverPlaced.
	Shortage   Cause
	Message    string
	Containers []Container
}

// Container is how one container ended.
type Container struct {
	Name        string `json:"name"`
	ExitCode    *int   `json:"exitCode,omitempty"`
	OutOfMemory bool   `json:"outOfMemory,omitempty"`
	Message     string `json:"message,omitempty"`
}
