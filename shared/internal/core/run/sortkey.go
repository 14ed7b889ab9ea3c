package run

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// topPriority is what a stored key counts down from, so that higher priorities sort first.
const topPriority = 1_000_000

// SortKey sorts runs by priority, then by arrival. After those it holds what else
// the scheduler must know of a run, because an index's projection can't be changed.
// The zero SortKey is none, and sorts first.
type SortKey struct {
	Priority    int
	SubmittedAt Instant
	// Index is that of an array's member.
	Index int

	// WaitingSince is when the run's attempt began to wait.
	WaitingSince Instant
	// Timeout is in whole seconds, and zero if the run has none.
	Timeout time.Duration
	// Tasks is how many tasks the run wants from its queue.
	Tasks int

	// orderOnly is set if the key's text ends after Index, as in the first release.
	orderOnly bool
}

// IsZero reports whether k is no key.
func (k SortKey) IsZero() bool { return k == SortKey{} }

// Order returns the key without its details, which sorts just before it. It
// stands for one task with no timeout that has waited since it was sent.
func (k SortKey) Order() SortKey {
	return SortKey{
		Priority:     k.Priority,
		SubmittedAt:  k.SubmittedAt,
		Index:        k.Index,
		WaitingSince: k.SubmittedAt,
		Tasks:        1,
		orderOnly:    true,
	}
}

// Compare orders two keys as their texts sort in the index.
func (k SortKey) Compare(other SortKey) int {
	if k.IsZero() || other.IsZero() {
		return cmp.Compare(k.Text(), other.Text())
	}
	order := cmp.Or(
		cmp.Compare(other.Priority, k.Priority),
		cmp.Compare(k.SubmittedAt, other.SubmittedAt),
		cmp.Compare(k.Index, other.Index),
	)
	if order != 0 || k == other {
		return order
	}
	// The details are not padded, so they sort as text and not as numbers.
	var ours, theirs [32]byte
	return bytes.Compare(k.appendDetails(ours[:0]), other.appendDetails(theirs[:0]))
}

// Text returns the key as it is stored.
func (k SortKey) Text() string {
	if k.IsZero() {
		return ""
	}
	order := fmt.Appendf(nil, "%07d%013d%05d", topPriority-k.Priority, k.SubmittedAt, k.Index)
	return string(k.appendDetails(order))
}

func (k SortKey) appendDetails(text []byte) []byte {
	if k.orderOnly {
		return text
	}
	for _, detail := range []int64{int64(k.WaitingSince), int64(k.Timeout / time.Second), int64(k.Tasks)} {
		text = append(text, '/')
		text = strconv.AppendInt(text, detail, 10)
	}
	return text
}

// ParseSortKey is the inverse of Text. A text that is too short to be a key gives none.
func ParseSortKey(text string) SortKey {
	const (
		priorityEnd  = 7
		submittedEnd = 20
		indexEnd     = 25
	)
	parts := strings.Split(text, "/")
	order := parts[0]
	if len(order) < indexEnd {
		return SortKey{}
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // Text wrote them
		return n
	}
	key := SortKey{
		Priority:    topPriority - number(order[:priorityEnd]),
		SubmittedAt: Instant(number(order[priorityEnd:submittedEnd])),
		Index:       number(order[submittedEnd:]),
	}
	details := parts[1:]
	if len(details) < 3 {
		return key.Order()
	}
	key.WaitingSince = Instant(number(details[0]))
	key.Timeout = time.Duration(number(details[1])) * time.Second
	key.Tasks = number(details[2])
	return key
}

// MarshalText implements encoding.TextMarshaler.
func (k SortKey) MarshalText() ([]byte, error) { return []byte(k.Text()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *SortKey) UnmarshalText(text []byte) error {
	*k = ParseSortKey(string(text))
	return nil
}

// QueueEntry is a run as its queue lists it.
type QueueEntry struct {
	SortKey
	Key Key
}

// Compare orders two entries.
func (e QueueEntry) Compare(other QueueEntry) int {
	return cmp.Or(e.SortKey.Compare(other.SortKey), cmp.Compare(e.Key, other.Key))
}

// storedEntry is a QueueEntry in JSON. Without it, the embedded MarshalText would leave Key out.
type storedEntry struct {
	SortKey SortKey `json:"sortKey"`
	Key     Key     `json:"key"`
}

// MarshalJSON implements json.Marshaler.
func (e QueueEntry) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedEntry{SortKey: e.SortKey, Key: e.Key})
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *QueueEntry) UnmarshalJSON(data []byte) error {
	var stored storedEntry
	err := json.Unmarshal(data, &stored)
	*e = QueueEntry{SortKey: stored.SortKey, Key: stored.Key}
	return err
}

// QueueEntry returns the run's entry in its queue.
func (r *Run) QueueEntry(p *Plan) QueueEntry {
	key := SortKey{
		Priority:     r.Priority(p),
		SubmittedAt:  r.SubmittedAt,
		WaitingSince: r.WaitingSince,
		Tasks:        len(p.ofFirstRole(r.wanted(p, unpaused))),
	}
	if r.Member != nil {
		key.Index = r.Member.Index
	}
	if !p.MultiRole { // a multi-role run's timeout starts only when it has assembled
		key.Timeout = (p.Timeout + time.Second - 1).Truncate(time.Second)
	}
	return QueueEntry{SortKey: key, Key: r.Key()}
}
