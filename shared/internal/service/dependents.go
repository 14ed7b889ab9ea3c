package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// withDependents returns the runs, and then those that have failed because of them.
func (r retrier) withDependents(ctx context.Context, records []*store.Record) ([]*store.Record, error) {
	taken, searched := map[string]bool{}, map[string]bool{}
	for _, record := range records {
		taken[record.Run.ID] = true
	}
	for i := 0; i < len(records); i++ {
		// A retry that went alone has left the dependents with its original.
		chain, err := r.originals(ctx, records[i])
		if err != nil {
			return nil, err
		}
		for _, step := range chain {
			if searched[step.Run.ID] || step.Run.Status == run.Succeeded {
				continue
			}
			searched[step.Run.ID] = true
			victims, err := r.failedBecauseOf(ctx, step.Run.ID)
			if err != nil {
				return nil, err
			}
			for _, victim := range victims {
				if !taken[victim.Run.ID] {
					taken[victim.Run.ID], records = true, append(records, victim)
				}
			}
		}
	}
	return records, nil
}

// failedBecauseOf returns the runs that needed a run, or one of its members, to
// end in another way, and so never started. An array stands for its members.
func (r retrier) failedBecauseOf(ctx context.Context, id string) (victims []*store.Record, err error) {
	const pageSize = 1000
	for after := ""; ; {
		page, err := r.Store.Dependents(ctx, id, "", after, pageSize)
		if err != nil || len(page) == 0 {
			return withoutNil(victims), err
		}
		found, err := gather(r.Service, len(page), func(i int) (*store.Record, error) {
			record, err := r.Store.LoadID(ctx, page[i].ID)
			if err != nil || record.Run.Reason != run.DependencyFailed || !slices.ContainsFunc(record.Run.WaitsFor(record.Plan), func(d run.Dependency) bool {
				return run.Root(d.ID) == id && d.On != run.OnEnd
			}) {
				return nil, err
			}
			if record.Run.Member != nil {
				return r.load(ctx, run.Root(record.Run.ID))
			}
			return record, nil
		})
		if err != nil {
			return nil, err
		}
		victims, after = append(victims, found...), page[len(page)-1].Topic
	}
}

// dependenciesFirst orders runs so that each follows those that it depends on.
func dependenciesFirst(records []*store.Record) (ordered []*store.Record) {
	byRoot := map[string][]*store.Record{}
	for _, record := range records {
		root := run.Root(record.Run.ID)
		byRoot[root] = append(byRoot[root], record)
	}
	seen := map[*store.Record]bool{}
	var visit func([]*store.Record)
	visit = func(records []*store.Record) {
		for _, record := range records {
			if !seen[record] {
				seen[record] = true
				for _, d := range record.Plan.DependsOn {
					visit(byRoot[run.Root(d.ID)])
				}
				ordered = append(ordered, record)
			}
		}
	}
	visit(records)
	return ordered
}

// part is one request of a retry: its members, if it has any, and what they wait for.
type part struct {
	indexes   []int
	dependsOn []run.Dependency
}

// partsOf works out what the retry of some members, or with none of a whole run,
// waits for. Members whose counterparts are in different retries need a request each.
func (r retrier) partsOf(ctx context.Context, record *store.Record, indexes []int) ([]part, error) {
	paired := slices.ContainsFunc(record.Plan.DependsOn, func(d run.Dependency) bool { return d.Each })
	if !paired {
		dependsOn, err := r.dependsOn(ctx, record, noIndex)
		return []part{{indexes, dependsOn}}, err
	}
	if indexes == nil {
		indexes = indexesOf(record.Plan)
	}
	var parts []part
	var obstacle error
	kept := 0
	for _, index := range indexes {
		dependsOn, err := r.dependsOn(ctx, record, index)
		if isUsage(err) {
			obstacle = cmp.Or(obstacle, err)
			continue
		} else if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(parts, func(p part) bool { return slices.Equal(p.dependsOn, dependsOn) })
		if at < 0 {
			at, parts = len(parts), append(parts, part{dependsOn: dependsOn})
		}
		parts[at].indexes, kept = append(parts[at].indexes, index), kept+1
	}
	if parts == nil {
		return nil, obstacle
	} else if obstacle != nil {
		r.Notice(fmt.Sprintf("leaving out %d of the members of %q: %v", len(indexes)-kept, record.Run.ID, obstacle))
	}
	return parts, nil
}

// dependsOn returns the dependencies for the retry of a run, or of one member. Those
// that are met are left out, since their records may expire, and those that have
// failed give way to their retries.
func (r retrier) dependsOn(ctx context.Context, record *store.Record, index int) (list []run.Dependency, err error) {
	for n, d := range record.Plan.DependsOn {
		whole, err := r.load(ctx, run.Root(d.ID))
		if err != nil {
			return nil, err
		}
		if whole == nil || !whole.Run.TakesID() {
			// A member that was never written, and so has no version, met nothing.
			if d.Each || record.Run.Version == 0 || slices.ContainsFunc(record.Run.Unmet, func(u run.Unmet) bool { return u.N == n }) {
				list = append(list, d)
			}
			continue
		}
		_, member, named := run.SplitMemberID(d.ID)
		if d.Each {
			member = index
		} else if !named {
			member = noIndex
		}
		if err := checkMember(whole, member); err != nil && member != noIndex {
			return nil, r.blocked(record, err.Error())
		}
		key := substitution{d, member}
		if _, known := r.substitutes[key]; !known {
			if r.substitutes[key], err = r.substitute(ctx, whole, d, member); err != nil {
				return nil, err
			}
		}
		for _, id := range r.substitutes[key] {
			if id == "" {
				return nil, r.blocked(record, adviceOn(whole, d))
			}
			if named {
				id = run.MemberID(id, member)
			}
			list = append(list, run.Dependency{ID: id, On: d.On, Each: d.Each})
		}
	}
	return list, nil
}

func (r retrier) blocked(record *store.Record, why string) error {
	if r.Blocked != nil {
		r.Blocked()
	}
	return Usagef("%q could not start, since %s", record.Run.ID, why)
}

// adviceOn says how to meet a dependency that has ended the wrong way.
func adviceOn(whole *store.Record, d run.Dependency) string {
	how, flags := "did not succeed", "--dependents"
	if d.On == run.OnFailure {
		how = "was cancelled"
	}
	if array := whole.Run.Array; array != nil && array.Tally.Succeeded+array.Tally.Failed < whole.Plan.Count && hasMembers(whole) {
		flags += " --cancelled"
	}
	return fmt.Sprintf("%q %s; retry that one with %s", d.ID, how, flags)
}

// substitution is a dependency, on one member or with noIndex on a whole run.
type substitution struct {
	run.Dependency
	index int
}

// substitute returns the runs that have to end for a dependency to be met now. An
// empty id stands for work that has failed and that nothing repeats.
func (r retrier) substitute(ctx context.Context, whole *store.Record, d run.Dependency, index int) (ids []string, err error) {
	target, err := r.part(ctx, whole, index)
	switch {
	case err != nil:
		return nil, err
	case target == nil || !target.Run.Status.Final() || d.On == run.OnFailure && target.Run.Status == run.Succeeded:
		return []string{whole.Run.ID}, nil
	case d.On == run.OnFailure && target.Run.Status == run.Failed || target.Run.Status == run.Succeeded:
		return nil, nil
	}
	indexes := []int{index}
	if index == noIndex && whole.Plan.Count > 0 {
		indexes = indexesOf(whole.Plan)
	}
	traces, err := gather(r.Service, len(indexes), func(i int) (trace, error) {
		if member, err := r.part(ctx, whole, indexes[i]); err != nil || member != nil && member.Run.Status == run.Succeeded {
			return trace{done: whole.Run.ID}, err
		}
		return r.trace(ctx, whole, indexes[i])
	})
	done := ""
	for _, found := range traces {
		id := found.live
		if again := r.sent[found.work]; again != nil {
			again.ID = cmp.Or(again.ID, r.newID())
			id = again.ID
		} else if found.done != "" || id == "" && d.On == run.OnEnd {
			if found.done != whole.Run.ID {
				done = found.done
			}
			continue
		} else if id == "" && found.failed && d.On == run.OnFailure {
			return nil, err
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if ids == nil && d.On == run.OnFailure { // the retry succeeded, so this one ends as not needed
		ids = []string{done}
	}
	return ids, err
}

func indexesOf(p *run.Plan) (indexes []int) {
	for position := range p.Count {
		indexes = append(indexes, p.IndexAt(position))
	}
	return indexes
}

// noteRetry lets later requests of the command depend on one.
func (r retrier) noteRetry(ctx context.Context, record *store.Record, again *request.Request) error {
	chain, err := r.originals(ctx, record)
	if err != nil {
		return err
	}
	original := chain[len(chain)-1].Run.ID
	if again.Count == 0 {
		r.sent[work{original, noIndex}] = again
	}
	for _, index := range indexesOf(&run.Plan{Count: again.Count, Indexes: again.Indexes}) {
		r.sent[work{original, index}] = again
	}
	return nil
}
