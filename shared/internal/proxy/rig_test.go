package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/proxy"
	"ecsq/shared/internal/proxy/proxytest"
	"ecsq/shared/internal/service/servicetest"
)

const secret = "0123456789abcdef"

// rig is a stack with a proxy, and SDK clients that go through it.
type rig struct {
	*servicetest.Rig
	t       *testing.T
	ctx     context.Context
	proxy   *proxy.Proxy
	ecs     *ecs.Client
	logs    *cloudwatchlogs.Client
	notices []string
}

func newRig(t *testing.T, slots int) *rig {
	r := &rig{Rig: servicetest.New(t, map[string]string{"AllowedClusters": "default,other*"}), t: t, ctx: t.Context()}
	if slots > 0 {
		r.AddSlots("default", slots)
	}
	r.restart(proxy.Options{})
	cfg := proxytest.Through(r.Config(), func() *proxy.Proxy { return r.proxy })
	r.ecs, r.logs = ecs.NewFromConfig(cfg), cloudwatchlogs.NewFromConfig(cfg)
	return r
}

// restart puts a proxy that knows nothing in the place of the present one.
func (r *rig) restart(options proxy.Options) {
	options.Secret = secret
	options.Notice = func(format string, args ...any) { r.notices = append(r.notices, fmt.Sprintf(format, args...)) }
	r.proxy = proxy.New(r.Service, options)
}

// job is a request for the definition "job", with a script and tags.
func job(script string, tags ...string) *ecs.RunTaskInput {
	in := &ecs.RunTaskInput{
		TaskDefinition: aws.String("job"),
		Overrides:      &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{{Name: aws.String("app"), Command: []string{"sh", "-c", script}}}},
	}
	for i := 0; i < len(tags); i += 2 {
		in.Tags = append(in.Tags, types.Tag{Key: &tags[i], Value: &tags[i+1]})
	}
	return in
}

func with(in *ecs.RunTaskInput, change func(*ecs.RunTaskInput)) *ecs.RunTaskInput {
	change(in)
	return in
}

func withToken(in *ecs.RunTaskInput, token string) *ecs.RunTaskInput {
	in.ClientToken = &token
	return in
}

// start returns the ARN of the first stand-in.
func (r *rig) start(in *ecs.RunTaskInput) string {
	r.t.Helper()
	out, err := r.ecs.RunTask(r.ctx, in)
	r.Must(err)
	return *out.Tasks[0].TaskArn
}

func (r *rig) describe(reference string) types.Task {
	r.t.Helper()
	out, err := r.ecs.DescribeTasks(r.ctx, &ecs.DescribeTasksInput{Tasks: []string{reference}})
	if r.Must(err); len(out.Tasks) != 1 || out.Failures == nil || len(out.Failures) > 0 {
		r.t.Fatalf("%s: %d tasks and the failures %v", path.Base(reference), len(out.Tasks), out.Failures)
	}
	return out.Tasks[0]
}

// until polls until a task has a status, and returns it.
func (r *rig) until(arn, status string) types.Task {
	r.t.Helper()
	for range 3600 {
		if task := r.describe(arn); *task.LastStatus == status {
			return task
		}
		r.Pass(time.Second)
	}
	r.t.Fatalf("the task never became %s: %+v", status, r.Status(path.Base(arn)))
	return types.Task{}
}

func (r *rig) list(in ecs.ListTasksInput) (arns []string) {
	r.t.Helper()
	for pages := ecs.NewListTasksPaginator(r.ecs, &in); pages.HasMorePages(); {
		page, err := pages.NextPage(r.ctx)
		r.Must(err)
		arns = append(arns, page.TaskArns...)
	}
	return arns
}

func (r *rig) calls() (total int) {
	for _, n := range r.Made {
		total += n
	}
	return total
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func codeOf(err error) string {
	if api, is := errors.AsType[smithy.APIError](err); is {
		return api.ErrorCode()
	}
	return fmt.Sprint(err)
}
