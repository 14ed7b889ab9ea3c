package run

import "slices"

// MaxRetriedBy is how many retries a run points to. It keeps the first ones, so
// that a repeated message never pushes another out.
const MaxRetriedBy = 50

// Retried records that the run with this id repeats this one.
type Retried struct{ By string }

func (r Retried) apply(m *machine) {
	if m.run.Kind() == KindNone || r.By == m.run.ID {
		return
	}
	if len(m.run.RetriedBy) < MaxRetriedBy && !slices.Contains(m.run.RetriedBy, r.By) {
		m.run.RetriedBy = append(slices.Clip(m.run.RetriedBy), r.By) // clipped, as the earlier state shares the array
	}
}
