package service

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// noIndex stands for the work of a run that is no array.
const noIndex = -1

// work is what a run and all its retries try to get done. Of an array, it is
// one index.
type work struct {
	original string
	index    int
}

// trace is what later retries have made of some work.
type trace struct {
	work work
	// done is the id of a retry in which it succeeded, and live of one in which it has not ended.
	done, live string
	// failed is set if it failed in one.
	failed bool
}

// history follows retryOf and retriedBy from run to run. That keeps a retry from
// repeating work that another has done. Members mostly lead to the same runs, hence the cache.
type history struct {
	*Service

	mu      sync.Mutex
	records map[string]*store.Record
	// gaps are warnings about retries that could not be followed.
	gaps map[string]bool
}

// add notes how the work stands in one retry.
func (t *trace) add(retry string, status run.Status) {
	switch {
	case status == run.Succeeded:
		t.done = retry
	case !status.Final():
		t.live = retry
	case status == run.Failed:
		t.failed = true
	}
}

// trace looks at one index in every retry that was sent since a run: its own,
// their retries, and those of the runs that it is itself a retry of.
func (h *history) trace(ctx context.Context, from *store.Record, index int) (trace, error) {
	queue, err := h.originals(ctx, from)
	if err != nil {
		return trace{}, err
	}
	originals := len(queue)
	found := trace{work: work{original: queue[originals-1].Run.ID, index: index}}
	for i := 0; i < len(queue); i++ {
		whole := queue[i]
		part, err := h.part(ctx, whole, index)
		if err != nil {
			return trace{}, err
		}
		if part == nil {
			continue
		}
		isLaterRetry := i >= originals && whole.Run.SubmittedAt >= from.Run.SubmittedAt
		if isLaterRetry {
			found.add(whole.Run.ID, part.Run.Status)
		}
		retries, err := h.retries(ctx, whole, part)
		if err != nil {
			return trace{}, err
		}
		for _, retry := range retries {
			if !hasRecord(queue, retry) {
				queue = append(queue, retry)
			}
		}
	}
	return found, nil
}

// originals returns a run, the one that it is a retry of, and so on as far back
// as they are recorded. An array stands for its member.
func (h *history) originals(ctx context.Context, from *store.Record) ([]*store.Record, error) {
	var chain []*store.Record
	record := from
	// retryOf is the sender's to set, so it can form a cycle.
	for record != nil && !hasRecord(chain, record) {
		earlierID := record.Plan.RetryOf
		if record.Run.Member != nil {
			earlierID, _, _ = run.SplitMemberID(record.Run.ID)
		} else {
			chain = append(chain, record)
		}
		earlier, err := h.load(ctx, earlierID)
		if err != nil {
			return nil, err
		}
		if earlier != nil && earlier.Run.SubmittedAt > record.Run.SubmittedAt {
			break // the id has expired, and is another run's now
		}
		record = earlier
	}
	if len(chain) == 0 {
		return []*store.Record{from}, nil
	}
	return chain, nil
}

// part returns the member of an array that has an index, or nil if it has none.
// Any other run does its work itself.
func (h *history) part(ctx context.Context, whole *store.Record, index int) (*store.Record, error) {
	if whole.Run.Array == nil || index == noIndex {
		return whole, nil
	}
	position, exists := whole.Plan.PositionOf(index)
	if !exists {
		return nil, nil
	}
	return h.member(ctx, whole, position)
}

// retries returns the runs that repeat a run, or one part of it.
func (h *history) retries(ctx context.Context, whole, part *store.Record) (retries []*store.Record, err error) {
	for _, original := range []*run.Run{whole.Run, part.Run} {
		if len(original.RetriedBy) == run.MaxRetriedBy {
			h.noteGap(fmt.Sprintf("only the first %d retries of %q are recorded, so what later ones did may run again", run.MaxRetriedBy, original.ID))
		}
		for _, id := range original.RetriedBy {
			retry, err := h.load(ctx, id)
			switch {
			case err != nil:
				return nil, err
			case retry == nil:
				h.noteGap(fmt.Sprintf("the retry %q is not recorded; if it has expired, what it did may run again", id))
			case retry.Plan.RetryOf == whole.Run.ID, retry.Plan.RetryOf == part.Run.ID:
				retries = append(retries, retry)
			}
		}
	}
	return retries, nil
}

// load returns nil if no run is recorded under the id.
func (h *history) load(ctx context.Context, id string) (*store.Record, error) {
	h.mu.Lock()
	record, known := h.records[id]
	h.mu.Unlock()
	if known || id == "" {
		return record, nil
	}
	record, err := h.findOrNil(ctx, id)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records[id] = record
	return record, nil
}

func (h *history) noteGap(gap string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gaps[gap] = true
}

func hasRecord(records []*store.Record, record *store.Record) bool {
	return slices.ContainsFunc(records, func(r *store.Record) bool { return r.Key == record.Key })
}
