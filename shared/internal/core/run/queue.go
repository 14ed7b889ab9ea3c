package run

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// PoolID names the runs that compete for the same capacity: those for a
// cluster's instances, or those on Fargate in that cluster.
type PoolID string

// PoolOf returns one of a cluster's two pools.
func PoolOf(cluster string, fargate bool) PoolID {
	if fargate {
		return PoolID(cluster + "/fargate")
	}
	return PoolID(cluster + "/instances")
}

// Cluster returns the pool's cluster.
func (id PoolID) Cluster() string {
	cluster, _, _ := strings.Cut(string(id), "/")
	return cluster
}

// QueueID names a wait queue.
type QueueID string

// Queue describes a wait queue: runs of one pool that are alike in all that
// decides whether one can start. If its first run can't, none can. It is stored.
type Queue struct {
	ID      QueueID `json:"-"`
	Cluster string  `json:"cluster"`
	Share   string  `json:"share"`
	// Size is that of the task that its runs wait for.
	Size       Size     `json:"size"`
	GPUKind    GPUKind  `json:"gpuKind,omitempty"`
	Fargate    bool     `json:"fargate,omitempty"`
	LaunchType string   `json:"launchType,omitempty"`
	Providers  []string `json:"providers,omitempty"`
	// Semaphores are those that its runs have yet to acquire. RunSize is what each
	// would count against its share's caps, and nil for runs that have tasks already.
	Semaphores  []Semaphore `json:"semaphores,omitempty"`
	RunSize     *Size       `json:"runSize,omitempty"`
	HasTimeouts bool        `json:"hasTimeouts,omitempty"`
}

// Pool returns the queue's pool.
func (q *Queue) Pool() PoolID { return PoolOf(q.Cluster, q.Fargate) }

// SizeOn returns what one of its tasks would take of an instance that has so much in all.
func (q *Queue) SizeOn(registered Size) Size { return q.GPUKind.SizeOn(q.Size, registered) }

// WaitQueue returns the queue in which the run waits for its next task, or nil
// if it wants none now.
func (r *Run) WaitQueue(p *Plan, now Instant) *Queue {
	queue, option := r.queueWithoutProviders(p, now)
	if queue != nil {
		for _, item := range option.Placement().Providers {
			queue.Providers = append(queue.Providers, item.CapacityProvider)
		}
	}
	return queue
}

func (r *Run) queueWithoutProviders(p *Plan, now Instant) (*Queue, *Option) {
	wanted := r.Wanted(p, now)
	if len(wanted) == 0 {
		return nil, nil
	}
	option := p.Option(wanted[0], r.Fallbacks)
	q := &Queue{
		Cluster: r.ClusterOf(option), Share: p.ShareName(), Size: option.Size, Fargate: option.Fargate, LaunchType: option.LaunchType,
		HasTimeouts: p.Timeout > 0 && !p.MultiRole, GPUKind: option.GPUKind,
	}
	if !r.anyLive() {
		q.RunSize = new(p.runSize(r.Fallbacks))
	}
	for _, kind := range r.semaphoresNeeded(p) {
		q.Semaphores = append(q.Semaphores, p.Semaphore(kind))
	}
	// The shape stands for the rest. A queue with nothing more has the id that it
	// had in format 1, so that an update moves few runs.
	id := q.Cluster + "/" + option.Shape
	if p.Share != "" || p.MultiRole || q.Semaphores != nil || q.HasTimeouts {
		id += "/" + digest(fmt.Sprintf("%q %v %v %v", p.Share, q.Semaphores, q.RunSize, q.HasTimeouts), 10)
	}
	if r.QueueShard != 0 {
		id += "#" + strconv.Itoa(r.QueueShard)
	}
	q.ID = QueueID(id)
	return q, option
}

func (m *machine) assignQueue() {
	for i := range m.Slots {
		if slot := &m.Slots[i]; slot.Phase == SlotIdle && slot.Backoff.NotBefore <= m.now {
			slot.Backoff.NotBefore = 0
		}
	}
	m.Queue = ""
	if queue, _ := m.queueWithoutProviders(m.plan, m.now); queue != nil {
		m.Queue = queue.ID
	}
}

// SortKey sorts runs by priority, then by arrival. After those it holds what else
// the scheduler must know of a run, because an index's projection can't be changed.
type SortKey string

const topPriority = 1_000_000

// NewSortKey returns the key of a run, or of an array's member with an index,
// that wants so many tasks.
func NewSortKey(priority int, submittedAt Instant, index int, waitingSince Instant, timeout time.Duration, tasks int) SortKey {
	return SortKey(fmt.Sprintf("%07d%013d%05d/%d/%d/%d", topPriority-priority, submittedAt, index, waitingSince, (timeout+time.Second-1)/time.Second, tasks))
}

func (k SortKey) digits(from, to int) int {
	n, _ := strconv.Atoi(string(k[min(from, len(k)):min(to, len(k))]))
	return n
}

// detail returns one of the numbers after the order, or 0 in a key of format 1.
func (k SortKey) detail(at int) (n int) {
	if parts := strings.Split(string(k), "/"); at < len(parts) {
		n, _ = strconv.Atoi(parts[at])
	}
	return n
}

// Order returns the key without its details, which sorts just before it.
func (k SortKey) Order() SortKey {
	order, _, _ := strings.Cut(string(k), "/")
	return SortKey(order)
}

// Priority returns the run's priority.
func (k SortKey) Priority() int { return topPriority - k.digits(0, 7) }

// WaitingSince returns when the run's attempt began to wait.
func (k SortKey) WaitingSince() Instant { return Instant(cmp.Or(k.detail(1), k.digits(7, 20))) }

// Timeout returns the run's timeout, or zero.
func (k SortKey) Timeout() time.Duration { return time.Duration(k.detail(2)) * time.Second }

// Tasks returns how many tasks the run wants from its queue.
func (k SortKey) Tasks() int { return max(k.detail(3), 1) }

// QueueEntry is a run as its queue lists it.
type QueueEntry struct {
	SortKey `json:"sortKey"`
	Key     Key `json:"key"`
}

// Compare orders two entries.
func (e QueueEntry) Compare(other QueueEntry) int {
	return cmp.Or(cmp.Compare(e.SortKey, other.SortKey), cmp.Compare(e.Key, other.Key))
}

// QueueEntry returns the run's entry in its queue.
func (r *Run) QueueEntry(p *Plan) QueueEntry {
	index, timeout := 0, p.Timeout
	if r.Member != nil {
		index = r.Member.Index
	}
	if p.MultiRole { // its timeout starts only when it has assembled
		timeout = 0
	}
	tasks := len(r.WantedAlike(p, 0)) // a decision clears every pause that is over
	return QueueEntry{NewSortKey(r.Priority(p), r.SubmittedAt, index, r.WaitingSince, timeout, tasks), r.Key()}
}

// WantedAlike returns the first of the Wanted slots, and those after it that are of its role.
func (r *Run) WantedAlike(p *Plan, now Instant) []int {
	wanted := r.Wanted(p, now)
	for i, slot := range wanted {
		if p.Option(slot, 0) != p.Option(wanted[0], 0) {
			return wanted[:i]
		}
	}
	return wanted
}

// Wait is why runs have no task. It is stored with their queue.
type Wait struct {
	Reason  Reason `json:"reason"`
	Cause   Cause  `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`
}

// Waits that need no more words.
var (
	WaitBehindOthers = Wait{Reason: InLine, Message: "In line behind other runs"}
	WaitForRateLimit = Wait{Reason: Throttled, Message: "In line, since the stack is launching as fast as LaunchRateShare allows"}
	WaitForResume    = Wait{Reason: Paused, Message: "Launching is paused; `ecsq resume` starts it again"}
)

// LaunchTypeAdvice is for a run that waits in a cluster which could scale out for it.
const LaunchTypeAdvice = "launchType bypasses the cluster's managed scaling, so leave it out or use capacityProviderStrategy"

// Behind returns why a run waits whose queue's first run waits for w.
func (w Wait) Behind() Wait {
	switch {
	case w.Reason == "":
		return WaitBehindOthers
	case w.Reason == Throttled, w.Reason == NoCapacity && w.Cause != CauseTooLarge:
		return Wait{Reason: InLine, Cause: w.Cause, Message: WaitBehindOthers.Message + "; for the first of them, " + uncapitalise(w.Message)}
	}
	return w
}

// Enqueue leaves a run in its queue without asking ECS. With the zero Wait, its
// reason stays as it is, or is yet to be found.
type Enqueue struct{ Wait }

func (e Enqueue) apply(m *machine) {
	// With the same cause, ECS's own words say more than ours.
	known := m.Message != "" && m.Reason == e.Reason && m.Cause == e.Cause
	if e.Reason == "" || known || m.Status != Waiting || len(m.Wanted(m.plan, m.now)) == 0 {
		return
	}
	m.wait(e.Reason, e.Message)
	if m.Cause = e.Cause; !m.isNew() { // the acceptance of a new run says the same
		m.note(Note{Event: Queued, Message: e.Message})
	}
}
