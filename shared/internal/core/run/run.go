package run

import (
	"slices"
	"time"
)

// Run is the small, often rewritten part of a run's record. It is stored, so a
// field may be added but never renamed or given a new meaning.
type Run struct {
	ID string `json:"id"`
	// Nonce tells this run from an earlier one under the same id.
	Nonce       string `json:"nonce,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Version rises with every write under the id.
	Version int64 `json:"version"`

	// Status is empty in a record that only remembers an early cancel.
	Status Status `json:"status,omitempty"`
	Reason Reason `json:"reason,omitempty"`
	// Cause is the shortage behind the reason NoCapacity.
	Cause    Cause  `json:"cause,omitempty"`
	Message  string `json:"message,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Attempt  int    `json:"attempt,omitempty"`

	SubmittedAt Instant `json:"submittedAt,omitempty"`
	// WaitingSince is when the attempt began. Placed is the part of the time
	// since then that went on failed starts and the pauses after failures, and
	// PausedFor the part that launching was paused: neither counts against maxWait.
	WaitingSince Instant       `json:"waitingSince,omitempty"`
	NotWaiting   time.Duration `json:"placed,omitempty"`
	PausedFor    time.Duration `json:"pausedFor,omitempty"`
	// FellBackAt is when the latest fallback came into force, and PausedBefore
	// what PausedFor was then: the fallback's cluster has pauses of its own.
	FellBackAt   Instant       `json:"fellBackAt,omitempty"`
	PausedBefore time.Duration `json:"pausedBefore,omitempty"`
	// AtLimitFor is how long the attempt has waited for its limit, apart from the
	// present wait that began at AtLimitSince. No fallback would shorten that.
	AtLimitSince Instant       `json:"atLimitSince,omitempty"`
	AtLimitFor   time.Duration `json:"atLimitFor,omitempty"`
	// BelowMinSince is when a role of a multi-role run fell below its min.
	BelowMinSince Instant `json:"shortSince,omitempty"`
	StartedAt     Instant `json:"startedAt,omitempty"`
	// StoppingSince is set while the run is STOPPING.
	StoppingSince Instant `json:"stoppingSince,omitempty"`
	FinishedAt    Instant `json:"finishedAt,omitempty"`
	// DueAt is when the sweep looks at the run; zero once nothing remains to do.
	DueAt Instant `json:"dueAt,omitempty"`

	// Slots has one entry per task, role by role; the first is the leader.
	Slots []Slot `json:"slots,omitempty"`
	// Launches counts the launch numbers used, across slots and attempts.
	Launches int `json:"launches,omitempty"`
	// Option is the number of fallbacks that have come into force.
	Option    int    `json:"option,omitempty"`
	GiveBacks int    `json:"giveBacks,omitempty"`
	Address   string `json:"address,omitempty"`

	// Moves are the options whose task definition was deregistered.
	Moves []Move `json:"moves,omitempty"`

	// Queue is where the run stands while it wants a launch.
	Queue QueueID `json:"line,omitempty"`
	// BlockedOn is the gate that was closed when the run last tried to launch.
	BlockedOn SemaphoreKind   `json:"aside,omitempty"`
	Holds     []SemaphoreKind `json:"holds,omitempty"`

	Ending  *Ending     `json:"ending,omitempty"`
	Cluster *OwnCluster `json:"cluster,omitempty"`
	Array   *Array      `json:"array,omitempty"`
	Member  *Member     `json:"member,omitempty"`

	// LastAttempt is set by a cancel that found the attempt failing already.
	LastAttempt bool `json:"lastAttempt,omitempty"`
	// Unpublished is set from the final status until EventBridge has taken it.
	Unpublished bool `json:"unpublished,omitempty"`
	// TaskTokens are the Step Functions tasks still to be answered.
	TaskTokens []string `json:"taskTokens,omitempty"`
	// CancelUntil makes a request sent before then start out cancelled.
	CancelUntil Instant `json:"cancelUntil,omitempty"`
	// RetriedBy are the runs that repeat this one, oldest first.
	RetriedBy []string `json:"retriedBy,omitempty"`
}

// Phase is how far a slot's current launch has come.
type Phase string

// The phases. A slot that needs a new task goes back to SlotIdle.
const (
	SlotIdle      Phase = ""
	SlotLaunching Phase = "launching" // the intent is stored, the outcome is not
	SlotUnplaced  Phase = "unplaced"  // a capacity provider is finding it room
	SlotStarting  Phase = "starting"
	SlotRunning   Phase = "running"
	SlotDone      Phase = "done"   // exited 0, or the run no longer needs it
	SlotFailed    Phase = "failed" // and will not be replaced
)

// Slot is the place of one task in a run, through its relaunches.
type Slot struct {
	Phase Phase `json:"phase,omitempty"`

	// Launch, Option and Revision (of an inline definition) are enough to
	// rebuild the identical RunTask request.
	Launch   int     `json:"launch,omitempty"`
	Option   int     `json:"option,omitempty"`
	Revision int     `json:"revision,omitempty"`
	IntentAt Instant `json:"intentAt,omitempty"`
	// Holder is the one caller that may call RunTask, until LeaseUntil.
	Holder     string  `json:"holder,omitempty"`
	LeaseUntil Instant `json:"leaseUntil,omitempty"`
	// UnknownAt is the last moment at which a call without a known outcome may
	// have reached ECS. Rebuffed means that ECS has since refused the same call.
	UnknownAt     Instant `json:"unsureAt,omitempty"`
	RetryRejected bool    `json:"rebuffed,omitempty"`

	TaskARN     string  `json:"task,omitempty"`
	TaskVersion int64   `json:"taskVersion,omitempty"`
	TaskStatus  string  `json:"taskStatus,omitempty"`
	PlacedAt    Instant `json:"placedAt,omitempty"`
	// Stuck is set once the task has been starting for longer than launchTimeout.
	Stuck bool `json:"stuck,omitempty"`
	// StopRequested is set once ECS is stopping the task, so nobody asks again.
	StopRequested bool    `json:"halting,omitempty"`
	MissingSince  Instant `json:"missingSince,omitempty"`
	ExitCode      *int    `json:"exitCode,omitempty"`

	NotBefore Instant `json:"notBefore,omitempty"`
	// Failures counts against startRetries, and Doubts against maxDoubts.
	// LateMisses counts the tasks that stopped unplaced.
	Failures        int `json:"failures,omitempty"`
	RetryableErrors int `json:"doubts,omitempty"`
	LateMisses      int `json:"lateMisses,omitempty"`
}

// hasTask reports whether the slot's task is known and not yet stopped.
func (s *Slot) hasTask() bool {
	return s.Phase == SlotUnplaced || s.Phase == SlotStarting || s.Phase == SlotRunning
}

// live reports whether a task of the slot may exist.
func (s *Slot) live() bool { return s.Phase == SlotLaunching || s.hasTask() }

// Ending is the verdict on an attempt. It is stored before the tasks are
// stopped and becomes the status only when they all have.
type Ending struct {
	// Status is Waiting when the run gives its tasks back to try again.
	Status   Status `json:"status"`
	Reason   Reason `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
}

// OwnCluster is an ECS cluster that exists for one run.
type OwnCluster struct {
	Name string `json:"name"`
	// CreateUntil is the last moment at which a CreateCluster may take effect,
	// and zero if none was ever sent.
	CreateUntil Instant `json:"createUntil,omitempty"`
	Ready       bool    `json:"ready,omitempty"`
	Deleted     bool    `json:"deleted,omitempty"`
}

// Key returns the key of the run's record.
func (r *Run) Key() Key { return KeyOf(r.ID) }

// TakesID reports whether the record keeps other requests from using its id.
func (r *Run) TakesID() bool { return r.Status != "" && r.Reason != InvalidRequest }

// LaunchOf returns the current launch of a slot.
func (r *Run) LaunchOf(slot int) Launch {
	return Launch{Key: r.Key(), Nonce: r.Nonce, Slot: slot, Number: r.Slots[slot].Launch}
}

// ClusterOf returns the ECS cluster that an option launches in.
func (r *Run) ClusterOf(option *Option) string {
	if r.Cluster != nil {
		return r.Cluster.Name
	}
	return option.Cluster
}

// ClusterName returns the cluster that the run is in, or is waiting for.
func (r *Run) ClusterName(p *Plan) string {
	if len(p.Roles) == 0 {
		return ""
	}
	option := r.Option
	if len(r.Slots) > 0 && r.Slots[0].Phase != SlotIdle {
		option = r.Slots[0].Option
	}
	return r.ClusterOf(&p.Roles[0].Options[option])
}

func (r *Run) anyLive() bool {
	return slices.ContainsFunc(r.Slots, func(s Slot) bool { return s.live() })
}

// clone copies all that a decision may change. Exit codes and an Ending are
// replaced, never changed.
func (r *Run) clone() *Run {
	c := *r
	c.Slots, c.Holds, c.TaskTokens = slices.Clone(r.Slots), slices.Clone(r.Holds), slices.Clone(r.TaskTokens)
	if r.Cluster != nil {
		c.Cluster = new(*r.Cluster)
	}
	if r.Array != nil {
		c.Array = new(*r.Array)
	}
	return &c
}

// Locate returns the role of a slot and the slot's index within that role.
func (p *Plan) Locate(slot int) (role, index int) {
	for slot >= p.Roles[role].Count {
		slot -= p.Roles[role].Count
		role++
	}
	return role, slot
}

// Option returns one way to launch a slot.
func (p *Plan) Option(slot, option int) *Option {
	role, _ := p.Locate(slot)
	return &p.Roles[role].Options[option]
}

func (p *Plan) slotCount() int {
	total := 0
	for _, role := range p.Roles {
		total += role.Count
	}
	return total
}
