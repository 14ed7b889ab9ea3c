package run

import "encoding/json"

// Summary is what the sweep and the scheduler know of a run without loading it. They
// read it from an index, where each change costs a write, so it changes as seldom as it can.
type Summary struct {
	Gauge Gauge
	Uses  []Use
	// Lease is set while it may cancel the run.
	Lease Lease
}

// Summary returns what the index says of the run.
func (r *Run) Summary(p *Plan) Summary {
	return Summary{Gauge: r.gauge(p), Uses: r.Uses(p), Lease: r.lease(p)}
}

// HasTasks reports whether the run takes room, or has asked ECS for some.
func (s Summary) HasTasks() bool { return len(s.Uses) > 0 }

// Uncounted reports whether the run has tasks that do not count against its share's caps.
func (s Summary) Uncounted() bool { return s.HasTasks() && !s.Uses[0].Counted }

// Taken returns the room that the run's tasks take in all pools.
func (s Summary) Taken() Size {
	var total Size
	for _, use := range s.Uses {
		total = total.Plus(use.Taken(), 1)
	}
	return total
}

// storedSummary is a Summary as the attribute "census" has it.
type storedSummary struct {
	Waiting int     `json:"w,omitempty"`
	Active  int     `json:"a,omitempty"`
	Blocked int     `json:"b,omitempty"`
	Since   Instant `json:"t,omitempty"`
	Cluster string  `json:"c,omitempty"`
	Share   string  `json:"s,omitempty"`
	Queued  bool    `json:"q,omitempty"`
	Lease   Lease   `json:"l,omitzero"`
	storedUse
}

// storedUse is the Use in the pool of the run's leader, less what the rest of storedSummary says.
type storedUse struct {
	Size     Size    `json:"z,omitzero"`
	Fargate  bool    `json:"f,omitempty"`
	Counted  bool    `json:"k,omitempty"`
	Placed   Size    `json:"p,omitzero"`
	Unplaced SortKey `json:"u,omitzero"`
	Instance string  `json:"i,omitempty"`
	EndsBy   Instant `json:"e,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (s Summary) MarshalJSON() ([]byte, error) {
	stored := storedSummary{
		Waiting: s.Gauge.Waiting,
		Active:  s.Gauge.Active,
		Blocked: s.Gauge.Blocked,
		Since:   s.Gauge.Since,
		Cluster: s.Gauge.Cluster,
		Share:   s.Gauge.Share,
		Queued:  s.Gauge.Queued,
		Lease:   s.Lease,
	}
	if s.HasTasks() {
		use := s.Uses[0]
		stored.storedUse = storedUse{
			Size:     use.Size,
			Fargate:  use.Pool.Fargate(),
			Counted:  use.Counted,
			Placed:   use.Placed,
			Unplaced: use.Unplaced,
			Instance: use.Instance,
			EndsBy:   use.EndsBy,
		}
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Summary) UnmarshalJSON(data []byte) error {
	var stored storedSummary
	err := json.Unmarshal(data, &stored)
	gauge := Gauge{
		Cluster: stored.Cluster,
		Share:   stored.Share,
		Waiting: stored.Waiting,
		Active:  stored.Active,
		Blocked: stored.Blocked,
		Since:   stored.Since,
		Queued:  stored.Queued,
	}
	*s = Summary{Gauge: gauge, Lease: stored.Lease}
	// The first release said of a run with tasks only that it was active.
	if stored.Active > 0 || stored.storedUse != (storedUse{}) {
		s.Uses = []Use{{
			Pool:     PoolOf(stored.Cluster, stored.Fargate),
			Share:    gauge.ShareName(),
			Size:     stored.Size,
			Placed:   stored.Placed,
			Active:   stored.Active > 0,
			Counted:  stored.Counted,
			Unplaced: stored.Unplaced,
			Instance: stored.Instance,
			EndsBy:   stored.EndsBy,
		}}
	}
	return err
}
