package run

import (
	"fmt"
	"slices"
	"strconv"
)

// GateKind is a kind of thing that only so many runs may hold at once.
type GateKind string

// The gates.
const (
	// NameGate is held from acceptance to the final status.
	NameGate GateKind = "name"
	// LimitGate is held from the first task to the final status.
	LimitGate GateKind = "limit"
	// AssemblyGate is held while a multi-role run assembles on shared instances,
	// where two half-placed runs would starve each other.
	AssemblyGate GateKind = "assembly"
)

// Gate admits a run while fewer than Max hold it.
type Gate struct {
	Kind GateKind
	Hash string
	Max  int
}

// ID names the gate, whatever the Max of whoever asks.
func (g Gate) ID() string { return string(g.Kind) + ":" + g.Hash }

// Line returns the line of the runs that wait at the gate with this Max.
func (g Gate) Line() LineID { return LineID(LinePrefix(g.ID()) + strconv.Itoa(g.Max)) }

// Gate returns the plan's gate of a kind.
func (p *Plan) Gate(kind GateKind) Gate {
	switch kind {
	case LimitGate:
		return Gate{Kind: kind, Hash: digest(p.Limit.Key, 26), Max: p.Limit.Max}
	case AssemblyGate:
		return Gate{Kind: kind, Hash: digest(p.Roles[0].Options[0].Cluster, 26), Max: 1}
	default:
		return Gate{Kind: kind, Hash: digest(p.Name, 26), Max: 1}
	}
}

// GatesAhead returns the gates that the run must pass to launch.
func (r *Run) GatesAhead(p *Plan) []GateKind {
	var kinds []GateKind
	if p.Limit != nil {
		kinds = append(kinds, LimitGate)
	}
	onInstances := slices.ContainsFunc(p.Roles, func(role Role) bool { return !role.Options[r.Option].Fargate })
	if len(r.Slots) > 1 && r.Cluster == nil && onInstances && !r.anyLive() {
		kinds = append(kinds, AssemblyGate)
	}
	return slices.DeleteFunc(kinds, func(kind GateKind) bool { return slices.Contains(r.Holds, kind) })
}

// QueueAt returns the input that stands a run aside for a closed gate.
func QueueAt(kind GateKind, p *Plan) Queue {
	if kind == LimitGate {
		return Queue{Aside: kind, Reason: AtLimit, Words: fmt.Sprintf("All %d slots of limit %q are held", p.Limit.Max, p.Limit.Key)}
	}
	return Queue{Aside: kind, Reason: InLine, Words: "Another multi-role run is assembling on the cluster"}
}

func (m *machine) releaseGates() {
	idle := !m.anyLive()
	// A run that never had a task gives its slot up, or one that can never fit
	// would block its key.
	neverStarted := idle && m.Attempt == 1 && len(m.Slots) > 0 && m.Slots[0].Failures == 0
	released := func(kind GateKind) bool {
		return m.Status.Final() || kind == LimitGate && neverStarted || kind == AssemblyGate && (idle || m.StartedAt != 0)
	}
	if m.Holds = slices.DeleteFunc(m.Holds, released); len(m.Holds) == 0 {
		m.Holds = nil
	}
}
