package localecs_test

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localecs"
)

func TestTheLifeOfAFargateTask(t *testing.T) {
	r, changes := setup(t), 0
	r.OnChange = func(*localecs.Task) { changes++ }
	task := r.run(onFargate())
	r.pass(time.Second)
	running := r.describe(task)
	r.want(*running.Containers[1].NetworkInterfaces[0].PrivateIpv4Address, "10.0.1.4")
	r.want(running.Attachments[0].Details[1], types.KeyValuePair{Name: new("privateIPv4Address"), Value: new("10.0.1.4")})
	r.want(running.Version, int64(r.lastEvent().Version))
	r.want(running.StartedAt.Equal(r.clock.Now()), true)
	r.pass(2 * time.Hour)

	var steps []string
	for _, event := range r.taskEvents {
		steps = append(steps, fmt.Sprint(event.Version, " ", event.LastStatus))
	}
	r.want(steps, []string{"1 PROVISIONING", "2 PENDING", "3 RUNNING", "4 STOPPED"})
	r.want(changes, 4)
	r.want(task.StoppedAt.Sub(task.StartedAt), time.Minute)
	r.want(task.ExitCode, new(0))
}

func TestHowTasksEnd(t *testing.T) {
	type behaviour = localecs.Behaviour
	stop := func(r *rig, task *localecs.Task) { r.must(r.stop(task)) }
	raw := localecs.RawStop{StopCode: "Odd", StoppedReason: "odd", Containers: []localecs.ContainerExit{{Name: "app", ExitCode: new(9)}}}
	rawStarted := raw
	rawStarted.Started = true
	for name, c := range map[string]struct {
		behaviour        behaviour
		act              func(*rig, *localecs.Task)
		stopCode, inText string
		exitCode         *int
		started          bool
	}{
		"exit":          {behaviour{ExitCode: 3}, nil, "EssentialContainerExited", "Essential container", new(3), true},
		"out of memory": {behaviour{OutOfMemory: true}, nil, "EssentialContainerExited", "OutOfMemoryError", new(137), true},
		"start error":   {behaviour{StartError: "CannotPull"}, nil, "TaskFailedToStart", "CannotPull", nil, false},
		"raw":           {behaviour{Stop: &raw}, nil, "Odd", "odd", new(9), false},
		"raw, started":  {behaviour{Stop: &rawStarted}, nil, "Odd", "odd", new(9), true},
		"stopped":       {behaviour{Forever: true}, stop, "UserInitiated", "stopped by user", new(143), true},
		"exit in time":  {behaviour{RunFor: time.Minute + time.Millisecond}, stop, "UserInitiated", "stopped by user", new(0), true},
		"stuck":         {behaviour{StuckPending: true}, stop, "UserInitiated", "stopped by user", nil, false},
		"interrupted": {
			behaviour{Forever: true}, func(r *rig, task *localecs.Task) {
				r.Interrupt(task.ARN)
				r.want(r.lastEvent().LastStatus+" "+r.lastEvent().DesiredStatus, "RUNNING STOPPED")
			}, "SpotInterruption", "Spot Task was interrupted", new(143), true,
		},
		"host gone": {
			behaviour{Forever: true}, func(r *rig, task *localecs.Task) { r.TerminateInstance(*r.describe(task).ContainerInstanceArn) },
			"", "Host EC2 (instance i-", nil, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := setup(t)
			r.Script = func(*localecs.Task) behaviour { return c.behaviour }
			r.AddInstance("default", oneSlot)
			task := r.run(onInstances("default"))
			r.pass(time.Minute)
			if c.act != nil {
				c.act(r, task)
			}
			r.pass(time.Minute)
			r.want([]any{task.LastStatus, r.lastEvent().StopCode, task.ExitCode, !task.StartedAt.IsZero()},
				[]any{"STOPPED", c.stopCode, c.exitCode, c.started})
			r.wantPart(r.transcript, c.inText)
			r.want(strings.Contains(r.transcript, "privateIp"), false)
		})
	}
}

func TestANewTaskIsMissingAndAStoppedOneUntagged(t *testing.T) {
	r, in := setup(t), onFargate()
	r.MissingFor = func() time.Duration { return 5 * time.Second }
	in.Tags = []types.Tag{{Key: new("team"), Value: new("ml")}}
	task := r.run(in)
	r.want(r.describe(task) == nil, true)
	r.want(r.list(ecs.ListTasksInput{}), []string(nil))
	r.wantPart(text(r.stop(task)), "was not found")
	r.pass(5 * time.Second)
	r.want(r.describe(task).Tags, in.Tags)
	r.must(r.stop(task))
	r.want(len(r.describe(task).Tags), 0)
	r.want(strings.Contains(r.transcript, "team"), false)
}

func (r *rig) list(in ecs.ListTasksInput) (arns []string) {
	in.MaxResults = new(int32(1))
	for pages := ecs.NewListTasksPaginator(r.client, &in); pages.HasMorePages(); {
		page, err := pages.NextPage(r.Context())
		if err != nil {
			return []string{text(err)}
		}
		arns = append(arns, page.TaskArns...)
	}
	return arns
}

func TestListTasks(t *testing.T) {
	r, mine := setup(t), onFargate()
	mine.StartedBy = new("me")
	stopped, second, third := r.run(mine), r.run(mine), r.run(onFargate())
	r.must(r.stop(stopped))
	r.want(r.list(ecs.ListTasksInput{}), []string{second.ARN, third.ARN})
	r.want(r.list(ecs.ListTasksInput{StartedBy: new("me")}), []string{second.ARN})
	r.want(r.list(ecs.ListTasksInput{Family: new("vpc"), DesiredStatus: types.DesiredStatusStopped}), []string{stopped.ARN})
	r.want(r.list(ecs.ListTasksInput{Family: new("bridge")}), []string(nil))
	r.want(r.list(ecs.ListTasksInput{DesiredStatus: types.DesiredStatusPending}), []string(nil))
	r.wantPart(r.list(ecs.ListTasksInput{StartedBy: new("me"), DesiredStatus: types.DesiredStatusStopped})[0], "cannot specify startedBy")
	r.pass(2 * time.Hour)
	r.want(r.list(ecs.ListTasksInput{DesiredStatus: types.DesiredStatusStopped}), []string(nil))
}

func TestDefaultScript(t *testing.T) {
	for command, want := range map[string]localecs.Behaviour{
		"python|train.py":         {RunFor: 2 * time.Second},
		"sleep|1.5":               {RunFor: 1500 * time.Millisecond},
		"false":                   {ExitCode: 1},
		"sh|-c|sleep 5 && exit 3": {RunFor: 5 * time.Second, ExitCode: 3},
	} {
		want.StartAfter = time.Second
		if got := localecs.DefaultScript(&localecs.Task{Command: strings.Split(command, "|")}); got != want {
			t.Errorf("%s: got %+v, want %+v", command, got, want)
		}
	}
}

type fakeRunner struct {
	program localecs.Program
	exited  func(int, bool)
	stopped bool
	err     error
}

func (f *fakeRunner) Start(program localecs.Program, exited func(int, bool)) (func(), error) {
	f.program, f.exited = program, exited
	return func() { f.stopped = true }, f.err
}

func TestARunnerDecidesWhenATaskEnds(t *testing.T) {
	r, runner := setup(t), &fakeRunner{}
	r.Runner = runner
	task := r.run(onFargate())
	r.pass(time.Hour)
	r.want(runner.program, localecs.Program{
		Args: []string{"sleep", "60"}, Env: task.Env, Memory: task.Resources.Memory, LogGroup: "logs", LogStream: "p/app/" + path.Base(task.ARN),
	})
	r.wantPart(r.transcript, "127.0.0.1")
	r.must(r.stop(task))
	r.pass(time.Minute)
	r.want([]any{runner.stopped, task.LastStatus}, []any{true, "RUNNING"})
	runner.exited(7, false)
	r.want(task.ExitCode, new(7))

	runner.err = errors.New("no such program")
	r.run(onFargate())
	r.pass(time.Second)
	r.want(r.lastEvent().StoppedReason, "CannotStartContainerError: no such program")
}
