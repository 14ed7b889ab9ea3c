package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

const (
	// Of a bare id, nothing says whether a request is on its way. It gets so long
	// to be recorded, or to take the place of an earlier refusal.
	arrivalPatience = time.Minute
	refusalPatience = 5 * time.Second
	// failedRounds is how many rounds of reads in a row may fail.
	failedRounds = 5
)

// PollPause returns the pause between rounds of n reads, for a wait that has
// lasted so long: quick runs end promptly, and long ones cost little.
func PollPause(waited time.Duration, n int) time.Duration {
	return min(max(waited/10, 100*time.Millisecond), 5*time.Second) + time.Duration(n)*2*time.Millisecond
}

// Wait returns the final status of each run. watch, if not nil, sees them all
// after every round; one that is not recorded yet has an ID and no Status.
// After an error Wait returns what it last saw.
func (p *Service) Wait(ctx context.Context, receipts []Receipt, watch func([]run.Report)) ([]run.Report, error) {
	reports, pending := make([]run.Report, len(receipts)), make([]int, len(receipts))
	for i, receipt := range receipts {
		reports[i].ID, pending[i] = receipt.ID, i
	}
	began, failures := p.Clock.Now(), 0
	for {
		err := p.refresh(ctx, receipts, pending, reports, began)
		if failures++; err == nil {
			failures = 0
		} else if failures == failedRounds || errors.Is(err, ErrNoRun) || errors.Is(err, store.ErrUnreadable) {
			return reports, err
		}
		if watch != nil {
			watch(reports)
		}
		if pending = slices.DeleteFunc(pending, func(i int) bool { return reports[i].Status.Final() }); len(pending) == 0 {
			return reports, nil
		}
		if err := p.Clock.Sleep(ctx, PollPause(p.Clock.Now().Sub(began), len(pending))); err != nil {
			return reports, err
		}
	}
}

// refresh brings the reports at the pending positions up to date.
func (p *Service) refresh(ctx context.Context, receipts []Receipt, pending []int, reports []run.Report, began time.Time) error {
	records := make([]*store.Record, len(pending))
	err := p.Each(len(pending), func(i int) (err error) {
		records[i], err = p.Resolve(ctx, receipts[pending[i]], p.Clock.Now().Sub(began))
		return err
	})
	if err != nil {
		return err
	}
	var found []*store.Record
	var positions []int
	for i, record := range records {
		if record != nil {
			found, positions = append(found, record), append(positions, pending[i])
		}
	}
	fresh, err := p.Reports(ctx, found)
	for i, report := range fresh {
		reports[positions[i]] = report
	}
	return err
}

// Resolve returns the record that answers a receipt, or nil if it is yet to
// come. waited is how long the caller has been asking.
func (p *Service) Resolve(ctx context.Context, receipt Receipt, waited time.Duration) (*store.Record, error) {
	sent := receipt.MessageID != ""
	record, err := p.Find(ctx, receipt.ID)
	switch {
	case errors.Is(err, ErrNoRun) && (sent || waited < arrivalPatience):
	case err != nil:
		return nil, err
	case !sent && (record.Run.TakesID() || waited >= refusalPatience):
		return record, nil
	case !sent:
	// A refusal has the message's id where a run has its request's fingerprint.
	case record.Run.Fingerprint == receipt.MessageID, record.Run.Fingerprint == receipt.Fingerprint:
		return record, nil
	case record.Run.TakesID() && receipt.Fingerprint == "", overwrote(record.Run, receipt, p.Now()):
		return p.refusalOr(ctx, receipt, record)
	}
	if !sent {
		return nil, nil
	}
	return p.refusalOr(ctx, receipt, nil)
}

// overwrote reports whether another message's refusal must have replaced the
// receipt's own, which would otherwise be waited for for ever: the two were in
// the queue together, and the other was dealt with long ago.
func overwrote(other *run.Run, receipt Receipt, now run.Instant) bool {
	return !other.TakesID() && receipt.SentAt != 0 && other.FinishedAt >= receipt.SentAt &&
		receipt.SentAt.Since(other.SubmittedAt) < refusalPatience && now.Since(other.FinishedAt) > arrivalPatience
}

// refusalOr prefers the refusal under the message's id, which is where one is
// stored if the request's own id is taken or unreadable.
func (p *Service) refusalOr(ctx context.Context, receipt Receipt, otherwise *store.Record) (*store.Record, error) {
	refusal, err := p.Store.LoadID(ctx, receipt.MessageID)
	if err != nil || refusal.Run.Status != "" {
		return refusal, err
	}
	return otherwise, nil
}
