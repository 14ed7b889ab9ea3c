// Package sched decides which of a pool's waiting runs launch next, and where.
// It is pure: a snapshot goes in and a decision comes out. docs/scheduling.md
// gives the policy as users see it.
//
// A snapshot may be wrong, since ECS and the table change while it is taken.
// That costs time or a RunTask call, never a run: ECS has the last word.
package sched

import (
	"time"

	"ecsq/shared/internal/core/run"
)

// Snapshot is what is known of one pool at one moment.
type Snapshot struct {
	Now run.Instant
	// ReserveAfter is how long a run waits before an instance is held for it.
	// With zero, none ever is.
	ReserveAfter time.Duration
	// MaxLaunches bounds the decision.
	MaxLaunches int
	Pauses      run.Pauses
	Shares      run.Shares
	Memory      Memory

	Instances []Instance
	Queues    []*Queue
	// Freed is how many tasks have stopped since the last decision, where no
	// instance shows what they freed: a Fargate quota or a subnet's addresses.
	Freed int

	// These are costly to read, so they are missing until Needs asks for them.
	Held   map[string]run.Held // by the semaphore's ID
	Active *[]Active
}

// Instance is a container instance that can take tasks.
type Instance struct {
	// ID ends the container instance's ARN; EC2ID is what a constraint can name.
	ID, EC2ID        string
	Provider         string
	Registered, Free run.Size
	Tasks            int
	RegisteredAt     run.Instant
}

// Capacity is how a queue's tasks get their room.
type Capacity int

// The kinds of capacity.
const (
	// Unseen room shows only in ECS's answers: Fargate's, or that of instances
	// which could not be described.
	Unseen Capacity = iota
	// Fixed room is on the instances that the cluster has.
	Fixed
	// Scaling room grows with the tasks that wait for it in ECS.
	Scaling
)

// Queue is a wait queue with runs in it.
type Queue struct {
	run.Queue
	Capacity Capacity
	// BypassesScaling is set if its launchType keeps a cluster from scaling for it.
	BypassesScaling bool
	// Head is no later in the order than the queue's first run. It spares a read
	// of every queue whose turn has not come.
	Head run.QueueEntry
	// Runs are the first runs, as far as they were read. Complete means that no
	// others follow.
	Runs     []run.QueueEntry
	Complete bool
	Miss     *Miss
	// WasAtLimit is set if it last waited for a limit or a cap.
	WasAtLimit bool
}

// Active is a run of the pool that has a task.
type Active struct {
	Key run.Key
	run.Use
}

// Memory is what one decision leaves for the next. It is stored.
type Memory struct {
	Hold *Hold `json:"hold,omitempty"`
	// Usage is kept, as of UsageAt, while several shares compete.
	Usage   map[string]Usage `json:"usage,omitempty"`
	UsageAt run.Instant      `json:"usageAt,omitempty"`
	// DemandSince is when runs began to wait for a cluster to scale out.
	DemandSince run.Instant `json:"demandSince,omitempty"`
	// Doubted is the queue last tried although the instances showed no room for
	// it, and DoubtedAt is when.
	Doubted   run.QueueID `json:"doubted,omitempty"`
	DoubtedAt run.Instant `json:"doubtedAt,omitempty"`
}

// Decision is what to do about a snapshot.
type Decision struct {
	// Needs is what must be added to the snapshot first. Unless it is empty, the
	// rest of the decision is of no use.
	Needs Needs

	Launches []Launch
	// More is set if MaxLaunches cut the launches short.
	More bool
	// Withdraw are runs whose unplaced tasks should go back to their queues.
	Withdraw []run.Key
	// Waits says why each queue that has runs left must wait.
	Waits  map[run.QueueID]run.Wait
	Memory Memory

	// The next decision is worth making when an instance has one of the sizes in
	// WakeFor free, when a task stops if WakeOnStop is set, when one of the
	// WakeOnRelease semaphores is released, or at NextLook if that is set.
	WakeFor       []run.Size
	WakeOnStop    bool
	WakeOnRelease []run.Semaphore
	NextLook      run.Instant
}

// Needs are the parts of a snapshot that a decision found missing.
type Needs struct {
	MoreRuns   []*Queue
	Semaphores []run.Semaphore
	Active     bool
}

// Empty reports whether nothing is missing.
func (n Needs) Empty() bool { return len(n.MoreRuns) == 0 && len(n.Semaphores) == 0 && !n.Active }

// Launch is one task to start.
type Launch struct {
	Queue *Queue
	Run   run.QueueEntry
	// Instances have room for it, the tightest fit first. Restricted means that
	// another has room too, and must not get it.
	Instances  []Instance
	Restricted bool
	// Demand is set if it is meant to wait in ECS, so that the cluster scales out.
	Demand bool
	// Probe is set if it tries whether the queue's Miss still holds.
	Probe bool
}
