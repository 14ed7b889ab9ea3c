package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/smithy-go"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

const (
	image = "public.ecr.aws/docker/library/busybox:stable"
	// longSleep ends a task by itself even if this program is killed.
	longSleep = "900"
	// stackTimeout is for anything that waits on a task or on the stack's sweep.
	stackTimeout = 5 * time.Minute
	// listTimeout is for ECS's listings, which are eventually consistent.
	listTimeout = 30 * time.Second
)

// A probe tests some assumptions. Its error says why it did not get to the rest.
type probe struct {
	run   func(context.Context) error
	tests []assumption
}

// session is one smoke test of one stack.
type session struct {
	*service.Service
	ecs *ecs.Client
	// ec2Cluster is a cluster of the user's that has instances, or empty.
	ec2Cluster string
	// name is that of the scratch cluster and queue, and starts every other name.
	name string

	mu       sync.Mutex
	out      *term.Printer
	findings map[assumption]finding
	made     made
}

func newSession(stack *service.Service, ec2Cluster string, out *term.Printer) *session {
	return &session{
		Service:    stack,
		ecs:        ecs.NewFromConfig(stack.AWS),
		ec2Cluster: ec2Cluster,
		name:       "ecsq-smoke-" + run.NewNonce(stack.Random),
		out:        out,
		findings:   map[assumption]finding{},
	}
}

// test runs every probe, and cleans up even if the context has ended.
func (s *session) test(ctx context.Context) (result outcome) {
	defer func() { result.left = s.cleanUp(context.WithoutCancel(ctx)) }()

	// The scratch cluster comes first, since its first task must follow at once.
	first, setupErr := s.setUp(ctx)
	inScratch := func(body func(context.Context) error) func(context.Context) error {
		if setupErr != nil {
			return func(context.Context) error { return setupErr }
		}
		return body
	}
	probes := []probe{
		{s.shortRun, []assumption{exitCodeArrives, eventsArrive}},
		{s.cancelledRun, []assumption{leaderAddress, cancelStops, ownClusterGoes}},
		{inScratch(s.waitingRun), []assumption{waitingRunTried}},
		{inScratch(func(ctx context.Context) error { return s.followTask(ctx, first) }),
			[]assumption{usableAtOnce, tokenReplays, conflictNames, listedByStarter, starterAlone, stoppedListed, tokenOutlives}},
		{inScratch(s.emptyCluster), []assumption{emptyClusterText}},
		{inScratch(s.tokenAfterRefusal), []assumption{refusalKeeps}},
		{inScratch(s.longGroups), []assumption{groupLimit}},
		{inScratch(s.tokenAfterMiss), []assumption{missReplays}},
		{inScratch(s.createAgain), []assumption{createRepeats, createKeepsTags}},
		{s.visibility, []assumption{redelivers, handleIsAnyone}},
		{loopDetection, []assumption{noLoopDetection}},
	}
	s.Clock.Parallel(len(probes), len(probes), func(i int) {
		if err := probes[i].run(ctx); err != nil {
			for _, a := range probes[i].tests {
				s.record(a, untested, "%s", errorText(err))
			}
		}
	})
	for _, p := range probes {
		for _, a := range p.tests {
			result.findings = append(result.findings, s.findings[a])
		}
	}
	return result
}

func loopDetection(context.Context) error {
	return errors.New("the Submitter opts out of loop detection, so only a function of its own could show it; Lambda's metric RecursiveInvocationsDropped should stay at 0")
}

// until polls a condition, and returns false if it is not met in time.
func (s *session) until(ctx context.Context, limit time.Duration, met func() (bool, error)) (bool, error) {
	began := s.Clock.Now()
	for {
		if ok, err := met(); ok || err != nil {
			return ok, err
		}
		waited := s.since(began)
		if waited >= limit {
			return false, nil
		}
		if err := s.Clock.Sleep(ctx, service.PollPause(waited, 1)); err != nil {
			return false, err
		}
	}
}

func (s *session) since(t time.Time) time.Duration {
	return s.Clock.Now().Sub(t).Round(100 * time.Millisecond)
}

// inconclusive reports whether an error is about the caller or the moment, and
// so says nothing of the request.
func inconclusive(err error) bool {
	if err == nil {
		return false
	}
	outcome := ecsapi.Classify(err).Outcome
	return outcome == run.Unknown || outcome == run.RateLimited || strings.Contains(errorText(err), "AccessDenied")
}

// errorText returns AWS's own part of an error, if it has one.
func errorText(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Sprintf("%s: %s", answer.ErrorCode(), answer.ErrorMessage())
	}
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return err.Error()
}
