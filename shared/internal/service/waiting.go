package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// reports returns the status of each record. A pause, and why a wait queue waits,
// are stored once instead of in every run they affect, so they are added here.
func (s *Service) reports(ctx context.Context, records []*store.Record) ([]run.Report, error) {
	var controls store.Controls
	var err error
	if slices.ContainsFunc(records, wantsLaunch) {
		if controls, err = s.Store.Controls(ctx); err != nil {
			return nil, err
		}
	}
	reports, queues := make([]run.Report, len(records)), map[run.QueueID]*store.Queue{}
	for i, record := range records {
		r := record.Run
		reports[i] = r.Report(s.Stack.Name, record.Plan)
		if r.Member != nil && r.Version == 0 { // it is not written yet
			if reports[i].Item, err = s.Store.Item(ctx, record.Plan, r.Member.Index); err != nil {
				return nil, err
			}
		}
		if r.Array != nil && !r.Status.Final() {
			reports[i].Counts = r.Counts(record.Plan, record.Tally)
		}
		if !wantsLaunch(record) {
			continue
		}
		queue := &store.Queue{}
		if wanted := s.waitQueueOf(record); wanted != nil {
			if queues[wanted.ID] == nil {
				if queues[wanted.ID], err = s.Store.Queue(ctx, wanted); err != nil {
					return nil, err
				}
			}
			queue = queues[wanted.ID]
		}
		paused := controls.Pauses.Stops(run.Scope{Cluster: reports[i].Cluster, Share: reports[i].Share})
		explainWait(&reports[i], queue, r.Key() == queue.Head.Key || r.Array != nil, paused, s.Now())
	}
	return reports, nil
}

// wantsLaunch is true for a run that waits for ecsq, not for a capacity provider to place its task.
func wantsLaunch(record *store.Record) bool {
	r := record.Run
	return r.Status == run.Waiting && r.Reason != run.AwaitsDependency && len(record.Plan.Roles) > 0 && (r.Queue != "" || len(r.Slots) == 0 || r.Slots[0].Phase == run.SlotIdle)
}

// waitQueueOf returns the wait queue of a run or of an array's members, or nil.
func (s *Service) waitQueueOf(record *store.Record) *run.Queue {
	r := record.Run
	if len(r.Slots) == 0 {
		r = run.Accept(&run.Run{}, record.Plan, run.Arrival{Member: &run.Member{}, SentAt: s.Now()}, s.Now())
	} else if r.Queue == "" {
		return nil
	}
	return r.CurrentQueue(record.Plan)
}

// explainWait gives a waiting run its queue's reason, which is newer than its own.
func explainWait(report *run.Report, queue *store.Queue, first, paused bool, now run.Instant) {
	why := queue.Wait
	switch own := (run.Wait{Reason: report.Reason, Cause: report.Cause, Message: report.Message}); {
	case paused:
		why = run.WaitForResume
	case why.Reason == "" || why.Reason == run.Paused:
		if why = own; own.Reason == run.Paused || own.Message == "" {
			why = run.WaitBehindOthers
		}
	case report.Version == 0: // a member that is not written yet waits for its array
		own.Cause = why.Cause
		why = own
	case own.Reason == why.Reason && own.Cause == why.Cause && own.Reason != run.InLine && own.Reason != run.AtLimit:
		why = own // it may have ECS's words
	case !first:
		why = why.Behind()
	}
	report.Reason, report.Cause, report.Message = why.Reason, why.Cause, strings.TrimSuffix(why.Message, ".")+"."

	next := run.At(report.NextTryAt)
	if queue.Miss.Matters() {
		next = max(next, queue.Miss.RetryAt)
	}
	if paused || next <= now { // the sweep makes the next try within a minute
		next = 0
	}
	report.NextTryAt = next.Time()
}

// AddPositions gives the first few waiting runs their Position.
func (s *Service) AddPositions(ctx context.Context, reports []run.Report) error {
	const most = 20 // each can take the reading of a whole pool
	var waiting []*run.Report
	for i := range reports {
		if reports[i].Status == run.Waiting && reports[i].Counts == nil && len(waiting) < most {
			waiting = append(waiting, &reports[i])
		}
	}
	return s.each(len(waiting), func(i int) (err error) {
		waiting[i].Position, err = s.Position(ctx, waiting[i].ID)
		return err
	})
}

// Position returns about how many runs of its pool go before a run, or nil if it
// is in no wait queue. It costs a read for each of the pool's queues.
func (s *Service) Position(ctx context.Context, id string) (*int, error) {
	record, err := s.find(ctx, id)
	if err != nil || record.Run.Queue == "" {
		return nil, err
	}
	own, entry := record.Run.CurrentQueue(record.Plan), record.Run.QueueEntry(record.Plan)
	pool, err := s.Store.Pool(ctx, own.Pool())
	if err != nil {
		return nil, err
	}
	queues := slices.DeleteFunc(pool.Queues, func(q *store.Queue) bool {
		return !q.Occupied() || q.Share == own.Share && q.Head.Compare(entry) >= 0
	})
	counts, err := gather(s, len(queues), func(i int) (int, error) {
		if queues[i].Share == own.Share {
			return s.Store.CountEntries(ctx, queues[i].ID, entry.Order())
		}
		return s.Store.CountEntries(ctx, queues[i].ID, run.SortKey{})
	})
	controls, controlsErr := s.Store.Controls(ctx)
	if err = cmp.Or(err, controlsErr); err != nil {
		return nil, err
	}
	ahead := map[string]int{}
	for i, queue := range queues {
		ahead[queue.Share] += counts[i]
	}
	return new(position(own.Share, ahead, controls.Shares)), nil
}

// position takes the runs ahead in one share, and those waiting in the others.
// Those go in proportion to their weights, for as long as they last.
func position(own string, ahead map[string]int, shares run.Shares) (total int) {
	for name, runs := range ahead {
		total += min(runs, ahead[own]*shares.Of(name).Weight/shares.Of(own).Weight)
	}
	return total
}
