package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/run"
)

// followTask tries the ways in which ecsq finds a task whose reply was lost.
func (s *session) followTask(ctx context.Context, first launch) error {
	s.repeat(ctx, tokenReplays, first)

	s.repeatChanged(ctx, first)

	if err := s.listed(ctx, listedByStarter, first.task, ecs.ListTasksInput{StartedBy: first.request.StartedBy}); err != nil {
		return err
	}
	_, err := s.ecs.ListTasks(ctx, &ecs.ListTasksInput{Cluster: &s.name, StartedBy: first.request.StartedBy, DesiredStatus: types.DesiredStatusStopped})
	if inconclusive(err) {
		return err
	}
	s.judge(starterAlone, err != nil, "%s", answer(err))

	if err := s.stop(ctx, task{cluster: s.name, arn: first.task}); err != nil {
		return err
	}
	if err := s.listed(ctx, stoppedListed, first.task, ecs.ListTasksInput{Family: &s.name, DesiredStatus: types.DesiredStatusStopped}); err != nil {
		return err
	}
	s.repeat(ctx, tokenOutlives, first)
	return nil
}

func (s *session) repeat(ctx context.Context, a assumption, first launch) {
	again := s.runTask(ctx, first.request)
	if inconclusive(again.err) {
		s.record(a, untested, "%s", again)
	} else {
		s.judge(a, again.task == first.task, "first %s, then %s", first, again)
	}
}

// repeatChanged sends another request with the first one's token.
func (s *session) repeatChanged(ctx context.Context, first launch) {
	changed := first.request
	changed.Group = aws.String("changed")
	clash := s.runTask(ctx, changed)
	conflict, isConflict := errors.AsType[*types.ConflictException](clash.err)
	switch {
	case inconclusive(clash.err):
		s.record(conflictNames, untested, "%s", clash)
	case isConflict:
		s.judge(conflictNames, slices.Contains(conflict.ResourceIds, first.task), "resourceIds was %v", conflict.ResourceIds)
	default:
		s.record(conflictNames, broken, "it got %s", clash)
	}
}

func (s *session) listed(ctx context.Context, a assumption, arn string, filter ecs.ListTasksInput) error {
	filter.Cluster = &s.name
	began := s.Clock.Now()
	found, err := s.until(ctx, listTimeout, func() (bool, error) {
		out, err := s.ecs.ListTasks(ctx, &filter)
		return err == nil && slices.Contains(out.TaskArns, arn), err
	})
	switch {
	case inconclusive(err):
		return err
	case err != nil:
		s.record(a, broken, "%s", errorText(err))
	default:
		s.judge(a, found, "%s after %s", either(found, "listed", "not listed"), s.since(began))
	}
	return nil
}

// emptyCluster goes through ecsq's own classifier.
func (s *session) emptyCluster(ctx context.Context) error {
	got := ecsapi.New(s.AWS, s.Stack.Name).RunTask(ctx, new(s.oversized(s.name)))
	if got.Outcome == run.Unknown || got.Outcome == run.RateLimited || got.Cause == run.CauseDenied {
		return errors.New(got.Message)
	}
	s.judge(emptyClusterText, got.Outcome == run.Shortage, "%s", got.Message)
	return nil
}

func (s *session) tokenAfterRefusal(ctx context.Context) error {
	request := s.onFargate("refused")
	request.Overrides = &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{{Name: aws.String("absent"), Command: []string{"true"}}}}
	refusal := s.runTask(ctx, request)
	if refusal.err == nil || inconclusive(refusal.err) {
		return fmt.Errorf("a request that ECS should refuse got %s", refusal)
	}
	corrected := s.runTask(ctx, s.onFargate("refused"))
	if inconclusive(corrected.err) {
		return corrected.err
	}
	s.judge(refusalKeeps, corrected.err == nil, "the corrected request, with the refused one's token, got %s", corrected)
	return nil
}

func (s *session) longGroups(ctx context.Context) error {
	const longest = 255
	var got [2]launch
	for extra := range got {
		request := s.onFargate(fmt.Sprint("group-", longest+extra))
		request.Group = aws.String(strings.Repeat("g", longest+extra))
		got[extra] = s.runTask(ctx, request)
		if inconclusive(got[extra].err) {
			return got[extra].err
		}
	}
	s.judge(groupLimit, got[0].err == nil && got[1].err != nil, "255 got %s; 256 got %s", got[0], got[1])
	return nil
}

// tokenAfterMiss can't tell a replayed miss from a fresh one, so it changes the
// request: a conflict shows that ECS kept the first answer.
func (s *session) tokenAfterMiss(ctx context.Context) error {
	if s.ec2Cluster == "" {
		return errors.New("only a cluster with an instance gives such a reply; name one with --ec2-cluster")
	}
	request := s.oversized(s.ec2Cluster)
	miss := s.runTask(ctx, request)
	if miss.failure == "" {
		return fmt.Errorf("cluster %s gave no such reply, but %s", s.ec2Cluster, miss)
	}
	request.Group = aws.String("changed")
	changed := s.runTask(ctx, request)
	if inconclusive(changed.err) {
		return changed.err
	}
	_, kept := errors.AsType[*types.ConflictException](changed.err)
	s.judge(missReplays, kept, "after %s, a changed request with that token got %s", miss, changed)
	return nil
}
