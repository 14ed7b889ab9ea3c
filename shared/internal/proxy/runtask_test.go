package proxy_test

import (
	"errors"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/proxy"
)

func TestTwentyTasksSucceedOnRoomForFour(t *testing.T) {
	r := newRig(t, 4)
	var tasks []types.Task
	for range 2 {
		out, err := r.ecs.RunTask(r.ctx, with(job("sleep 30"), func(in *ecs.RunTaskInput) { in.Count, in.StartedBy = aws.Int32(10), aws.String("me") }))
		r.Must(err)
		tasks = append(tasks, out.Tasks...)
	}
	for _, task := range tasks {
		equal(t, "the first reply", []string{*task.LastStatus, *task.StartedBy, *task.Containers[0].Name}, []string{"PROVISIONING", "me", "app"})
		equal(t, "the exit code", r.until(*task.TaskArn, "STOPPED").Containers[0].ExitCode, aws.Int32(0))
	}
	equal(t, "stand-ins and real tasks", []int{len(tasks), len(r.ECS.Tasks())}, []int{20, 20})
	r.Pass(3 * time.Hour)
	r.restart(proxy.Options{})
	equal(t, "the exit code once ECS has forgotten the task", r.describe(path.Base(*tasks[0].TaskArn)).Containers[0].ExitCode, aws.Int32(0))
}

func TestATokenNamesOneRunForAsLongAsInECS(t *testing.T) {
	r := newRig(t, 1)
	r.PausePollers(true) // the request stays in SQS, where the stack can't compare it
	first := r.start(withToken(job("sleep 5"), "nightly"))
	r.restart(proxy.Options{Keys: proxy.Keys{"priority": "5"}})
	equal(t, "a repeat", r.start(withToken(job("sleep 5"), "nightly")), first)
	for _, changed := range []*ecs.RunTaskInput{job("sleep 6"), with(job("sleep 5"), func(in *ecs.RunTaskInput) { in.Count = aws.Int32(2) })} {
		_, err := r.ecs.RunTask(r.ctx, withToken(changed, "nightly"))
		if conflict, is := errors.AsType[*types.ConflictException](err); !is || len(conflict.ResourceIds) != 1 || conflict.ResourceIds[0] != first {
			t.Errorf("a changed request got %v", err)
		}
	}
	r.PausePollers(false)
	r.until(first, "STOPPED")
	equal(t, "a repeat just after the end", r.start(withToken(job("sleep 5"), "nightly")), first)
	equal(t, "real tasks", len(r.ECS.Tasks()), 1)

	r.Pass(61 * time.Minute)
	next := r.start(withToken(job("sleep 5"), "nightly"))
	_, err := r.ecs.DeregisterTaskDefinition(r.ctx, &ecs.DeregisterTaskDefinitionInput{TaskDefinition: r.until(next, "STOPPED").TaskDefinitionArn})
	r.Must(err)
	equal(t, "a repeat whose definition has gone", r.start(withToken(job("sleep 5"), "nightly")), next)
	equal(t, "real tasks once the token has lapsed", len(r.ECS.Tasks()), 2)
}

func TestRunTaskSurvivesAFailureAtEveryStep(t *testing.T) {
	for _, fault := range []localaws.Fault{{DieBefore: true}, {DieAfter: true}} {
		for step, failed := 1, true; failed; step++ {
			r, calls := newRig(t, 4), 0
			r.Intercept = func(call *localaws.Call) localaws.Fault {
				if call.Function == "" {
					if calls++; calls >= step {
						return fault
					}
				}
				return localaws.Fault{}
			}
			in := with(withToken(job("sleep 5"), "t"), func(in *ecs.RunTaskInput) { in.Count = aws.Int32(2) })
			_, err := r.ecs.RunTask(r.ctx, in, func(o *ecs.Options) { o.RetryMaxAttempts = 1 })
			if failed = calls >= step; failed && codeOf(err) != "ServerException" {
				t.Errorf("%+v at call %d: RunTask answered %v", fault, step, err)
			}
			r.Intercept = nil
			r.restart(proxy.Options{})
			r.start(in)
			equal(t, "listed tasks", len(r.list(ecs.ListTasksInput{})), 2)
			r.Pass(time.Minute)
			equal(t, "real tasks", len(r.ECS.Tasks()), 2)
		}
	}
}

func TestABadRequestGetsTheExceptionOfECS(t *testing.T) {
	r := newRig(t, 1)
	const invalid = "InvalidParameterException"
	for _, c := range []struct {
		change      func(*ecs.RunTaskInput)
		code, words string
	}{
		{func(in *ecs.RunTaskInput) { in.TaskDefinition = aws.String("nothing") }, "ClientException", "TaskDefinition not found"},
		{func(in *ecs.RunTaskInput) { in.Cluster = aws.String("other") }, "ClusterNotFoundException", "no cluster other"},
		{func(in *ecs.RunTaskInput) { in.Cluster = aws.String("production") }, invalid, "AllowedClusters"},
		{func(in *ecs.RunTaskInput) { in.Count = aws.Int32(11) }, invalid, "count"},
		{func(in *ecs.RunTaskInput) { in.Overrides.ContainerOverrides[0].Name = aws.String("ap") }, invalid, `"ap"`},
		{func(in *ecs.RunTaskInput) { in.Overrides.TaskRoleArn = aws.String("admin") }, invalid, "PassableRoles"},
		{func(in *ecs.RunTaskInput) { in.Tags = job("", "ecsq.timeout", "soon").Tags }, invalid, "timeout"},
		{func(in *ecs.RunTaskInput) { in.Tags = job("", "ecsq.count", "500").Tags }, invalid, `"count" is not a key`},
	} {
		if _, err := r.ecs.RunTask(r.ctx, with(job("true"), c.change)); codeOf(err) != c.code || !strings.Contains(err.Error(), c.words) {
			t.Errorf("got %v, want %s with %q", err, c.code, c.words)
		}
	}
	equal(t, "writes and messages", r.Made["dynamodb:PutItem"]+r.Made["sqs:SendMessageBatch"], 0)
}

func TestTagsOutrankSet(t *testing.T) {
	r := newRig(t, 0)
	r.restart(proxy.Options{Keys: proxy.Keys{"priority": "3", "share": "etl", "maxWait": "6h", "limit.key": "db", "limit.max": "2"}})
	arn := r.start(job("true", "ecsq.priority", "7", "ecsq.limit.max", "4", "ecsq.retries", "1", "ecsq.retryOn", "3 Timeout"))
	r.Pass(time.Minute)
	record, err := r.Store.LoadID(r.ctx, path.Base(arn))
	r.Must(err)
	p := record.Plan
	equal(t, "the keys", []any{p.Priority, p.MaxWait, p.Limit.Key, p.Limit.Max, p.RetryOn}, []any{7, 6 * time.Hour, "db", 4, []string{"3", "Timeout"}})
	tagged := r.start(job("true", "ecsq.share", "ml"))
	r.Pass(time.Minute)
	equal(t, "the shares", []string{r.Status(path.Base(arn)).Share, r.Status(path.Base(tagged)).Share}, []string{"etl", "ml"})
}

func TestRegisteringWaitsItsTurn(t *testing.T) {
	r := newRig(t, 0)
	r.Clock.Parallel(20, 20, func(int) {
		_, err := r.ecs.RegisterTaskDefinition(r.ctx, &ecs.RegisterTaskDefinitionInput{
			Family: aws.String("many"), ContainerDefinitions: []types.ContainerDefinition{{Name: aws.String("a"), Image: aws.String("b"), Memory: aws.Int32(8)}},
		}, func(o *ecs.Options) { o.RetryMaxAttempts = 1 })
		if err != nil {
			t.Error(err)
		}
	})
	equal(t, "revisions", r.ECS.Revisions()["many"], 20)
}

func TestCheckNamesEachMissingPermission(t *testing.T) {
	r := newRig(t, 0)
	r.Must(r.proxy.Check(r.ctx))
	for _, action := range []string{
		"sqs:SendMessage", "dynamodb:PutItem", "dynamodb:Query", "dynamodb:BatchGetItem", "ecs:DescribeTasks", "ecs:ListTasks", "ecs:DescribeClusters", "ecs:DescribeTaskDefinition",
	} {
		r.Intercept = func(call *localaws.Call) (fault localaws.Fault) {
			if call.Function == "" && strings.TrimSuffix(call.Service+":"+call.Operation, "Batch") == action {
				fault.Error = wire.Errorf("AccessDeniedException", "no")
			}
			return fault
		}
		if err := r.proxy.Check(r.ctx); err == nil || !strings.Contains(err.Error(), "needs "+action+",") || !strings.Contains(err.Error(), "ProxyPolicyArn") {
			t.Errorf("without %s: %v", action, err)
		}
	}
}
