package run

// Status is where a run stands.
type Status string

// The statuses, in the order in which a run meets them.
const (
	Waiting   Status = "WAITING"
	Starting  Status = "STARTING"
	Running   Status = "RUNNING"
	Stopping  Status = "STOPPING"
	Succeeded Status = "SUCCEEDED"
	Failed    Status = "FAILED"
	Cancelled Status = "CANCELLED"
)

// Final reports whether the status never changes again.
func (s Status) Final() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Reason says why a run waits or why it failed.
type Reason string

// Reasons to wait.
const (
	NoCapacity Reason = "NoCapacity"
	Throttled  Reason = "Throttled"
	InLine     Reason = "InLine"
	AtLimit    Reason = "Limit"
	Retry      Reason = "Retry"
	Paused     Reason = "Paused"
)

// Reasons to fail.
const (
	InvalidRequest Reason = "InvalidRequest"
	LaunchRefused  Reason = "LaunchRefused"
	NameInUse      Reason = "NameInUse"
	WaitTimeout    Reason = "WaitTimeout"
	StartFailed    Reason = "StartFailed"
	LaunchTimeout  Reason = "LaunchTimeout"
	Timeout        Reason = "Timeout"
	ExitCode       Reason = "ExitCode"
	OutOfMemory    Reason = "OutOfMemory"
	Interrupted    Reason = "Interrupted"
	Stopped        Reason = "Stopped"
	Lost           Reason = "Lost"
)
