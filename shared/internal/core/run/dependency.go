package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// arrivalPatience is how long a run waits for a dependency that it has overtaken.
	arrivalPatience = 15 * time.Minute
	// dependencyRecheck renews a waiting run's plan and Dependent items before they expire.
	dependencyRecheck = 7 * 24 * time.Hour
)

// Condition is how a dependency must end.
type Condition string

// The conditions.
const (
	OnSuccess Condition = "success"
	OnFailure Condition = "failure"
	OnEnd     Condition = "end"
)

// MetBy reports whether a dependency with a status meets the condition.
func (c Condition) MetBy(status Status) bool {
	return status.Final() && (c == OnEnd || c == OnSuccess && status == Succeeded || c == OnFailure && status == Failed)
}

func (c Condition) verb() string {
	return map[Condition]string{OnSuccess: "succeed", OnFailure: "fail", OnEnd: "end"}[c]
}

// Dependency is a run that must end before another starts. It is stored.
type Dependency struct {
	ID string    `json:"id"`
	On Condition `json:"on"`
	// Each has every member wait for the member of ID with the same index. Their
	// array waits only until that one has opened.
	Each bool `json:"each,omitempty"`
}

// Root returns the id of a member's array, and any other id as it is.
func Root(id string) string {
	parent, _, _ := SplitMemberID(id)
	return cmp.Or(parent, id)
}

// Dependencies is what a record keeps of the runs that it waits for, and of those
// that wait for it.
type Dependencies struct {
	// Unmet only shrinks, so a dependency's record is not needed once it has been met.
	Unmet []Unmet `json:"unmet,omitempty"`
	// RecheckAt is when to look at them again although no end has been heard of.
	RecheckAt Instant `json:"recheckAt,omitempty"`
	// WatchedAt is set once some run waits for this id, which may be unused still.
	WatchedAt Instant `json:"watchedAt,omitempty"`
	// RedeliveredAt is when a request for this unused id last came back to be stored.
	RedeliveredAt Instant `json:"redeliveredAt,omitempty"`
	Notice        Notice  `json:"notice,omitzero"`
}

// Unmet is one of a plan's DependsOn, by position.
type Unmet struct {
	N int `json:"n"`
	// Unknown is set if no run had the id at the last look.
	Unknown bool `json:"unknown,omitempty"`
}

// Blocked reports whether the run waits for a dependency.
func (r *Run) Blocked() bool { return len(r.Unmet) > 0 && r.Live() && r.Ending == nil }

// notNeededSince starts the message of a run that was not needed. Stored runs
// have no other mark of that, so it must not change.
const notNeededSince = "Not needed, since "

// NotNeeded reports whether the run was cancelled because a run that had to fail first succeeded.
func (r *Run) NotNeeded() bool {
	return r.Status == Cancelled && strings.HasPrefix(r.Message, notNeededSince)
}

// WaitsFor returns the Unmet dependencies. Those of a member name members.
func (r *Run) WaitsFor(p *Plan) []Dependency {
	var dependencies []Dependency
	for _, unmet := range r.Unmet {
		d := p.DependsOn[unmet.N]
		if r.Member != nil {
			d.ID, d.Each = MemberID(d.ID, r.Member.Index), false
		}
		dependencies = append(dependencies, d)
	}
	return dependencies
}

// IDsOf returns the ids that dependencies name.
func IDsOf(dependencies []Dependency) (ids []string) {
	for _, d := range dependencies {
		ids = append(ids, d.ID)
	}
	return ids
}

// unmetAtFirst returns what a new run, or a new member, waits for.
func (p *Plan) unmetAtFirst(member bool) (unmet []Unmet) {
	for n, d := range p.DependsOn {
		if d.Each || !member {
			unmet = append(unmet, Unmet{N: n})
		}
	}
	return unmet
}

// pairedWith returns the dependencies that an array's members have of their own.
func (p *Plan) pairedWith() []Dependency {
	return slices.DeleteFunc(slices.Clone(p.DependsOn), func(d Dependency) bool { return !d.Each })
}

// Planned is a run with its plan.
type Planned struct {
	*Run
	Plan *Plan
}

// Resolve tells a run how some of its dependencies stand.
type Resolve struct {
	// Runs has records by id, those of unused ids too. A member comes with its array.
	Runs map[string]Planned
	// Cycle, if set, leads from the run back to it.
	Cycle []string
	// MayCycle asks for another look, once the runs sent with this one have arrived.
	MayCycle bool
	// Queue is how the request queue has fared.
	Queue Steady
}

// progress is how far a dependency has come.
type progress struct {
	status          Status
	opened, unknown bool
	redeliveredAt   Instant
	// flaw, if set, is why it can never be met.
	flaw string
}

func (in Resolve) progressOf(d Dependency) (p progress, isNews bool) {
	root, isNews := in.Runs[Root(d.ID)]
	_, index, isMember := SplitMemberID(d.ID)
	switch {
	case !isNews:
		return p, false
	case !root.TakesID():
		return progress{unknown: true, redeliveredAt: root.RedeliveredAt}, true
	case (isMember || d.Each) && root.Plan.Count == 0:
		return progress{flaw: fmt.Sprintf("%q is not an array", root.ID)}, true
	}
	array := cmp.Or(root.Array, &Array{})
	if !isMember {
		return progress{status: root.Status, opened: array.Opened > 0}, true
	}
	member, loaded := in.Runs[d.ID]
	switch position, exists := root.Plan.PositionOf(index); {
	case !exists:
		return progress{flaw: fmt.Sprintf("%q has no member %d", root.ID, index)}, true
	case position >= array.Opened || root.Status == Succeeded:
		return progress{status: root.Status}, true
	case loaded && member.Nonce == root.Nonce:
		return progress{status: member.Status}, true
	default:
		return progress{unknown: position < array.Written}, loaded // its record has expired
	}
}

func (in Resolve) apply(m *machine) {
	if !m.Blocked() {
		return
	}
	// A request may be stuck in a backlog or an outage, so time alone proves nothing.
	giveUpAt := m.WaitingSince.Add(arrivalPatience)
	overdue := giveUpAt <= m.now && m.now.Since(in.Queue.Until) <= HeartbeatGap && in.Queue.Until.Since(in.Queue.Since) >= redeliveredWithin
	var left []Unmet
	for i, d := range m.WaitsFor(m.plan) {
		unmet := m.Unmet[i]
		p, isNews := in.progressOf(d)
		switch needed := fmt.Sprintf("It needed %q to %s, but ", d.ID, d.On.verb()); {
		case !isNews:
			p.unknown = unmet.Unknown
		case d.On.MetBy(p.status), d.Each && p.opened:
			continue
		case p.flaw != "":
			m.end(failure(DependencyFailed, needed+p.flaw))
		case p.unknown && overdue && m.now.Since(p.redeliveredAt) > redeliveredWithin:
			m.end(failure(DependencyFailed, needed+"no run has that id after "+formatDuration(arrivalPatience)+"; it was never sent, was refused, or has expired"))
		case p.status == Succeeded:
			m.end(Ending{Status: Cancelled, Message: fmt.Sprintf("%s%q succeeded.", notNeededSince, d.ID)})
		case p.status == Failed:
			m.end(failure(DependencyFailed, needed+"that failed"))
		case p.status == Cancelled:
			m.end(failure(DependencyFailed, needed+"that was cancelled"))
		}
		left = append(left, Unmet{N: unmet.N, Unknown: p.unknown})
	}
	if m.Unmet, m.RecheckAt = left, 0; in.Cycle != nil && left != nil {
		m.end(failure(DependencyFailed, "Its dependencies form a cycle: "+FormatCycle(in.Cycle)))
	}
	switch {
	case left == nil:
		m.WaitClock = WaitClock{WaitingSince: m.now}
		m.wait(InLine, WaitBehindOthers.Message)
		m.note(Note{Event: DependenciesMet})
		ArrayProgress{}.apply(m)
	case slices.ContainsFunc(left, func(u Unmet) bool { return u.Unknown }), in.MayCycle && giveUpAt > m.now:
		m.RecheckAt = giveUpAt
	}
}

// explainDependencies says what a run, or every member of an array, waits for.
func (m *machine) explainDependencies() {
	const named = 3
	waits, words := m.WaitsFor(m.plan), "Waiting for "
	if m.Kind() == KindArray && len(waits) == 0 {
		waits, words = m.plan.pairedWith(), "Each member waits for its counterpart in "
	}
	var parts []string
	for i, d := range waits[:min(len(waits), named)] {
		parts = append(parts, fmt.Sprintf("%q to %s", d.ID, d.On.verb()))
		if i < len(m.Unmet) && m.Unmet[i].Unknown {
			parts[i] += " (not yet sent, or refused, when this run arrived; it has " + formatDuration(arrivalPatience) + " to come)"
		}
	}
	if len(waits) > named {
		parts = append(parts, fmt.Sprintf("and %d more", len(waits)-named))
	}
	if parts != nil && m.Status == Waiting {
		m.wait(AwaitsDependency, words+strings.Join(parts, ", "))
	}
}
