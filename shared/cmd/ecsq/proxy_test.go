package main

import (
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/smithy-go"

	"ecsq/shared/internal/cli/connect"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/proxy"
)

// startServer starts a command that serves, and returns the variables that it prints.
func startServer(t *testing.T, env []string, args ...string) (*exec.Cmd, map[string]string) {
	t.Helper()
	server := exec.Command("ecsq", append(args, "--json")...)
	server.Env, server.Stderr = env, os.Stderr
	out, _ := server.StdoutPipe() // it fails only after Start
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() }) // the test may have ended it
	var ready struct{ Env map[string]string }
	if err := json.NewDecoder(out).Decode(&ready); err != nil {
		t.Fatalf("ecsq %v did not start: %v", args, err)
	}
	return server, ready.Env
}

// patientClient is an SDK client that keeps trying, with the same client token.
func patientClient(endpoint string) *ecs.Client {
	return ecs.New(ecs.Options{
		Region: wire.Region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider(connect.DummyKey, connect.DummyKey, ""),
		Retryer: retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 1000, 20*time.Millisecond, ratelimit.None
			o.Retryables = append(o.Retryables, retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
				return aws.BoolTernary(!errors.As(err, new(smithy.APIError))) // a reply that was cut short too
			}))
		}),
	})
}

func TestAProxyThatIsKilledInABurstLosesAndDoublesNothing(t *testing.T) {
	const senders, each, kills = 8, 6, 3
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	_, local := startServer(t, []string{}, "local", "--listen", "127.0.0.1:0")
	env := []string{connect.EndpointVariable + "=" + local[connect.EndpointVariable], proxy.SecretVariable + "=the-same-after-a-restart"}
	server, printed := startServer(t, env, "--local", "proxy")
	address, err := url.Parse(printed["AWS_ENDPOINT_URL_ECS"])
	must(err)
	client, direct := patientClient(address.String()), patientClient(local[connect.EndpointVariable])
	_, err = client.RegisterTaskDefinition(ctx, &ecs.RegisterTaskDefinitionInput{
		Family: new("job"), ContainerDefinitions: []types.ContainerDefinition{{Name: new("app"), Image: new("a"), Memory: new(int32(8)), Command: []string{"exit", "0"}}},
	})
	must(err)

	answered := make(chan string, 2) // short, so that calls are in flight at every kill
	var burst sync.WaitGroup
	for range senders {
		burst.Go(func() {
			for range each {
				if out, err := client.RunTask(ctx, &ecs.RunTaskInput{TaskDefinition: new("job")}); err != nil {
					t.Error(err)
				} else {
					answered <- *out.Tasks[0].TaskArn
				}
			}
		})
	}
	go func() { burst.Wait(); close(answered) }()
	var arns []string
	for arn := range answered {
		if arns = append(arns, arn); len(arns)%(senders*each/(kills+1)) == 0 {
			must(server.Process.Kill())
			_ = server.Wait() // it reports the signal
			server, _ = startServer(t, env, "--local", "proxy", "--listen", address.Host)
		}
	}

	quickly := func(o *ecs.TasksStoppedWaiterOptions) {
		o.MinDelay, o.MaxDelay = 100*time.Millisecond, 100*time.Millisecond
	}
	ended, err := ecs.NewTasksStoppedWaiter(client, quickly).WaitForOutput(ctx, &ecs.DescribeTasksInput{Tasks: arns}, 3*patience)
	must(err)
	succeeded := map[string]bool{}
	for _, task := range ended.Tasks {
		if *task.Containers[0].ExitCode == 0 {
			succeeded[*task.TaskArn] = true
		}
	}
	tasks := 0
	for _, status := range []types.DesiredStatus{types.DesiredStatusRunning, types.DesiredStatusStopped} {
		listed, err := direct.ListTasks(ctx, &ecs.ListTasksInput{DesiredStatus: status})
		must(err)
		tasks += len(listed.TaskArns)
	}
	if len(succeeded) != senders*each || tasks != senders*each {
		t.Errorf("%d calls made %d real tasks, and %d stand-ins succeeded", senders*each, tasks, len(succeeded))
	}
}
