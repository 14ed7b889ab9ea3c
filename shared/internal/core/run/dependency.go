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
	switch c {
	case OnSuccess:
		return status == Succeeded
	case OnFailure:
		return status == Failed
	case OnEnd:
		return status.Final()
	}
	return false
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
			d.ID = MemberID(d.ID, r.Member.Index)
			d.Each = false
		}
		dependencies = append(dependencies, d)
	}
	return dependencies
}

// IDsOf returns the ids that dependencies name.
func IDsOf(dependencies []Dependency) []string {
	var ids []string
	for _, d := range dependencies {
		ids = append(ids, d.ID)
	}
	return ids
}

// unmetAtFirst returns what a new run, or a new member, waits for.
func (p *Plan) unmetAtFirst(member *Member) []Unmet {
	var unmet []Unmet
	for n, d := range p.DependsOn {
		if d.Each || member == nil {
			unmet = append(unmet, Unmet{N: n})
		}
	}
	return unmet
}

// pairedWith returns the dependencies that an array's members have of their own.
func (p *Plan) pairedWith() []Dependency {
	return slices.DeleteFunc(slices.Clone(p.DependsOn), func(d Dependency) bool { return !d.Each })
}

// explainDependencies says what a run, or every member of an array, waits for.
func (m *machine) explainDependencies() {
	const named = 3
	waits := m.run.WaitsFor(m.plan)
	words := "Waiting for "
	if m.run.IsParent() && len(waits) == 0 {
		waits = m.plan.pairedWith()
		words = "Each member waits for its counterpart in "
	}
	var parts []string
	for i, d := range waits[:min(len(waits), named)] {
		parts = append(parts, fmt.Sprintf("%q to %s", d.ID, d.On.verb()))
		if i < len(m.run.Unmet) && m.run.Unmet[i].Unknown {
			parts[i] += " (not yet sent, or refused, when this run arrived; it has " + formatDuration(arrivalPatience) + " to come)"
		}
	}
	if len(waits) > named {
		parts = append(parts, fmt.Sprintf("and %d more", len(waits)-named))
	}
	if parts != nil && m.run.Status == Waiting {
		m.wait(AwaitsDependency, words+strings.Join(parts, ", "))
	}
}
