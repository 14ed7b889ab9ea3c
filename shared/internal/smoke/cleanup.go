package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/service"
)

// made is what a session may have created. What has a known name is noted
// before the call, since a call that fails may still have worked.
type made struct {
	runs, definitions []string
	tasks             []task
	cluster           bool
	queueURL          string
}

type task struct{ cluster, arn string }

func (s *session) track(change func(*made)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.made)
}

// cleanUp returns what it could not remove. It does not count on the stack,
// which may be the thing that is broken.
func (s *session) cleanUp(ctx context.Context) (left []string) {
	s.out.Linef("Cleaning up.")
	retry := func(what string, remove func() error) {
		var last error
		_, _ = s.until(ctx, stackTimeout, func() (bool, error) { // fails only with the context, which can't end
			last = remove()
			return last == nil || strings.Contains(errorText(last), "AccessDenied"), nil
		})
		if last != nil {
			left = append(left, what+": "+errorText(last))
		}
	}
	for _, t := range s.made.tasks {
		retry("task "+t.arn, func() error { return s.stop(ctx, t) })
	}
	for _, id := range s.made.runs {
		ending := &runToEnd{id: id}
		retry("run "+id, func() error { return s.endRun(ctx, ending) })
	}
	if s.made.cluster {
		retry("cluster "+s.name, func() error { return s.removeCluster(ctx, s.name) })
	}
	for _, definition := range s.made.definitions {
		retry("task definition "+definition, func() error { return s.deregister(ctx, definition) })
	}
	if url := s.made.queueURL; url != "" {
		retry("queue "+url, func() error {
			_, err := s.SQS.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: &url})
			return err
		})
	}
	return left
}

func (s *session) stop(ctx context.Context, t task) error {
	_, err := ecsapi.New(s.AWS, s.Stack.Name).Stop(ctx, t.cluster, t.arn, "ecsq smoke test")
	return err
}

// runToEnd is how far the cleanup has got with a run.
type runToEnd struct {
	id        string
	cancelled bool
}

// endRun takes one step towards a run's end, and returns nil once it is there.
func (s *session) endRun(ctx context.Context, r *runToEnd) error {
	report, err := s.Status(ctx, r.id)
	unrecorded := errors.Is(err, service.ErrNoRun)
	switch {
	case err != nil && !unrecorded:
		return err
	case report.Status.Final() && s.ownsCluster(report):
		return s.removeCluster(ctx, report.Cluster)
	case report.Status.Final():
		return nil
	case !r.cancelled:
		if err := s.Cancel(ctx, r.id); err != nil {
			return err
		}
		r.cancelled = true
		return errors.New("it was only just cancelled")
	case unrecorded: // the cancel is behind it in the queue, or ahead and remembered
		return nil
	}
	for _, t := range report.Tasks {
		if err := s.stop(ctx, task{cluster: report.Cluster, arn: t.ARN}); err != nil {
			return err
		}
	}
	return fmt.Errorf("it is still %s", report.Status)
}

// removeCluster lists the tasks to stop, because a reply may have been lost.
func (s *session) removeCluster(ctx context.Context, name string) error {
	if gone, err := s.clusterGone(ctx, name); gone || err != nil {
		return err
	}
	live, err := s.ecs.ListTasks(ctx, &ecs.ListTasksInput{Cluster: &name})
	if err != nil {
		return err
	}
	for _, arn := range live.TaskArns {
		if err := s.stop(ctx, task{cluster: name, arn: arn}); err != nil {
			return err
		}
	}
	_, err = s.ecs.DeleteCluster(ctx, &ecs.DeleteClusterInput{Cluster: &name})
	return err
}

func (s *session) deregister(ctx context.Context, definition string) error {
	_, err := s.ecs.DescribeTaskDefinition(ctx, &ecs.DescribeTaskDefinitionInput{TaskDefinition: &definition})
	if err != nil && ecsapi.Classify(err).Cause.DefinitionGone() {
		return nil // it was never registered
	}
	_, err = s.ecs.DeregisterTaskDefinition(ctx, &ecs.DeregisterTaskDefinitionInput{TaskDefinition: aws.String(definition)})
	return err
}
