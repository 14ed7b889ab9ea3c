package run

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// QueueID names a line of runs: a scope, which is a cluster or a gate, then
// what tells the scope's lines apart.
type QueueID string

// QueuePrefix returns what the id of every line of a scope starts with.
func QueuePrefix(scope string) string { return scope + "/" }

// Scope returns the line's cluster or gate.
func (id QueueID) Scope() string {
	scope, _, _ := strings.Cut(string(id), "/")
	return scope
}

// Semaphore returns the gate that the line waits at, if it is not waiting for room.
func (id QueueID) Semaphore() (Semaphore, bool) {
	scope, bound, _ := strings.Cut(string(id), "/")
	kind, hash, isGate := strings.Cut(scope, ":") // no cluster's name has a colon
	limit, _ := strconv.Atoi(bound)
	return Semaphore{Kind: SemaphoreKind(kind), Hash: hash, Max: limit}, isGate
}

// SortKey returns text that sorts as the run stands in a line: by priority, then
// by arrival.
func (r *Run) SortKey(p *Plan) string {
	const topPriority = 1_000_000
	index := 0
	if r.Member != nil {
		index = r.Member.Index
	}
	return fmt.Sprintf("%07d%013d%05d", topPriority-p.Priority, r.SubmittedAt, index)
}

// CapacityQueue returns the line in which the run would wait for room and the task
// that it waits for, or "" if it wants none now.
func (r *Run) CapacityQueue(p *Plan, now Instant) (QueueID, *Option) {
	wanted := r.Wanted(p, now)
	if len(wanted) == 0 {
		return "", nil
	}
	option := p.Option(wanted[0], r.Fallbacks)
	return QueueID(QueuePrefix(r.ClusterOf(option)) + option.Shape), option
}

func (m *machine) assignQueue() {
	for i := range m.Slots {
		if slot := &m.Slots[i]; slot.Phase == SlotIdle && slot.Backoff.NotBefore <= m.now {
			slot.Backoff.NotBefore = 0
		}
	}
	m.Queue, _ = m.CapacityQueue(m.plan, m.now)
	if m.Queue == "" {
		m.BlockedOn = ""
	} else if m.BlockedOn != "" {
		m.Queue = m.plan.Semaphore(m.BlockedOn).Queue()
	}
	if m.BlockedOn == LimitSemaphore {
		m.AtLimitSince = cmp.Or(m.AtLimitSince, m.now)
	} else if m.AtLimitSince != 0 {
		m.AtLimitSince, m.AtLimitFor = 0, m.AtLimitFor+m.now.Since(m.AtLimitSince)
	}
}

// Enqueue puts a run in line without asking ECS: for room, or at a closed gate.
type Enqueue struct {
	BlockedOn SemaphoreKind
	Reason    Reason
	Message   string
}

// The ways to stand in a line for room.
var (
	EnqueueBehindOthers = Enqueue{Reason: InLine, Message: "In line behind other runs of its cluster and size"}
	EnqueueForRateLimit = Enqueue{Reason: Throttled, Message: "In line, since the stack is launching as fast as LaunchRateShare allows"}
	EnqueueForResume    = Enqueue{Reason: Paused, Message: "Launching is paused; `ecsq resume` starts it again"}
)

func (q Enqueue) apply(m *machine) {
	m.launcher = true
	if len(m.Wanted(m.plan, m.now)) == 0 {
		return
	}
	// A run that has heard from ECS keeps those words, which say more.
	informed := m.Reason == NoCapacity || m.Reason == "" && m.Message != ""
	if m.BlockedOn == q.BlockedOn && (informed || m.Reason == q.Reason && m.Message != "") {
		return
	}
	m.BlockedOn = q.BlockedOn
	m.wait(q.Reason, q.Message)
	if !m.isNew() { // the acceptance of a new run says the same
		m.note(Note{Event: Queued, Message: q.Message})
	}
}

// Fits returns how many tasks of a size fit in this much room. A size that
// names no amount fits once.
func (s Size) Fits(size Size) int {
	fits := -1
	for _, pair := range [][2]int{{s.CPU, size.CPU}, {s.Memory, size.Memory}, {s.GPU, size.GPU}} {
		if have, need := pair[0], pair[1]; need > 0 && (fits < 0 || have/need < fits) {
			fits = max(have/need, 0)
		}
	}
	if fits < 0 {
		return 1
	}
	return fits
}

// Less returns the room that remains after n tasks of a size.
func (s Size) Less(size Size, n int) Size {
	return Size{CPU: max(s.CPU-n*size.CPU, 0), Memory: max(s.Memory-n*size.Memory, 0), GPU: max(s.GPU-n*size.GPU, 0)}
}
