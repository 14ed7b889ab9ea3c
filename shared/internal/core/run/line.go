package run

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// LineID names a line of runs: a scope, which is a cluster or a gate, then
// what tells the scope's lines apart.
type LineID string

// LinePrefix returns what the id of every line of a scope starts with.
func LinePrefix(scope string) string { return scope + "/" }

// Scope returns the line's cluster or gate.
func (id LineID) Scope() string {
	scope, _, _ := strings.Cut(string(id), "/")
	return scope
}

// Gate returns the gate that the line waits at, if it is not waiting for room.
func (id LineID) Gate() (Gate, bool) {
	scope, bound, _ := strings.Cut(string(id), "/")
	kind, hash, isGate := strings.Cut(scope, ":") // no cluster's name has a colon
	limit, _ := strconv.Atoi(bound)
	return Gate{Kind: GateKind(kind), Hash: hash, Max: limit}, isGate
}

// Place returns text that sorts as the run stands in a line: by priority, then
// by arrival.
func (r *Run) Place(p *Plan) string {
	const topPriority = 1_000_000
	index := 0
	if r.Member != nil {
		index = r.Member.Index
	}
	return fmt.Sprintf("%07d%013d%05d", topPriority-p.Priority, r.SubmittedAt, index)
}

// RoomLine returns the line in which the run would wait for room and the task
// that it waits for, or "" if it wants none now.
func (r *Run) RoomLine(p *Plan, now Instant) (LineID, *Option) {
	wanted := r.Wanted(p, now)
	if len(wanted) == 0 {
		return "", nil
	}
	option := p.Option(wanted[0], r.Option)
	return LineID(LinePrefix(r.ClusterOf(option)) + option.Shape), option
}

func (m *machine) standInLine() {
	for i := range m.Slots {
		if slot := &m.Slots[i]; slot.Phase == SlotIdle && slot.NotBefore <= m.now {
			slot.NotBefore = 0
		}
	}
	m.Line, _ = m.RoomLine(m.plan, m.now)
	if m.Line == "" {
		m.Aside = ""
	} else if m.Aside != "" {
		m.Line = m.plan.Gate(m.Aside).Line()
	}
	if m.Aside == LimitGate {
		m.AtLimitSince = cmp.Or(m.AtLimitSince, m.now)
	} else if m.AtLimitSince != 0 {
		m.AtLimitSince, m.AtLimitFor = 0, m.AtLimitFor+m.now.Since(m.AtLimitSince)
	}
}

// Queue puts a run in line without asking ECS: for room, or at a closed gate.
type Queue struct {
	Aside  GateKind
	Reason Reason
	Words  string
}

// The ways to stand in a line for room.
var (
	QueueBehindOthers = Queue{Reason: InLine, Words: "In line behind other runs of its cluster and size"}
	QueueForPace      = Queue{Reason: Throttled, Words: "In line, since the stack is launching as fast as LaunchRateShare allows"}
	QueueForResume    = Queue{Reason: Paused, Words: "Launching is paused; `ecsq resume` starts it again"}
)

func (q Queue) apply(m *machine) {
	m.launcher = true
	if len(m.Wanted(m.plan, m.now)) == 0 {
		return
	}
	// A run that has heard from ECS keeps those words, which say more.
	informed := m.Reason == NoCapacity || m.Reason == "" && m.Message != ""
	if m.Aside == q.Aside && (informed || m.Reason == q.Reason && m.Message != "") {
		return
	}
	m.Aside = q.Aside
	m.wait(q.Reason, q.Words)
	if m.DueAt != 0 { // the acceptance of a new run says the same
		m.note(Note{Event: Queued, Words: q.Words})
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
