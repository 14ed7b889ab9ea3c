package sim

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"ecsq/shared/internal/core/run"
)

const (
	tooSoon  = "started too soon"
	stranded = "stranded"
	// neverSent is a dependency that no job has as its id.
	neverSent = "never-sent"
	// hearsWithin is how long a healthy stack may take to act on the end of a
	// dependency, if the invocation that should have died.
	hearsWithin = 8 * time.Minute
	// givesUpWithin is how long it may take to give up on an unknown id, or to find a cycle.
	givesUpWithin = 20 * time.Minute
)

// drawDependencies has some jobs wait for earlier ones, which may be sent later.
// A few name the next job, which can make a cycle or may not exist.
func (s *simulation) drawDependencies(j *job, request map[string]any) {
	if len(s.jobs) == 0 || !s.chance(0.35) {
		return
	}
	for range pick(s, 1, 1, 1, 2, 3) {
		other := pick(s, s.jobs...)
		if at := slices.IndexFunc(s.jobs, func(j *job) bool { return j.members > 0 }); at >= 0 && j.members > 0 {
			other = s.jobs[at]
		}
		d := run.Dependency{ID: other.id, On: pick(s, run.OnSuccess, run.OnSuccess, run.OnEnd, run.OnEnd, run.OnFailure)}
		switch roll := s.random.IntN(100); {
		case roll < 2:
			d.ID = neverSent
		case roll < 8:
			d.ID = "job-" + strconv.Itoa(len(s.jobs)+1)
		case other.members > 0 && j.members > 0 && roll < 80:
			d.Each = true
		case other.members > 0 && roll < 50:
			d.ID = pick(s, other.runIDs()...)
		}
		j.dependsOn = append(j.dependsOn, d)
	}
	if last := s.jobs[len(s.jobs)-1]; slices.Contains(run.IDsOf(last.dependsOn), j.id) && s.chance(0.5) {
		j.dependsOn = append(j.dependsOn, run.Dependency{ID: last.id, On: run.OnSuccess})
	}
	request["dependsOn"] = j.dependsOn
}

// need is a dependency of one run or member, and how it stands.
type need struct {
	run.Dependency
	// known is false if its request was never accepted, and exists if that has no such member.
	known, exists bool
	status        run.Status
	endedAt       time.Time
}

// needs returns what a job's run or member depends on. It goes by the requests
// and by statuses, which other checks hold to the tasks that really ran.
func (s *simulation) needs(j *job, id string) (needs []need) {
	for _, d := range j.dependsOn {
		if _, index, isMember := run.SplitMemberID(id); isMember && d.Each {
			d.ID = run.MemberID(d.ID, index)
		}
		n := need{Dependency: d}
		if other := s.jobNamed(run.Root(d.ID)); other != nil && !other.invalid {
			n.known, n.exists = true, d.ID == other.id || slices.Contains(other.runIDs(), d.ID)
			report := s.report(d.ID)
			if report.Status == "" { // a member that was never opened ends with its array
				report = s.report(other.id)
			}
			n.status, n.endedAt = report.Status, report.FinishedAt
		}
		needs = append(needs, n)
	}
	return needs
}

func (n need) met() bool {
	return n.exists && n.status.Final() &&
		(n.On == run.OnEnd || n.On == run.OnSuccess && n.status == run.Succeeded || n.On == run.OnFailure && n.status == run.Failed)
}

// held reports whether a run has a dependency that is not met.
func (s *simulation) held(j *job, id string) bool {
	return slices.ContainsFunc(s.needs(j, id), func(n need) bool { return !n.met() })
}

// checkDependencies checks that a run started only once its dependencies were met,
// and that it did not wait on for long once they had ended.
func (s *simulation) checkDependencies(j *job, report run.Report) {
	tasks, settledAt := s.tasksOf(report.ID), later(report.SubmittedAt, s.faults.clearsAt)
	for _, n := range s.needs(j, report.ID) {
		if len(tasks) > 0 {
			s.Seen["met dependency"]++
			if n.Each {
				s.Seen["met counterpart"]++
			}
			if !n.met() || tasks[0].CreatedAt.Before(n.endedAt) {
				s.violate(tooSoon, "%s got a task at %v, but its dependency was %+v", report.ID, tasks[0].CreatedAt, n)
			}
		}
		if !n.known {
			settledAt = later(settledAt, s.faults.clearsAt.Add(givesUpWithin))
		}
		settledAt = later(settledAt, n.endedAt)
	}
	for _, event := range s.watch.published[report.ID] {
		if event.Reason == run.AwaitsDependency {
			s.Seen["wait for a dependency"]++
			break
		}
	}
	// The wait for room is on a clock that starts when the wait for dependencies ends.
	released := report.FinishedAt
	if record, err := s.Store.LoadID(context.Background(), report.ID); err == nil && len(record.Run.Unmet) == 0 {
		if released = record.Run.WaitingSince.Time(); report.Attempt > 1 {
			released = tasks[0].CreatedAt.Add(-j.maxWait)
		}
	}
	if report.Counts == nil && released.After(settledAt.Add(hearsWithin)) {
		s.violate(stranded, "%s waited for %v after its dependencies had ended", report.ID, released.Sub(settledAt))
	}
}

func endedByDependency(report run.Report) bool {
	return report.Reason == run.DependencyFailed || report.NotNeeded
}

// dependencyExplains reports whether the dependency that a run's message names explains its end.
func (s *simulation) dependencyExplains(j *job, report run.Report) bool {
	if len(s.tasksOf(report.ID)) > 0 {
		return false
	}
	if strings.Contains(report.Message, "form a cycle") {
		s.Seen["cycle"]++
		return report.Reason == run.DependencyFailed && s.leadsTo(j, j, len(s.jobs))
	}
	return slices.ContainsFunc(s.needs(j, report.ID), func(n need) bool {
		switch {
		case n.met() || !strings.Contains(report.Message, strconv.Quote(n.ID)):
			return false
		case !n.known:
			s.Seen["unknown dependency"]++
			return report.Reason == run.DependencyFailed && report.FinishedAt.Sub(report.SubmittedAt) >= 15*time.Minute
		case !n.exists:
			return report.Reason == run.DependencyFailed
		}
		return n.status.Final() && !report.FinishedAt.Before(n.endedAt) && (report.Status == run.Cancelled) == (n.status == run.Succeeded)
	})
}

// leadsTo reports whether a job depends on another, in so many steps at most.
func (s *simulation) leadsTo(from, to *job, steps int) bool {
	return from != nil && steps > 0 && slices.ContainsFunc(from.dependsOn, func(d run.Dependency) bool {
		next := s.jobNamed(run.Root(d.ID))
		return next == to || s.leadsTo(next, to, steps-1)
	})
}
