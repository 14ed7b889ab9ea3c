package run

import "cmp"

// DefaultShare has the runs that name no share.
const DefaultShare = "default"

// Share is what an operator has set for a share. It is stored. A cap of zero is none.
type Share struct {
	Weight     int `json:"weight,omitempty"`
	MaxRunning int `json:"maxRunning,omitempty"`
	MaxCPU     int `json:"maxCpu,omitempty"`
	MaxMemory  int `json:"maxMemory,omitempty"`
	MaxGPU     int `json:"maxGpu,omitempty"`
}

// Shares are the shares that have been set, by name.
type Shares map[string]Share

// Of returns a share's settings, whether or not it has been set.
func (s Shares) Of(name string) Share {
	share := s[name]
	share.Weight = cmp.Or(share.Weight, 1)
	return share
}

// Capped reports whether the share has any cap.
func (s Share) Capped() bool { return s != Share{Weight: s.Weight} }

// Semaphore returns the semaphore in which a run of a size counts against the share's caps.
func (s Share) Semaphore(name string, size Size) Semaphore {
	return Semaphore{
		Kind:    ShareSemaphore,
		Key:     name,
		Max:     s.MaxRunning,
		Size:    size,
		MaxSize: Size{CPU: s.MaxCPU, Memory: s.MaxMemory, GPU: s.MaxGPU},
	}
}

// TooLarge reports whether a run of a size is over a cap of its share by itself, and if so why it waits.
func (s Shares) TooLarge(name string, size Size) (why Wait, tooLarge bool) {
	semaphore := s.Of(name).Semaphore(name, size)
	if semaphore.Admits(Held{}) {
		return Wait{}, false
	}
	return semaphore.Wait(), true
}

// Size returns the room that a run of the plan takes with all its tasks, before any fallback.
func (p *Plan) Size() Size { return p.runSize(0) }

// CountInShare counts a run that started before its share had a cap.
type CountInShare struct{}

func (CountInShare) apply(m *machine) {
	if m.run.Slots.anyLive() && m.run.Counted == nil {
		m.countIn(Share{})
	}
}

func (m *machine) countIn(share Share) {
	m.run.Counted = new(share.Semaphore(m.plan.ShareName(), m.plan.runSize(m.run.Fallbacks)))
}

// CountedSince returns what a resized run counts against its share beyond what an earlier
// state of it did. Amounts that have shrunk are negative.
func (r *Run) CountedSince(before *Run) (growth Semaphore, resized bool) {
	if r.Counted == nil || before.Counted == nil {
		return Semaphore{}, false
	}
	growth = *r.Counted
	growth.Size = growth.Size.Plus(before.Counted.Size, -1)
	return growth, growth.Size != Size{}
}
