package run

import (
	"fmt"
	"slices"
)

const (
	// An array keeps up to window members in line, and tops them up when half
	// have left: over ten seconds' worth at ECS's best launch rate.
	window = 500
	// progressEvery is how many members leave their wait queue between looks at their array.
	progressEvery = 50
)

// Array is the state of an array's parent. Members are counted by position,
// from 0, whatever their indexes.
type Array struct {
	// Opened members are promised before they are written, and Written of them
	// are known to be, so that a cancel knows all that may exist.
	Opened  int `json:"opened,omitempty"`
	Written int `json:"written,omitempty"`
	// CancelledUpTo is how many members a cancel has reached, from the last one down.
	CancelledUpTo int `json:"swept,omitempty"`
	// Outdated is how many members, from the first, may not have the array's priority yet.
	Outdated int `json:"outdated,omitempty"`
	// Tally is as of the parent's last change.
	Tally Tally `json:"tally,omitzero"`
}

// Member ties a run to its array, whose nonce and plan it shares.
type Member struct {
	Index int    `json:"index"`
	Item  string `json:"item,omitempty"`
}

// Tally counts an array's members that have stopped waiting.
type Tally struct {
	Active    int `json:"active,omitempty"`
	Succeeded int `json:"succeeded,omitempty"`
	Failed    int `json:"failed,omitempty"`
	Cancelled int `json:"cancelled,omitempty"`
}

// TallyOf returns the tally of one member with a status.
func TallyOf(status Status) Tally {
	switch status {
	case Starting, Running, Stopping:
		return Tally{Active: 1}
	case Succeeded:
		return Tally{Succeeded: 1}
	case Failed:
		return Tally{Failed: 1}
	case Cancelled:
		return Tally{Cancelled: 1}
	default:
		return Tally{}
	}
}

// Plus returns t with another tally added n times.
func (t Tally) Plus(u Tally, n int) Tally {
	return Tally{t.Active + n*u.Active, t.Succeeded + n*u.Succeeded, t.Failed + n*u.Failed, t.Cancelled + n*u.Cancelled}
}

// Ended returns how many members have a final status.
func (t Tally) Ended() int { return t.Succeeded + t.Failed + t.Cancelled }

// IndexAt returns the index of the member at a position.
func (p *Plan) IndexAt(position int) int {
	if p.Indexes != nil {
		return p.Indexes[position]
	}
	return position
}

// PositionOf returns the position of the member with an index, if there is one.
func (p *Plan) PositionOf(index int) (int, bool) {
	if p.Indexes != nil {
		return slices.BinarySearch(p.Indexes, index)
	}
	return index, index < p.Count
}

// ArrayProgress records the progress of an array, and opens more of it or ends it.
type ArrayProgress struct {
	Tally Tally
	// Written and Swept only ever raise the Array's.
	Written       int
	CancelledUpTo int
}

func (t ArrayProgress) apply(m *machine) {
	a := m.Array
	if a == nil || m.Status.Final() {
		return
	}
	before, startedAt := *a, m.StartedAt
	a.Written, a.CancelledUpTo = max(a.Written, t.Written), max(a.CancelledUpTo, t.CancelledUpTo)
	left := t.Tally.Active + t.Tally.Ended()
	if left > 0 && m.StartedAt == 0 && m.Ending == nil {
		m.StartedAt = m.now
	}
	switch paired := len(m.plan.pairedWith()); {
	case m.Ending != nil || a.Written < a.Opened || m.Blocked():
	case paired > 0: // any member may be the next that is free to start, so all are opened
		a.Opened = min(a.Opened+window/paired, m.plan.Count)
	case a.Opened-left <= window/2:
		a.Opened = max(a.Opened, min(left+window, m.plan.Count))
	}
	if before.Opened == 0 && a.Opened > 0 && m.WatchedAt != 0 {
		m.Notice = Notice{Of: Running}
	}
	allEnded := a.Written == a.Opened && t.Tally.Ended() == a.Opened
	// A new tally alone is not worth a write.
	if *a != before || m.StartedAt != startedAt || allEnded {
		a.Tally = t.Tally
	}
	if !allEnded || a.Opened < m.plan.Count {
		return
	}
	// A cancel that came too late for every member stopped nothing.
	if verdict := arrayVerdict(t.Tally, m.plan.Count); m.Ending == nil || verdict.Status == Succeeded {
		m.Ending = &verdict
	}
}

func (m *machine) membersEnded() bool {
	return m.Array == nil || m.Array.Written == m.Array.Opened && m.Array.Tally.Ended() == m.Array.Opened
}

func arrayVerdict(t Tally, count int) Ending {
	switch {
	case t.Succeeded == count && count == 1:
		return Ending{Status: Succeeded, Message: "Its one member succeeded."}
	case t.Succeeded == count:
		return Ending{Status: Succeeded, Message: fmt.Sprintf("All %d members succeeded.", count)}
	case t.Failed == 0:
		return Ending{Status: Cancelled, Message: fmt.Sprintf("%d of %d members were cancelled.", t.Cancelled, count)}
	}
	// Members fail for reasons of their own, so the array has none.
	return failure("", fmt.Sprintf("%d of %d members failed; `ecsq retry` sends them again", t.Failed, count))
}
