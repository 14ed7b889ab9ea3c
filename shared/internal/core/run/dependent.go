package run

import (
	"slices"
	"strconv"
	"strings"
)

// Dependent records that a run waits for another. It is stored under the Root of
// the dependency, so one query finds all who must hear of an end.
type Dependent struct {
	// Topic is what it waits for, then its place in line.
	Topic string
	ID    string
}

// The beginnings of topics.
const (
	topicArray  = "run#"
	topicOpened = topicArray + "opened#"
	topicEnded  = topicArray + "ended#"
)

func memberTopic(index int) string { return "member#" + strconv.Itoa(index) + "#" }

// AsDependent returns how a run is listed among those that wait for a dependency.
func (r *Run) AsDependent(p *Plan, d Dependency) Dependent {
	topic := topicEnded
	if _, index, isMember := SplitMemberID(d.ID); isMember {
		topic = memberTopic(index)
	} else if d.Each {
		topic = topicOpened
	}
	place := SortKey{Priority: p.Priority, SubmittedAt: r.SubmittedAt}.Order()
	return Dependent{Topic: topic + place.Text() + string(r.Key()), ID: r.ID}
}

// Watch records that some run waits for an id. Only then does its end cost a query.
type Watch struct{}

func (Watch) apply(m *machine) {
	if !m.run.TakesID() || m.run.Live() && m.run.WatchedAt == 0 {
		m.run.WatchedAt = m.now
	}
}

// Redelivered records that a request is in the queue but could not be stored yet,
// as when ECS does not answer, so that its dependents do not give up on it.
type Redelivered struct{}

func (Redelivered) apply(m *machine) {
	if !m.run.TakesID() && m.run.WatchedAt != 0 {
		m.run.RedeliveredAt = m.now
	}
}

// Notice is news that a run's dependents have yet to hear. The zero Notice is none.
type Notice struct {
	// Of is Running when an array has opened, or else the final status.
	Of Status `json:"of"`
	// After is the Topic of the last dependent that has heard.
	After string `json:"after,omitempty"`
}

// Topic returns how the topics of those that the run's Notice is for begin.
func (r *Run) Topic(p *Plan) string {
	switch {
	case r.Member != nil:
		return memberTopic(r.Member.Index)
	case r.Live():
		return topicOpened
	case r.IsParent() && r.Array.Opened == p.Count:
		return topicArray // each member has told its own
	}
	return ""
}

// FindCycle returns ids that lead from one of the starts round to an id met
// before, going by what each waits for, or nil if there are none.
func FindCycle(waitsFor map[string][]string, starts ...string) []string {
	var path []string
	onPath := map[string]bool{} // false once an id is cleared
	var visit func(id string) []string
	visit = func(id string) []string {
		open, seen := onPath[id]
		if open {
			return append(path[slices.Index(path, id):], id)
		}
		if seen {
			return nil
		}
		onPath[id] = true
		path = append(path, id)
		for _, next := range waitsFor[id] {
			if cycle := visit(Root(next)); cycle != nil {
				return cycle
			}
		}
		onPath[id] = false
		path = path[:len(path)-1]
		return nil
	}
	for _, start := range starts {
		if cycle := visit(start); cycle != nil {
			return cycle
		}
	}
	return nil
}

// FormatCycle names the runs of a cycle, or its ends if it is long.
func FormatCycle(cycle []string) string {
	const ends = 3
	var names []string
	for i, id := range cycle {
		if i < ends || i >= len(cycle)-ends {
			names = append(names, strconv.Quote(id))
		} else if i == ends {
			names = append(names, strconv.Itoa(len(cycle)-2*ends)+" more")
		}
	}
	return strings.Join(names, " -> ")
}
