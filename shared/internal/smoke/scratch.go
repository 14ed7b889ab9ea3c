package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/aws/ecsapi"
)

// scratchTag must differ from ecsq's own tags: the stack is not to own these.
const scratchTag = "ecsq-smoke"

// setUp makes the scratch definitions and cluster, and returns the request and
// answer of the first task there.
func (s *session) setUp(ctx context.Context) (launch, error) {
	for _, definition := range s.scratchDefinitions() {
		s.track(func(m *made) { m.definitions = append(m.definitions, *definition.Family+":1") })
		if _, err := s.ecs.RegisterTaskDefinition(ctx, definition); err != nil {
			return launch{}, err
		}
	}
	s.track(func(m *made) { m.cluster = true })
	if err := s.createCluster(ctx, "first"); err != nil {
		return launch{}, err
	}
	first := s.runTask(ctx, s.onFargate("first"))
	if first.task != "" {
		s.record(usableAtOnce, held, "the RunTask right after CreateCluster got a task")
		return first, nil
	}
	if inconclusive(first.err) {
		return launch{}, first.err
	}
	// Only a later success shows that the cluster's age was the cause.
	if err := s.Clock.Sleep(ctx, listTimeout); err != nil {
		return launch{}, err
	}
	second := s.runTask(ctx, s.onFargate("second"))
	switch {
	case second.task == "":
		return launch{}, errors.New(second.String())
	case first.err == nil:
		s.record(usableAtOnce, untested, "Fargate had no room: %s", first)
	default:
		s.record(usableAtOnce, broken, "it took one %s later, but at first: %s", listTimeout, first)
	}
	return second, nil
}

// scratchDefinitions returns one definition for Fargate, and one that fits no instance.
func (s *session) scratchDefinitions() []*ecs.RegisterTaskDefinitionInput {
	const moreThanAnyInstance = 1 << 26 // MiB
	sleeper := &ecs.RegisterTaskDefinitionInput{
		Family:                  &s.name,
		Cpu:                     aws.String("256"),
		Memory:                  aws.String("512"),
		NetworkMode:             types.NetworkModeAwsvpc,
		RequiresCompatibilities: []types.Compatibility{types.CompatibilityFargate},
		ContainerDefinitions: []types.ContainerDefinition{
			{Name: aws.String("main"), Image: aws.String(image), Command: []string{"sleep", longSleep}},
		},
	}
	oversized := &ecs.RegisterTaskDefinitionInput{
		Family: aws.String(s.oversizedFamily()),
		ContainerDefinitions: []types.ContainerDefinition{
			{Name: aws.String("main"), Image: aws.String(image), Memory: aws.Int32(moreThanAnyInstance)},
		},
	}
	return []*ecs.RegisterTaskDefinitionInput{sleeper, oversized}
}

func (s *session) oversizedFamily() string { return s.name + "-oversized" }

// createCluster makes the scratch cluster as ecsq makes a run's own.
func (s *session) createCluster(ctx context.Context, tag string) error {
	_, err := s.ecs.CreateCluster(ctx, &ecs.CreateClusterInput{
		ClusterName:                     &s.name,
		Tags:                            []types.Tag{{Key: aws.String(scratchTag), Value: &tag}},
		CapacityProviders:               []string{"FARGATE", "FARGATE_SPOT"},
		DefaultCapacityProviderStrategy: []types.CapacityProviderStrategyItem{{CapacityProvider: aws.String("FARGATE"), Weight: 1}},
	})
	return err
}

func (s *session) createAgain(ctx context.Context) error {
	err := s.createCluster(ctx, "first")
	if inconclusive(err) {
		return err
	}
	s.judge(createRepeats, err == nil, "%s", answer(err))

	err = s.createCluster(ctx, "other")
	if inconclusive(err) {
		return err
	}
	cluster, describeErr := ecsapi.New(s.AWS, s.Stack.Name).Cluster(ctx, s.name)
	if describeErr != nil {
		return describeErr
	}
	value := scratchTagOf(cluster)
	s.judge(createKeepsTags, err == nil && value == "first", "%s; the tag that was \"first\" is now %q", answer(err), value)
	return nil
}

func scratchTagOf(cluster *types.Cluster) string {
	if cluster == nil {
		return ""
	}
	for _, tag := range cluster.Tags {
		if aws.ToString(tag.Key) == scratchTag {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

func answer(err error) string {
	if err == nil {
		return "ECS accepted it"
	}
	return errorText(err)
}

// onFargate returns a request for the scratch cluster, in the stack's network.
// Its label sets both token and startedBy, as ecsq's launches do.
func (s *session) onFargate(label string) ecs.RunTaskInput {
	list := func(parameter string) []string {
		return strings.FieldsFunc(s.Stack.Parameters[parameter], func(r rune) bool { return r == ',' || r == ' ' })
	}
	token := s.name + "/" + label
	return ecs.RunTaskInput{
		Cluster:        &s.name,
		TaskDefinition: &s.name,
		ClientToken:    &token,
		StartedBy:      &token,
		NetworkConfiguration: &types.NetworkConfiguration{AwsvpcConfiguration: &types.AwsVpcConfiguration{
			Subnets:        list("Subnets"),
			SecurityGroups: list("SecurityGroups"),
			AssignPublicIp: types.AssignPublicIp(s.Stack.Parameters["AssignPublicIp"]),
		}},
	}
}

// oversized returns a request that no instance has room for. Its launch type
// keeps a capacity provider from scaling out for it.
func (s *session) oversized(cluster string) ecs.RunTaskInput {
	return ecs.RunTaskInput{
		Cluster:        &cluster,
		TaskDefinition: aws.String(s.oversizedFamily()),
		LaunchType:     types.LaunchTypeEc2,
		ClientToken:    aws.String(s.name + "/oversized"),
	}
}

// launch is one RunTask call, which got a task, a failure or an error.
type launch struct {
	request       ecs.RunTaskInput
	task, failure string
	err           error
}

func (l launch) String() string {
	switch {
	case l.err != nil:
		return errorText(l.err)
	case l.task != "":
		return "task " + l.task[strings.LastIndexByte(l.task, '/')+1:]
	}
	return fmt.Sprintf("no task (%s)", l.failure)
}

func (s *session) runTask(ctx context.Context, request ecs.RunTaskInput) launch {
	result := launch{request: request}
	out, err := s.ecs.RunTask(ctx, &request)
	switch {
	case err != nil:
		result.err = err
	case len(out.Tasks) > 0:
		result.task = aws.ToString(out.Tasks[0].TaskArn)
		s.track(func(m *made) { m.tasks = append(m.tasks, task{cluster: *request.Cluster, arn: result.task}) })
	case len(out.Failures) > 0:
		result.failure = aws.ToString(out.Failures[0].Reason)
	}
	return result
}
