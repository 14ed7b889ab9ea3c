package service

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

const (
	page = 100
	// fewLive is how many unfinished runs are quicker to load and sort than to
	// find among all that were submitted.
	fewLive = 1000
)

// Selector picks runs. A run must match every field that is set, and one of
// the values of a list.
type Selector struct {
	Statuses []run.Status
	Reasons  []run.Reason
	Since    run.Instant
	Tags     map[string]string
	// Array picks among the members of this array alone.
	Array string
	// Members picks among the members of every array, as well as among the runs.
	Members bool
	// Live leaves out the runs that have ended.
	Live bool
}

// Matches reports whether a run is one of those selected.
func (s Selector) Matches(report run.Report) bool {
	for key, wanted := range s.Tags {
		if value, tagged := report.Tags[key]; !tagged || value != wanted {
			return false
		}
	}
	return (len(s.Statuses) == 0 || slices.Contains(s.Statuses, report.Status)) &&
		(len(s.Reasons) == 0 || slices.Contains(s.Reasons, report.Reason)) &&
		run.At(report.SubmittedAt) >= s.Since && (!s.Live || !report.Status.Final())
}

func (s Selector) onlyLive() bool {
	return s.Live || len(s.Statuses) > 0 && !slices.ContainsFunc(s.Statuses, run.Status.Final) ||
		len(s.Reasons) > 0 && !slices.ContainsFunc(s.Reasons, func(r run.Reason) bool { return !slices.Contains(WaitReasons, r) })
}

// The values that a Selector can match.
var (
	Statuses    = []run.Status{run.Waiting, run.Starting, run.Running, run.Stopping, run.Succeeded, run.Failed, run.Cancelled}
	WaitReasons = []run.Reason{run.NoCapacity, run.Throttled, run.InLine, run.AtLimit, run.Retry, run.Paused}
	Reasons     = append(slices.Clone(WaitReasons), run.InvalidRequest, run.LaunchRefused, run.NameInUse, run.WaitTimeout,
		run.StartFailed, run.LaunchTimeout, run.Timeout, run.ExitCode, run.OutOfMemory, run.Interrupted, run.Stopped, run.Lost)
)

// pageFunc takes a page of records.
type pageFunc func([]*store.Record) (more bool, err error)

// Select calls each with the selected runs until it says stop: newest first, with
// members after their array, by index. It reads indexes, which may lag by a moment.
func (o *Service) Select(ctx context.Context, s Selector, each func(run.Report) (more bool)) error {
	// What members share with their array can rule them all out unread.
	shared := Selector{Tags: s.Tags, Since: s.Since, Live: s.onlyLive()}
	more := true
	var offer pageFunc
	offer = func(records []*store.Record) (bool, error) {
		reports, err := o.Reports(ctx, records)
		for i := 0; i < len(reports) && more && err == nil; i++ {
			if s.Matches(reports[i]) {
				more = each(reports[i])
			}
			if more && s.Members && records[i].Run.Array != nil && shared.Matches(reports[i]) {
				err = o.members(ctx, records[i], offer)
			}
		}
		return more && err == nil, err
	}
	if s.Array != "" {
		parent, err := o.Find(ctx, s.Array)
		if err != nil {
			return err
		}
		return o.members(ctx, parent, offer)
	}
	if s.onlyLive() {
		return o.unfinished(ctx, s.Since, offer)
	}
	return o.submitted(ctx, s.Since, nil, offer)
}

func (o *Service) unfinished(ctx context.Context, since run.Instant, offer pageFunc) error {
	entries, err := o.Store.Unfinished(ctx, math.MaxInt32)
	if err != nil {
		return err
	}
	keys, live := make([]run.Key, 0, len(entries)), make(map[run.Key]bool, len(entries))
	for _, entry := range entries {
		if !live[entry.Key] { // one whose due time moved can be read twice
			keys, live[entry.Key] = append(keys, entry.Key), true
		}
	}
	if len(keys) > fewLive {
		return o.submitted(ctx, since, live, offer)
	}
	records, err := o.loadRuns(ctx, keys, map[run.Key]bool{})
	if err != nil {
		return err
	}
	slices.SortStableFunc(records, func(a, b *store.Record) int { return cmp.Compare(b.Run.SubmittedAt, a.Run.SubmittedAt) })
	_, err = offer(records)
	return err
}

// submitted pages through the runs sent since a time; if among is not nil,
// through those of them that it holds.
func (o *Service) submitted(ctx context.Context, since run.Instant, among map[run.Key]bool, offer pageFunc) error {
	members := map[run.Key]bool{}
	return o.Store.Submitted(ctx, since, func(keys []run.Key) (bool, error) {
		keys = slices.DeleteFunc(keys, func(key run.Key) bool {
			skip := members[key] || among != nil && !among[key]
			delete(among, key)
			return skip
		})
		records, err := o.loadRuns(ctx, keys, members)
		if err != nil {
			return false, err
		}
		more, err := offer(records)
		return more && (among == nil || len(among) > 0), err
	})
}

// loadRuns returns the runs under the keys, but for members of arrays. The first
// member that it meets adds all its siblings to members, so they need no read.
func (o *Service) loadRuns(ctx context.Context, keys []run.Key, members map[run.Key]bool) ([]*store.Record, error) {
	records := make([]*store.Record, len(keys))
	err := o.Each(len(keys), func(i int) (err error) {
		records[i], err = o.Store.Load(ctx, keys[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(records, func(record *store.Record) bool {
		if parent, _, _ := run.SplitMemberID(record.Run.ID); record.Run.Member != nil && !members[record.Key] {
			for position := range record.Plan.Count {
				members[run.KeyOf(run.MemberID(parent, record.Plan.IndexAt(position)))] = true
			}
		}
		return record.Run.Status == "" || record.Run.Member != nil
	}), nil
}

// members pages through an array, reading only the members that it has opened.
func (o *Service) members(ctx context.Context, parent *store.Record, offer pageFunc) error {
	if parent.Run.Array == nil {
		return Unfit(fmt.Sprintf("%q is not an array with members", parent.Run.ID))
	}
	for from := 0; from < parent.Plan.Count; from += page {
		records := make([]*store.Record, min(page, parent.Plan.Count-from))
		err := o.Each(len(records), func(i int) (err error) {
			records[i], err = o.member(ctx, parent, from+i)
			return err
		})
		if err != nil {
			return err
		}
		if more, err := offer(slices.DeleteFunc(records, func(r *store.Record) bool { return r == nil })); !more {
			return err
		}
	}
	return nil
}

// member returns nil for a member whose record has expired.
func (o *Service) member(ctx context.Context, parent *store.Record, position int) (*store.Record, error) {
	index := parent.Plan.IndexAt(position)
	if position < parent.Run.Array.Opened {
		record, err := o.Store.LoadID(ctx, run.MemberID(parent.Run.ID, index))
		if err != nil || record.Run.Nonce == parent.Run.Nonce {
			return record, err
		}
	}
	return UnwrittenMember(parent, index), nil
}
