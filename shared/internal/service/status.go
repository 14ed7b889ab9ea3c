package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// ErrNoRun means that no run is recorded under an id.
var ErrNoRun = errors.New("no such run")

// NoRun returns the ErrNoRun of an id.
func NoRun(id string) error {
	return fmt.Errorf("%w: %q; it may still be in the queue, be another stack's, or have ended over 30 days ago", ErrNoRun, id)
}

// Status returns a run's present status.
func (p *Service) Status(ctx context.Context, id string) (run.Report, error) {
	record, err := p.Find(ctx, id)
	if err != nil {
		return run.Report{}, err
	}
	reports, err := p.Reports(ctx, []*store.Record{record})
	if err != nil {
		return run.Report{}, err
	}
	return reports[0], nil
}

// Find returns a run's record, or ErrNoRun. The record of a member that its
// array has not written is made up, and must not be saved.
func (p *Service) Find(ctx context.Context, id string) (*store.Record, error) {
	record, err := p.Store.LoadID(ctx, id)
	if err != nil || record.Run.Status != "" {
		return record, err
	}
	parentID, index, isMember := run.SplitMemberID(id)
	if !isMember {
		return nil, NoRun(id)
	}
	parent, err := p.Store.LoadID(ctx, parentID)
	if err != nil {
		return nil, err
	}
	if member := UnwrittenMember(parent, index); member != nil {
		return member, nil
	}
	// The array may have written it between the two reads.
	if record, err = p.Store.LoadID(ctx, id); err == nil && record.Run.Status == "" {
		return nil, NoRun(id)
	}
	return record, err
}

// UnwrittenMember returns what stands for a member that its array has not
// written, and nil if the array has written it or has no such member.
func UnwrittenMember(parent *store.Record, index int) *store.Record {
	array := parent.Run
	position, exists := parent.Plan.PositionOf(index)
	if array.Array == nil || !exists || position < array.Array.Written {
		return nil
	}
	member := &run.Run{
		ID: run.MemberID(array.ID, index), Member: &run.Member{Index: index}, Attempt: 1, SubmittedAt: array.SubmittedAt,
		Status: run.Waiting, Reason: run.InLine, Message: "In line behind earlier members of its array.",
	}
	if position >= array.Array.Opened && (array.Ending != nil || array.Status.Final()) {
		member.Status, member.Reason, member.FinishedAt = run.Cancelled, "", array.FinishedAt
		member.Message = "Its array ended before this member joined the line."
	}
	return &store.Record{Key: member.Key(), Run: member, Plan: parent.Plan}
}

// Reports returns the status of each record. What many waiting runs share is
// stored once, not in each of them, so it is added here.
func (p *Service) Reports(ctx context.Context, records []*store.Record) ([]run.Report, error) {
	var pauses run.Pauses
	var err error
	if slices.ContainsFunc(records, wantsLaunch) {
		if pauses, err = p.Store.Pauses(ctx); err != nil {
			return nil, err
		}
	}
	reports, lines := make([]run.Report, len(records)), map[run.QueueID]*store.WaitQueue{"": {}}
	for i, record := range records {
		r := record.Run
		reports[i] = r.Report(p.Stack.Name, record.Plan)
		if r.Array != nil && !r.Status.Final() {
			reports[i].Counts = r.Counts(record.Plan, record.Tally)
		}
		if !wantsLaunch(record) {
			continue
		}
		id := lineOf(record)
		if lines[id] == nil {
			if lines[id], err = p.Store.WaitQueue(ctx, id); err != nil {
				return nil, err
			}
		}
		explainWait(&reports[i], lines[id], pauses.Stops(reports[i].Cluster), p.Now())
	}
	return reports, nil
}

// wantsLaunch is false for a run whose task a capacity provider has already.
func wantsLaunch(record *store.Record) bool {
	r := record.Run
	return r.Status == run.Waiting && (r.Queue != "" || len(r.Slots) == 0 || r.Slots[0].Phase == run.SlotIdle)
}

// lineOf returns the line that a run stands in, or that an array's members do.
func lineOf(record *store.Record) run.QueueID {
	if len(record.Run.Slots) > 0 || len(record.Plan.Roles) == 0 {
		return record.Run.Queue
	}
	option := record.Plan.Option(0, 0)
	return run.QueueID(run.QueuePrefix(option.Cluster) + option.Shape)
}

func explainWait(report *run.Report, line *store.WaitQueue, paused bool, now run.Instant) {
	if paused {
		report.Reason, report.Cause, report.Message = run.Paused, "", run.EnqueueForResume.Message+"."
		report.NextTryAt = run.Instant(0).Time()
		return
	}
	if report.Reason == run.Paused || report.Message == "" {
		report.Reason, report.Message = run.InLine, run.EnqueueBehindOthers.Message+"."
	}
	// A run that has missed has ECS's words already.
	if cause := strings.TrimSuffix(line.Message, "."); cause != "" && report.Reason != run.NoCapacity && report.Reason != run.Throttled {
		report.Message = strings.TrimSuffix(report.Message, ".") + "; the line's last try ended: " + cause + "."
	}
	// With no time ahead, the sweep brings the next try within a minute.
	next := max(run.At(report.NextTryAt), line.NextTryAt)
	if next <= now {
		next = 0
	}
	report.NextTryAt = next.Time()
}
