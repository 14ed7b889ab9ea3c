package run

import (
	"fmt"
	"slices"
	"strconv"
)

// SemaphoreKind is a kind of thing that only so many runs may hold at once.
type SemaphoreKind string

// The gates.
const (
	// NameSemaphore is held from acceptance to the final status.
	NameSemaphore SemaphoreKind = "name"
	// LimitSemaphore is held from the first task to the final status.
	LimitSemaphore SemaphoreKind = "limit"
	// AssemblySemaphore is held while a multi-role run assembles on shared instances,
	// where two half-placed runs would starve each other.
	AssemblySemaphore SemaphoreKind = "assembly"
)

// Semaphore admits a run while fewer than Max hold it.
type Semaphore struct {
	Kind SemaphoreKind
	Hash string
	Max  int
}

// ID names the gate, whatever the Max of whoever asks.
func (g Semaphore) ID() string { return string(g.Kind) + ":" + g.Hash }

// Queue returns the line of the runs that wait at the gate with this Max.
func (g Semaphore) Queue() QueueID { return QueueID(QueuePrefix(g.ID()) + strconv.Itoa(g.Max)) }

// Semaphore returns the plan's gate of a kind.
func (p *Plan) Semaphore(kind SemaphoreKind) Semaphore {
	switch kind {
	case LimitSemaphore:
		return Semaphore{Kind: kind, Hash: digest(p.Limit.Key, 26), Max: p.Limit.Max}
	case AssemblySemaphore:
		return Semaphore{Kind: kind, Hash: digest(p.Roles[0].Options[0].Cluster, 26), Max: 1}
	default:
		return Semaphore{Kind: kind, Hash: digest(p.Name, 26), Max: 1}
	}
}

// SemaphoresNeeded returns the gates that the run must pass to launch.
func (r *Run) SemaphoresNeeded(p *Plan) []SemaphoreKind {
	var kinds []SemaphoreKind
	if p.Limit != nil {
		kinds = append(kinds, LimitSemaphore)
	}
	onInstances := slices.ContainsFunc(p.Roles, func(role Role) bool { return !role.Options[r.Fallbacks].Fargate })
	if len(r.Slots) > 1 && r.Cluster == nil && onInstances && !r.anyLive() {
		kinds = append(kinds, AssemblySemaphore)
	}
	return slices.DeleteFunc(kinds, func(kind SemaphoreKind) bool { return slices.Contains(r.Holds, kind) })
}

// EnqueueAt returns the input that stands a run aside for a closed gate.
func EnqueueAt(kind SemaphoreKind, p *Plan) Enqueue {
	if kind == LimitSemaphore {
		return Enqueue{BlockedOn: kind, Reason: AtLimit, Message: fmt.Sprintf("All %d slots of limit %q are held", p.Limit.Max, p.Limit.Key)}
	}
	return Enqueue{BlockedOn: kind, Reason: InLine, Message: "Another multi-role run is assembling on the cluster"}
}

func (m *machine) releaseSemaphores() {
	idle := !m.anyLive()
	// A run that never had a task gives its slot up, or one that can never fit
	// would block its key.
	neverStarted := idle && m.Attempt.Number == 1 && len(m.Slots) > 0 && m.Slots[0].Backoff.Failures == 0
	released := func(kind SemaphoreKind) bool {
		return m.Status.Final() || kind == LimitSemaphore && neverStarted || kind == AssemblySemaphore && (idle || m.StartedAt != 0)
	}
	if m.Holds = slices.DeleteFunc(m.Holds, released); len(m.Holds) == 0 {
		m.Holds = nil
	}
}
