package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

const (
	// noticeStride is how many dependents hear of an end between notes of the progress.
	noticeStride = 10 * Width
	// nearby is how many runs the search for a cycle reads before it becomes choosy.
	nearby = 20
)

// Resolve has a stored run's dependencies tell it of their ends, and acts on those
// that have ended already. It does nothing for a run that waits for none.
func (e *Engine) Resolve(ctx context.Context, record *store.Record) error {
	jobs, err := e.resolve(ctx, []job{{record: record}})
	if err != nil {
		return err
	}
	return e.carryOut(ctx, jobs[0])
}

// resolve is Resolve for runs that share their reads. It adds what follows to their jobs.
//
// A run is listed as a dependent before its dependency is read, and that is marked
// as watched unless it has ended. So either the read sees the end, or the end sees the run.
func (e *Engine) resolve(ctx context.Context, jobs []job) ([]job, error) {
	var lists []func() error
	var ids []string
	for _, j := range jobs {
		if r := j.record.Run; r.Blocked() {
			for _, d := range r.WaitsFor(j.record.Plan) {
				ids = append(ids, d.ID)
				lists = append(lists, func() error { return e.Store.AddDependent(ctx, d.ID, r.AsDependent(j.record.Plan, d)) })
			}
		}
	}
	if err := Each(e, lists, func(list func() error) error { return list() }); err != nil || ids == nil {
		return jobs, err
	}
	news, err := e.readDependencies(ctx, ids)
	if err != nil {
		return jobs, err
	}
	return jobs, e.Parallel(len(jobs), Width, func(i int) error {
		record, news := jobs[i].record, news
		if record.Run.Member == nil { // a member is written only once nothing blocks its dependencies' arrays
			if err := e.findCycle(ctx, record.Run.ID, &news); err != nil {
				return err
			}
		}
		effects, err := e.save(ctx, record, news)
		jobs[i].effects = slices.Concat(jobs[i].effects, effects, []run.Effect{run.Deliver{}})
		return err
	})
}

// readDependencies reads runs by id, and marks them, or their arrays, as watched.
func (e *Engine) readDependencies(ctx context.Context, ids []string) (news run.Resolve, err error) {
	news.Runs = map[string]run.Planned{}
	if err := e.readInto(ctx, news.Runs, roots(ids), func(record *store.Record) error {
		_, err := e.save(ctx, record, run.Watch{})
		return err
	}); err != nil {
		return news, err
	}
	opened := slices.DeleteFunc(ids, func(id string) bool {
		parent, index, isMember := run.SplitMemberID(id)
		array := news.Runs[parent]
		if !isMember || array.Array == nil {
			return true
		}
		position, _ := array.Plan.PositionOf(index)
		return position >= array.Array.Opened
	})
	if err := e.readInto(ctx, news.Runs, opened, nil); err != nil {
		return news, err
	}
	for _, found := range news.Runs {
		if !found.TakesID() {
			heartbeat, err := e.Store.Heartbeat(ctx)
			news.Queue = heartbeat.Steady()
			return news, err
		}
	}
	return news, nil
}

func roots(ids []string) []string {
	found := make([]string, len(ids))
	for i, id := range ids {
		found[i] = run.Root(id)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// readInto loads runs into a map, after then, if given, has had each.
func (e *Engine) readInto(ctx context.Context, runs map[string]run.Planned, ids []string, then func(*store.Record) error) error {
	records := make([]*store.Record, len(ids))
	if err := e.Parallel(len(ids), Width, func(i int) (err error) {
		if records[i], err = e.Store.LoadID(ctx, ids[i]); err == nil && then != nil {
			err = then(records[i])
		}
		return err
	}); err != nil {
		return err
	}
	for i, record := range records {
		runs[ids[i]] = run.Planned{Run: record.Run, Plan: record.Plan}
	}
	return nil
}

// findCycle adds to news whether a run is in a cycle. The run that closes one is
// watched and has a blocked dependency, so no other needs a search.
//
// Beyond the nearby runs it follows only those with a greater key. That keeps the
// searches of a long chain short, and the least key of a cycle still goes all round.
func (e *Engine) findCycle(ctx context.Context, id string, news *run.Resolve) error {
	for _, dependency := range news.Runs {
		news.MayCycle = news.MayCycle || dependency.Blocked()
	}
	runs, waitsFor := map[string]run.Planned{}, map[string][]string{}
	for next := []string{id}; news.MayCycle && len(next) > 0 && e.HasTime(ctx, time.Second); {
		if err := e.readInto(ctx, runs, next, nil); err != nil {
			return err
		}
		var further []string
		for _, id := range next {
			if r := runs[id]; r.Blocked() {
				waitsFor[id] = run.IDsOf(r.WaitsFor(r.Plan))
				further = append(further, waitsFor[id]...)
			}
		}
		news.MayCycle = runs[id].WatchedAt != 0
		next = slices.DeleteFunc(roots(further), func(other string) bool {
			return runs[other].Run != nil || len(runs) > nearby && run.KeyOf(other) < run.KeyOf(id)
		})
	}
	// Behind a cycle, a run needs only to hear of its end.
	if cycle := run.FindCycle(waitsFor, id); cycle != nil && cycle[0] == id {
		news.Cycle = cycle
	}
	return nil
}

// notify passes a run's Notice on to some more of its dependents, and returns what
// is left of it. For a member, that begins with its array.
func (e *Engine) notify(ctx context.Context, record *store.Record) (left run.Notice, others []job, err error) {
	r := record.Run
	news := run.Resolve{Runs: map[string]run.Planned{r.ID: {Run: r, Plan: record.Plan}}}
	if r.Member != nil {
		parent, jobs, err := e.updateArray(ctx, record)
		if err != nil {
			return r.Notice, nil, err
		}
		if others = jobs; parent.Run.WatchedAt == 0 {
			return run.Notice{}, others, nil
		}
		news.Runs[run.Root(r.ID)] = run.Planned{Run: parent.Run, Plan: parent.Plan}
	}
	if !e.HasTime(ctx, 3*time.Second) {
		return r.Notice, others, e.Wake(ctx, wake.Wake{Run: record.Key}, 0)
	}
	page, err := e.Store.Dependents(ctx, r.ID, r.Topic(record.Plan), r.Notice.After, noticeStride)
	if err != nil {
		return r.Notice, others, err
	}
	told, err := e.eachMember(0, len(page), func(i int) (job, error) {
		dependent, err := e.Store.LoadID(ctx, page[i].ID)
		if errors.Is(err, store.ErrUnreadable) {
			e.Log.Fault(page[i].ID, err) // it must not hold the others back
			return job{}, nil
		} else if err != nil || !dependent.Run.Blocked() {
			return job{}, err
		}
		effects, err := e.save(ctx, dependent, news)
		return job{dependent, append(effects, run.Deliver{})}, err
	})
	switch others = append(others, told...); {
	case err != nil:
		return r.Notice, others, err
	case len(page) < noticeStride:
		return run.Notice{}, others, nil
	}
	return run.Notice{Of: r.Notice.Of, After: page[len(page)-1].Topic}, others, nil
}
