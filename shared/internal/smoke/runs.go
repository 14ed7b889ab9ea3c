package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

const (
	// firstRecheck is when ecsq first asks ECS about a task. Only an event can
	// end a run sooner.
	firstRecheck = 2 * time.Minute
	// slowestEvent is the longest that an event may take and still count.
	slowestEvent = 30 * time.Second
)

// send enqueues a run with these further keys, and returns its id.
func (s *session) send(ctx context.Context, suffix, keys string) (string, error) {
	id := s.name + "-" + suffix
	s.track(func(m *made) { m.runs = append(m.runs, id) })
	body := fmt.Sprintf(`{"id": %q, "image": %q, "maxWait": "10m", "timeout": "15m", %s}`, id, image, keys)
	_, err := s.Send(ctx, service.OutputQueue, []string{body}, nil)
	return id, err
}

// follow polls a run until it is as wanted, has ended or has taken too long. It
// returns the last status, which is empty for a run that was never recorded.
func (s *session) follow(ctx context.Context, id string, wanted func(run.Report) bool) (report run.Report, err error) {
	_, err = s.until(ctx, stackTimeout, func() (bool, error) {
		var err error
		report, err = s.Status(ctx, id)
		if errors.Is(err, service.ErrNoRun) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		return wanted(report) || report.Status.Final(), nil
	})
	return report, err
}

func toTheEnd(run.Report) bool { return false }

func describe(r run.Report) string {
	if r.Status == "" {
		return "the request was never taken from the queue"
	}
	status := strings.TrimSpace(fmt.Sprintf("%s is %s %s", r.ID, r.Status, r.Reason))
	return status + strings.TrimSuffix(": "+r.Message, ": ")
}

// blockedByAccount reports whether the account's own setup held a run up: a
// network that can't pull the image, a quota, a pause, a cluster that is not allowed.
func blockedByAccount(r run.Report) bool {
	return slices.Contains([]run.Reason{run.InvalidRequest, run.StartFailed, run.NoCapacity, run.Throttled, run.Paused}, r.Reason)
}

// shortRun is a multi-role run of one task, as that needs no existing cluster.
func (s *session) shortRun(ctx context.Context) error {
	id, err := s.send(ctx, "exit", `"launchType": "FARGATE", "roles": [{"name": "main", "command": ["sh", "-c", "exit 3"]}]`)
	if err != nil {
		return err
	}
	var stopped time.Time
	report, err := s.follow(ctx, id, func(r run.Report) bool {
		if !stopped.IsZero() || len(r.Tasks) == 0 {
			return false
		}
		if s.hasStopped(ctx, r.Cluster, r.Tasks[0].ARN) {
			stopped = s.Clock.Now()
		}
		return false
	})
	if err != nil {
		return err
	}
	if !blockedByAccount(report) {
		s.judge(exitCodeArrives, aws.ToInt(report.ExitCode) == 3, "%s", describe(report))
	}
	took := report.FinishedAt.Sub(report.SubmittedAt).Round(time.Second)
	switch {
	case report.Reason != run.ExitCode:
		return errors.New(describe(report))
	case took < firstRecheck:
		s.record(eventsArrive, held, "the run ended after %s, before ecsq first asks ECS at %s", took, firstRecheck)
	case !stopped.IsZero() && s.since(stopped) > slowestEvent:
		s.record(eventsArrive, broken, "the run ended %s after its task; check the Finalizer's rules and log", s.since(stopped))
	default:
		return fmt.Errorf("the task took %s, so the sweep may have seen it stop; try again", took)
	}
	return nil
}

func (s *session) hasStopped(ctx context.Context, cluster, arn string) bool {
	out, err := s.ecs.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &cluster, Tasks: []string{arn}})
	return err == nil && len(out.Tasks) == 1 && aws.ToString(out.Tasks[0].LastStatus) == "STOPPED"
}

func (s *session) cancelledRun(ctx context.Context) error {
	id, err := s.send(ctx, "cancel", `"launchType": "FARGATE", "command": ["sleep", "`+longSleep+`"], "roles": [{"name": "leader"}, {"name": "worker"}]`)
	if err != nil {
		return err
	}
	report, err := s.follow(ctx, id, func(r run.Report) bool { return r.Status == run.Running })
	if err != nil {
		return err
	}
	if report.Status != run.Running {
		leaderRuns := len(report.Tasks) > 0 && report.Tasks[0].Status == "RUNNING"
		if leaderRuns && report.Address == "" {
			s.record(leaderAddress, broken, "%s", describe(report))
		}
		return errors.New(describe(report))
	}
	s.judge(leaderAddress, report.Address != "", "the leader's was %q", report.Address)

	cancelled := s.Clock.Now()
	if err := s.Cancel(ctx, id); err != nil {
		return err
	}
	report, err = s.follow(ctx, id, toTheEnd)
	if err != nil {
		return err
	}
	s.judge(cancelStops, report.Status == run.Cancelled, "%s after the cancel, %s", s.since(cancelled), describe(report))
	switch {
	case !s.ownsCluster(report):
		return errors.New("the stack has a DefaultCluster, so runs get no cluster of their own")
	case !report.Status.Final():
		return errors.New("the run did not end")
	}
	ended := s.Clock.Now()
	gone, err := s.until(ctx, stackTimeout, func() (bool, error) { return s.clusterGone(ctx, report.Cluster) })
	if err != nil {
		return err
	}
	s.judge(ownClusterGoes, gone, "%s %s %s after its run ended", report.Cluster, either(gone, "was gone", "was still there"), s.since(ended))
	return nil
}

func (s *session) ownsCluster(r run.Report) bool {
	return strings.HasPrefix(r.Cluster, plan.OwnClusterPrefix+s.Stack.Name+"_")
}

func (s *session) clusterGone(ctx context.Context, name string) (bool, error) {
	cluster, err := ecsapi.New(s.AWS, s.Stack.Name).Cluster(ctx, name)
	return cluster == nil && err == nil, err
}

// waitingRun asks for an instance in the scratch cluster, which has none. Only
// a later message can bring the try that falls back to Fargate.
func (s *session) waitingRun(ctx context.Context) error {
	id, err := s.send(ctx, "wait", fmt.Sprintf(
		`"cluster": %q, "launchType": "EC2", "command": ["true"], "fallback": [{"after": "15s", "launchType": "FARGATE"}]`, s.name))
	if err != nil {
		return err
	}
	waited := false
	report, err := s.follow(ctx, id, func(r run.Report) bool {
		waited = waited || r.Reason == run.NoCapacity
		return len(r.Tasks) > 0
	})
	launched := len(report.Tasks) > 0
	blockedOtherwise := blockedByAccount(report) && report.Cause != run.CauseNoInstances
	switch {
	case err != nil:
		return err
	case launched && !waited:
		return errors.New("the run fell back to Fargate without being seen as NoCapacity")
	case launched:
		s.record(waitingRunTried, held, "it waited with NoCapacity, then fell back to Fargate")
	case report.Status == "" || blockedOtherwise:
		return errors.New(describe(report))
	default:
		s.record(waitingRunTried, broken, "%s", describe(report))
	}
	return nil
}

func either(ok bool, yes, no string) string {
	if ok {
		return yes
	}
	return no
}
