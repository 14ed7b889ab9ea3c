package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"

	"ecsq/shared/internal/aws/store"
)

// A stand-in's id is as long as a real task's, which is all hexadecimal and so can't
// be taken for one. It is also its run's id, so `ecsq status` takes it.
var (
	idPattern   = regexp.MustCompile(`ecsq[0-9a-f]{28}\b`)
	taskPattern = regexp.MustCompile(`^(?:arn:[^:]+:ecs:[^:]+:\d+:task/(?:[^/]+/)?)?(` + idPattern.String() + `)$`)
)

// standInID returns the id of one task of a RunTask call. generation counts how often
// the token has lapsed and been used again.
func standInID(stack, cluster, token string, generation, index int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d/%s", stack, cluster, generation, index, token))
	return fmt.Sprintf("ecsq%x", sum[:14])
}

// idOf returns the id of the stand-in that an id or ARN names, or "" for anything else.
func idOf(reference string) string {
	if match := taskPattern.FindStringSubmatch(reference); match != nil {
		return match[1]
	}
	return ""
}

// runsOf returns a run for each stand-in, by id. It is where a proxy notices their ends.
func (p *Proxy) runsOf(ctx context.Context, entries ...store.StandInEntry) (map[string]*state, error) {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID
	}
	runs, err := p.states.get(ctx, ids...)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if runs[entry.ID] == nil {
			runs[entry.ID] = unrecorded(entry, p.now())
		}
		p.noticeEnd(entry.ID, runs[entry.ID])
	}
	return runs, nil
}

// load returns a stand-in as the table has it now, or nil.
func (p *Proxy) load(ctx context.Context, id string) (*store.StandIn, error) {
	found, err := p.store.StandIns(ctx, []string{id})
	return found[id], err
}

// update changes a shallow copy of a stand-in, and saves and returns that. It starts
// over if another proxy was quicker.
func (p *Proxy) update(ctx context.Context, s *store.StandIn, change func(*store.StandIn) error) (*store.StandIn, error) {
	for s != nil {
		next := *s
		if err := change(&next); err != nil {
			return nil, err
		}
		err := p.store.SaveStandIn(ctx, &next)
		if err == nil {
			p.standIns.put(next.ID, &next)
			p.written.put(next.ID, &next)
		}
		if !errors.Is(err, store.ErrChanged) {
			return &next, err
		}
		s, err = p.load(ctx, s.ID)
		if err != nil {
			return nil, err
		}
	}
	return nil, errNoTask
}

// errNoTask has ECS's own words, which clients look for.
var errNoTask = refuse(invalidParameter, "The referenced task was not found.")

// openStandIns lists the stand-ins that are not closed.
func (p *Proxy) openStandIns(ctx context.Context) ([]store.StandInEntry, error) {
	listed, err := p.open.one(ctx, "")
	return p.withRecent(listed, isOpen), err
}

func isOpen(s *store.StandIn) bool   { return s.ClosedAt == 0 }
func isClosed(s *store.StandIn) bool { return s.ClosedAt != 0 }

// withRecent corrects a list of the open stand-ins, or of the closed ones, with those
// that this proxy has just written. So a caller can list what it has just started.
func (p *Proxy) withRecent(listed []store.StandInEntry, belongs func(*store.StandIn) bool) []store.StandInEntry {
	recent := p.written.all()
	entries := make([]store.StandInEntry, 0, len(listed))
	for _, entry := range listed {
		if recent[entry.ID] == nil {
			entries = append(entries, entry)
		}
	}
	for _, s := range recent {
		if belongs(s) {
			entries = append(entries, s.StandInEntry)
		}
	}
	return entries
}
