package sched

import (
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

// Missing is what a decision wanted of the table, and its snapshot lacked.
type Missing struct {
	Running    bool
	Semaphores []run.Semaphore
	// Runs are the queues that must be read further.
	Runs []*Queue
}

// Empty reports whether nothing is missing.
func (m Missing) Empty() bool { return !m.Running && len(m.Semaphores) == 0 && len(m.Runs) == 0 }

// table is where the policy gets what is costly to read. Where the snapshot lacks
// something, it notes that and makes an answer up. The policy can't tell, and
// goes on to show what else it will want, so that the reads can be made together.
type table struct {
	*Snapshot
	missing Missing
	// putOffUntil is when the running runs can be had, if the policy had to do without.
	putOffUntil run.Instant
}

// toRead returns what to read before deciding again. A made-up answer leads to
// needless questions, so only the most basic kind that is missing counts.
func (t *table) toRead() Missing {
	switch {
	case t.missing.Running:
		return Missing{Running: true}
	case len(t.missing.Semaphores) > 0:
		return Missing{Semaphores: t.missing.Semaphores}
	}
	return t.missing
}

// running returns the pool's running runs. They are many on a large cluster, so
// there they are to be had only now and then.
func (t *table) running() (_ []Running, available bool) {
	if t.Running != nil {
		return *t.Running, true
	}
	const (
		onePage     = 250
		pausePerRun = time.Millisecond
	)
	runs := t.Memory.Count.Runs
	readableAt := t.Memory.RunningReadAt.Add(time.Duration(runs) * pausePerRun)
	if runs <= onePage || t.Now >= readableAt {
		t.missing.Running = true
	} else {
		t.putOffUntil = readableAt
	}
	return nil, false
}

// semaphore returns how much of a semaphore is taken.
func (t *table) semaphore(s run.Semaphore) SemaphoreUse {
	use, known := t.Semaphores[IDOf(s)]
	if !known && len(t.missing.Semaphores) < t.MaxTasks {
		t.missing.Semaphores = addSemaphore(t.missing.Semaphores, s)
	}
	return use
}

// peek returns the run at a position of a queue, and whether there may be one.
// If it has not been read, that is the earliest that it could be, with no key.
func (t *table) peek(q *Queue, position int) (run.QueueEntry, bool) {
	switch {
	case position < len(q.Runs):
		return q.Runs[position], true
	case q.Complete || position > len(q.Runs):
		return run.QueueEntry{}, false
	case position > 0:
		return run.QueueEntry{SortKey: q.Runs[position-1].SortKey}, true
	}
	return run.QueueEntry{SortKey: q.Head.SortKey}, true
}

// use notes that the policy acts on the run at a position, which it must know then.
func (t *table) use(q *Queue, position int) {
	if position >= len(q.Runs) && !slices.Contains(t.missing.Runs, q) {
		t.missing.Runs = append(t.missing.Runs, q)
	}
}
