package proxy_test

import (
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/proxy"
)

func TestAStandInOnlyGoesForwardThroughRelaunchesAndRestarts(t *testing.T) {
	r := newRig(t, 1)
	script := []localecs.Behaviour{
		{StartAfter: 5 * time.Second, StartError: "Timeout waiting for network interface provisioning to complete."},
		{StartAfter: 5 * time.Second, RunFor: 10 * time.Second, ExitCode: 3},
		{StartAfter: 5 * time.Second, Forever: true}, // until its timeout
		{StartAfter: 5 * time.Second, RunFor: 10 * time.Second},
	}
	r.ECS.Script = func(*localecs.Task) localecs.Behaviour { return script[len(r.ECS.Tasks())-1] }
	r.PausePollers(true)
	arn := r.start(job("", "ecsq.retries", "2", "ecsq.timeout", "30s"))
	var statuses []string
	for second := range 400 {
		r.PausePollers(second < 60)
		r.restart(proxy.Options{})
		task := r.describe(arn)
		statuses = append(statuses, *task.LastStatus+" "+*task.DesiredStatus+" "+*task.Containers[0].Name)
		r.Pass(time.Second)
	}
	equal(t, "the statuses", slices.Compact(statuses), []string{"PROVISIONING RUNNING app", "RUNNING RUNNING app", "STOPPED STOPPED app"})
	equal(t, "real tasks, and the exit code", []int{len(r.ECS.Tasks()), int(*r.describe(arn).Containers[0].ExitCode)}, []int{4, 0})
}

func TestHowRealEndsLook(t *testing.T) {
	register := func(r *rig) {
		_, err := r.ecs.RegisterTaskDefinition(r.ctx, &ecs.RegisterTaskDefinitionInput{Family: aws.String("job"), ContainerDefinitions: []types.ContainerDefinition{
			{Name: aws.String("sidecar"), Image: aws.String("a"), Memory: aws.Int32(8), Essential: aws.Bool(false)},
			{Name: aws.String("app"), Image: aws.String("a"), Memory: aws.Int32(8)},
		}})
		r.Must(err)
	}
	stop := func(code, reason string, app, sidecar int) localecs.Behaviour {
		return localecs.Behaviour{RunFor: time.Second, Stop: &localecs.RawStop{StopCode: code, StoppedReason: reason, Started: true, Containers: []localecs.ContainerExit{
			{Name: "sidecar", ExitCode: &sidecar, Reason: "killed"}, {Name: "app", ExitCode: &app},
		}}}
	}
	for name, c := range map[string]struct {
		slots  int
		task   localecs.Behaviour
		code   int32
		reason string
	}{
		"the sidecar is killed after a success": {1, stop("EssentialContainerExited", "", 0, 137), 0, ""},
		"the code fails":                        {1, stop("EssentialContainerExited", "", 3, 0), 3, "FAILED ExitCode"},
		"exit code 0 after an interruption":     {1, stop("SpotInterruption", "Your Spot Task was interrupted.", 0, 0), 1, "FAILED Interrupted"},
		"exit code 0 after a stranger's stop":   {1, stop("UserInitiated", "because", 0, 0), 1, "FAILED Stopped"},
		"no room ever":                          {0, localecs.Behaviour{}, 1, "FAILED WaitTimeout"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.slots)
			register(r)
			r.ECS.Script = func(*localecs.Task) localecs.Behaviour { return c.task }
			task := r.until(r.start(job("", "ecsq.maxWait", "1m")), "STOPPED")
			equal(t, "the containers", []string{*task.Containers[0].Name, *task.Containers[1].Name}, []string{"app", "sidecar"})
			for _, container := range task.Containers {
				if reason := aws.ToString(container.Reason); *container.ExitCode != c.code || !strings.Contains(reason, c.reason) || (reason == "") != (c.reason == "") {
					t.Errorf("%s has the code %d and the reason %q", *container.Name, *container.ExitCode, reason)
				}
			}
		})
	}
}

func TestDaskGetsItsInterfaceCheaply(t *testing.T) {
	r := newRig(t, 0)
	_, err := r.ecs.RegisterTaskDefinition(r.ctx, &ecs.RegisterTaskDefinitionInput{
		Family: aws.String("job"), NetworkMode: types.NetworkModeAwsvpc, ContainerDefinitions: []types.ContainerDefinition{{Name: aws.String("app"), Image: aws.String("a"), Memory: aws.Int32(8)}},
	})
	r.Must(err)
	const workers, wait = 10, time.Minute
	arns := make([]string, workers)
	for i := range arns {
		arns[i] = r.start(job("sleep 600"))
	}
	r.Clock.After(wait, func() { r.AddSlots("default", 1); r.AddSlots("default", 1) })
	before, began := r.calls(), r.Clock.Now()
	r.Clock.Parallel(workers, workers, func(i int) {
		for r.Pass(time.Duration(i) * 130 * time.Millisecond); r.Clock.Now().Sub(began) < wait; r.Pass(100 * time.Millisecond) {
			r.describe(arns[i])
		}
	})
	if calls := r.calls() - before; calls > 2*int(wait.Seconds()) {
		t.Errorf("%d calls to AWS in %v", calls, wait)
	}
	r.Pass(10 * time.Second)
	running := slices.IndexFunc(arns, func(arn string) bool { return *r.describe(arn).LastStatus == "RUNNING" })
	attachment := r.describe(arns[running]).Attachments[0]
	if *attachment.Type != "ElasticNetworkInterface" || !slices.ContainsFunc(attachment.Details, func(d types.KeyValuePair) bool { return *d.Name == "networkInterfaceId" }) {
		t.Errorf("the attachment is %+v", attachment)
	}
}

func TestStopTask(t *testing.T) {
	r := newRig(t, 1)
	running := r.start(job("sleep 600"))
	r.until(running, "RUNNING")
	waiting := r.start(job("sleep 600"))
	r.Pass(time.Minute)
	r.PausePollers(true)
	for _, arn := range []string{waiting, r.start(job("sleep 600")), running} {
		out, err := r.ecs.StopTask(r.ctx, &ecs.StopTaskInput{Task: aws.String(path.Base(arn)), Reason: aws.String("enough")})
		r.Must(err)
		r.restart(proxy.Options{})
		equal(t, "the desired status", []string{*out.Task.DesiredStatus, *r.describe(arn).DesiredStatus}, []string{"STOPPED", "STOPPED"})
		r.PausePollers(false)
		task := r.until(arn, "STOPPED")
		equal(t, "the end", []any{*task.StoppedReason, task.StopCode, *task.Containers[0].ExitCode != 0}, []any{"enough", types.TaskStopCodeUserInitiated, true})
		r.PausePollers(true)
	}
	// Airflow's executor checks its health this way.
	for _, id := range []string{strings.Repeat("a", 32), "ecsq" + strings.Repeat("a", 28)} {
		if _, err := r.ecs.StopTask(r.ctx, &ecs.StopTaskInput{Task: &id}); codeOf(err) != "InvalidParameterException" || !strings.Contains(err.Error(), "task was not found") {
			t.Errorf("stopping %s: %v", id, err)
		}
	}
}

func TestWaitingRunsAreVisibleBesideRealTasks(t *testing.T) {
	r := newRig(t, 2)
	direct, err := ecs.NewFromConfig(r.Config()).RunTask(r.ctx, job("sleep 600"))
	r.Must(err)
	unqueued := *direct.Tasks[0].TaskArn
	ended := r.start(job("sleep 1"))
	r.until(ended, "STOPPED")
	all := []string{unqueued, r.start(job("sleep 600")), r.start(job("sleep 600")), r.start(job("sleep 600"))}
	r.Submit(`{"taskDefinition": "job"}`)
	r.Pass(time.Minute)
	r.PausePollers(true)
	inSQS := r.start(with(job("sleep 600"), func(in *ecs.RunTaskInput) { in.StartedBy = aws.String("dag-1") }))
	all = append(all, inSQS)
	slices.Sort(all)

	for range 2 {
		for _, size := range []int32{1, 2, 4, 100} {
			equal(t, "the running tasks", slices.Sorted(slices.Values(r.list(ecs.ListTasksInput{MaxResults: &size}))), all)
		}
		equal(t, "Airflow's reattach", r.list(ecs.ListTasksInput{StartedBy: aws.String("dag-1"), DesiredStatus: types.DesiredStatusRunning}), []string{inSQS})
		equal(t, "another family", r.list(ecs.ListTasksInput{Family: aws.String("other")}), nil)
		equal(t, "the stopped tasks", r.list(ecs.ListTasksInput{DesiredStatus: types.DesiredStatusStopped}), []string{ended})
		clusters, err := r.ecs.DescribeClusters(r.ctx, &ecs.DescribeClustersInput{})
		r.Must(err)
		equal(t, "running and pending", []int32{clusters.Clusters[0].RunningTasksCount, clusters.Clusters[0].PendingTasksCount}, []int32{2, 4})

		r.watch(time.Minute) // which closes the one that has ended
		r.restart(proxy.Options{})
	}
	out, err := r.ecs.DescribeTasks(r.ctx, &ecs.DescribeTasksInput{Tasks: []string{unqueued, inSQS, strings.Repeat("0", 32), "ecsq" + strings.Repeat("0", 28)}})
	r.Must(err)
	equal(t, "tasks and failures", []int{len(out.Tasks), len(out.Failures)}, []int{2, 2})
}

func TestTagsOutliveTheProxy(t *testing.T) {
	r := newRig(t, 0)
	arn := r.start(job("", "a", "1", "b", "2"))
	_, err := r.ecs.TagResource(r.ctx, &ecs.TagResourceInput{ResourceArn: &arn, Tags: job("", "c", "3").Tags})
	r.Must(err)
	_, err = r.ecs.TagResource(r.ctx, &ecs.TagResourceInput{ResourceArn: &arn, Tags: job("", "aws:d", "4").Tags})
	equal(t, "a reserved tag", codeOf(err), "InvalidParameterException")
	_, err = r.ecs.UntagResource(r.ctx, &ecs.UntagResourceInput{ResourceArn: &arn, TagKeys: []string{"a"}})
	r.Must(err)
	r.restart(proxy.Options{})
	listed, err := r.ecs.ListTagsForResource(r.ctx, &ecs.ListTagsForResourceInput{ResourceArn: &arn})
	r.Must(err)
	described, err := r.ecs.DescribeTasks(r.ctx, &ecs.DescribeTasksInput{Tasks: []string{arn}, Include: []types.TaskField{types.TaskFieldTags}})
	r.Must(err)
	var pairs []string
	for _, tag := range slices.Concat(listed.Tags, described.Tasks[0].Tags) {
		pairs = append(pairs, *tag.Key+*tag.Value)
	}
	equal(t, "the tags", pairs, []string{"b2", "c3", "b2", "c3"})
}

func TestAClusterThatARunWaitsForIsNotDeleted(t *testing.T) {
	r, cluster := newRig(t, 0), aws.String("other")
	_, err := r.ecs.CreateCluster(r.ctx, &ecs.CreateClusterInput{ClusterName: cluster})
	r.Must(err)
	arn := r.start(with(job("true"), func(in *ecs.RunTaskInput) { in.Cluster = cluster }))
	r.Pass(time.Minute)
	_, err = r.ecs.DeleteCluster(r.ctx, &ecs.DeleteClusterInput{Cluster: cluster})
	equal(t, "the refusal", codeOf(err), "ClusterContainsTasksException")
	_, err = r.ecs.StopTask(r.ctx, &ecs.StopTaskInput{Cluster: cluster, Task: &arn})
	r.Must(err)
	_, err = r.ecs.DeleteCluster(r.ctx, &ecs.DeleteClusterInput{Cluster: cluster})
	r.Must(err)
}

func TestAStandInIsNotRunningBeforeECSShowsWhereItsTaskIs(t *testing.T) {
	for missingFor, placed := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
		r := newRig(t, 1)
		r.ECS.MissingFor = func() time.Duration { return missingFor }
		// An ECS that never shows the task must not keep the stand-in from running.
		task := r.until(r.start(job("sleep 7200")), "RUNNING")
		equal(t, "has its instance", task.ContainerInstanceArn != nil, placed)
	}
}

// Dagster Pipes lists the failed containers by runtimeId.
func TestEveryContainerThatHasEndedHasARuntimeID(t *testing.T) {
	r := newRig(t, 1)
	for _, in := range []*ecs.RunTaskInput{job("exit 3"), tooLarge("ecsq.maxWait", "1m")} {
		arn := r.start(in)
		equal(t, "runtimeId", r.until(arn, "STOPPED").Containers[0].RuntimeId, new(path.Base(arn)+"-0"))
	}
}
