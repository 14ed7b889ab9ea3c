package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
	"ecsq/shared/internal/local/wire"
)

// dask returns a request for a scheduler and workers, in a cluster of their own
// unless the keys name one.
func dask(id string, workers int, keys ...string) string {
	return roles(id, fmt.Sprintf(`"count":%d`, workers), keys...)
}

func roles(id, worker string, keys ...string) string {
	return fmt.Sprintf(`{"id":%q,"image":"example/dask","cpu":1024,"memory":2048,"roles":[{"name":"scheduler","command":["schedule"]},`+
		`{"name":"worker","command":["work","tcp://${ECSQ_LEADER_ADDRESS}:8786"],%s}]%s}`, id, worker, strings.Join(append([]string{""}, keys...), ","))
}

const onBatch = `"cluster":"batch","launchType":"EC2"`

var forever = localecs.Behaviour{StartAfter: time.Second, Forever: true}

func runsFor(d time.Duration, exitCode int) localecs.Behaviour {
	return localecs.Behaviour{StartAfter: time.Second, RunFor: d, ExitCode: exitCode}
}

func (s *stack) scriptRoles(leader, worker localecs.Behaviour) {
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if task.Env["ECSQ_ROLE"] == "worker" {
			return worker
		}
		return leader
	}
}

func TestWorkersFollowTheLeaderAndEndWithIt(t *testing.T) {
	s := newStack(t)
	s.scriptRoles(runsFor(time.Minute, 0), forever)
	s.send(dask("a", 3))
	address := s.reaches("a", "RUNNING", 10*time.Second).Address
	tasks := s.hasTasks("a", 4)
	var indexes []string
	for _, worker := range tasks[1:] {
		indexes = append(indexes, worker.Env["ECSQ_INDEX"])
		if address == "" || worker.Command[1] != "tcp://"+address+":8786" || worker.CreatedAt.Before(tasks[0].StartedAt) {
			t.Errorf("a worker was made at %v with %q; the leader started at %v on %q", worker.CreatedAt, worker.Command, tasks[0].StartedAt, address)
		}
	}
	if slices.Sort(indexes); !slices.Equal(indexes, []string{"0", "1", "2"}) {
		t.Errorf("indexes %q", indexes)
	}
	s.reaches("a", "SUCCEEDED", 70*time.Second)
	s.Pass(time.Second)
	if diff := cmp.Diff([]string{"batch", "default"}, s.ECS.ActiveClusters()); diff != "" {
		t.Errorf("its cluster should go at once: %s", diff)
	}
	s.isClean()
}

func TestHoweverAMultiRoleRunEndsNothingIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		leader, worker localecs.Behaviour
		keys           string
		want           string
		tasks          int
	}{
		"the leader fails":        {runsFor(time.Minute, 2), forever, `"retries":0`, "FAILED ExitCode", 3},
		"the leader cannot start": {localecs.Behaviour{StartError: "CannotPullContainerError: not found"}, forever, `"retries":0`, "FAILED StartFailed", 1},
		"the leader is stuck":     {localecs.Behaviour{StuckPending: true}, forever, `"retries":0`, "FAILED LaunchTimeout", 4},
		"the workers are stuck":   {forever, localecs.Behaviour{StuckPending: true}, `"startRetries":0`, "FAILED LaunchTimeout", 3},
		"workers cannot start":    {forever, localecs.Behaviour{StartAfter: 5 * time.Second, StartError: "CannotPullContainerError: not found"}, `"retries":0`, "FAILED StartFailed", 3},
		"workers keep failing":    {forever, runsFor(10*time.Second, 1), `"startRetries":1`, "FAILED ExitCode", 5},
		"workers finish first":    {runsFor(time.Hour, 0), runsFor(10*time.Second, 0), `"retries":0`, "SUCCEEDED", 3},
		"the client went away":    {forever, forever, `"timeout":"1h"`, "FAILED Timeout", 3},
		"twice, with a retry":     {runsFor(time.Minute, 2), forever, `"retries":1`, "FAILED ExitCode", 6},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.scriptRoles(c.leader, c.worker)
			s.send(dask("a", 2, `"name":"analysis"`, c.keys))
			s.reaches("a", c.want, 70*time.Minute)
			s.hasTasks("a", c.tasks)
			s.isClean()
		})
	}
}

func TestARefusedWorkerDefinitionCreatesNothing(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation == "RegisterTaskDefinition" && strings.Contains(string(call.Body), "16384") {
			return exception("ClientException", "No Fargate configuration exists for given values.")
		}
		return localaws.Fault{}
	}
	s.send(roles("bad", `"cpu":8192,"memory":16384`, `"name":"analysis"`))
	s.reaches("bad", "FAILED LaunchRefused", 5*time.Second, "No Fargate configuration")
	if calls := s.Calls(); calls["ecs:CreateCluster"]+calls["ecs:RunTask"] != 0 {
		t.Errorf("something was created: %v", calls)
	}
	s.send(dask("good", 2, `"name":"analysis"`))
	s.reaches("good", "RUNNING", 10*time.Second)
}

func TestAnInterruptedWorkerIsReplacedForFree(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	s.send(dask("a", 1, `"startRetries":0`))
	for round := range 3 {
		s.Pass(10 * time.Second)
		s.is("a", "RUNNING")
		s.ECS.Interrupt(s.hasTasks("a", 2+round)[1+round].ARN)
	}
}

func TestARunWithItsMinRunsAndGrowsWhenThereIsRoom(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	s.AddSlots("batch", 3)
	s.send(roles("a", `"count":6,"min":2`, onBatch))
	s.reaches("a", "RUNNING", 10*time.Second)
	s.Pass(time.Hour)
	s.hasTasks("a", 3)
	s.AddSlots("batch", 10)
	s.Pass(5 * time.Second)
	s.hasTasks("a", 7)
}

func TestTwoRunsThatEachNeedMostOfAClusterBothFinish(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 10)
	s.scriptRoles(runsFor(10*time.Minute, 0), forever)
	s.send(dask("a", 7, onBatch), dask("b", 7, onBatch))
	for _, id := range []string{"a", "b"} {
		if report := s.reaches(id, "SUCCEEDED", time.Hour); report.StartedAt.IsZero() || len(report.Tasks) != 8 {
			t.Errorf("%s never had all its tasks: %+v", id, report)
		}
	}
	s.isClean()
}

// The instance has room for all, but interfaces for only four, which ECS does not show.
func TestARunThatCannotAssembleGivesItsTasksBackUntilMaxWait(t *testing.T) {
	s := newStack(t)
	s.ECS.Join("batch", localecs.Instance{Size: slots(8), Interfaces: 4})
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if task.Env["ECSQ_ROLE"] == "" {
			return runsFor(time.Second, 0)
		}
		return forever
	}
	s.send(dask("large", 7, onBatch, `"maxWait":"30m"`))
	s.Pass(time.Minute)
	s.send(job("small"))
	s.reaches("large", "WAITING NoCapacity", 3*time.Minute, "Gave its tasks back", "RESOURCE:ENI")
	s.allSucceedOnce([]string{"small"}, 20*time.Second)
	s.reaches("large", "FAILED WaitTimeout", 30*time.Minute)
	s.isClean()
}

func TestANameHasOneLiveHolder(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 5)
	const name = `"name":"nightly"`
	s.send(job("first", name, `"command":["exit","1"]`, `"retries":1`))
	s.reaches("first", "WAITING Retry", 10*time.Second)
	s.send(job("second", name))
	s.reaches("second", "FAILED NameInUse", time.Second, `"first"`)
	s.reaches("first", "FAILED ExitCode", 20*time.Second)
	s.send(job("third", name))
	s.allSucceedOnce([]string{"third"}, 10*time.Second)
	s.hasTasks("second", 0)
	s.isClean()
}

func TestAClusterThatECSWillNotDeleteHoldsNoNameAndStaysDue(t *testing.T) {
	s := newStack(t)
	s.scriptRoles(runsFor(10*time.Second, 0), forever)
	s.ECS.RefuseDelete = func(string) *wire.Error { return wire.Errorf("ClusterContainsServicesException", "it has services") }
	s.send(dask("a", 1, `"name":"analysis"`))
	s.reaches("a", "SUCCEEDED", time.Minute)
	s.send(dask("b", 1, `"name":"analysis"`))
	s.reaches("b", "SUCCEEDED", time.Minute)
	s.Pass(11 * time.Minute)
	if stuck := s.lastValue("StuckClusters"); stuck != 2 {
		t.Errorf("StuckClusters is %v, want 2", stuck)
	}
	s.ECS.RefuseDelete = nil
	s.isClean()
	if stuck := s.lastValue("StuckClusters"); stuck != 0 {
		t.Errorf("StuckClusters is %v, want 0", stuck)
	}
}

func TestACreateClusterThatLandsAfterTheRunEndedIsUndone(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	s.fail("CreateCluster", 1, localaws.Fault{StallBefore: 290 * time.Second})
	s.send(dask("a", 1))
	s.Pass(time.Second)
	s.send(cancel("a"))
	s.reaches("a", "CANCELLED", 280*time.Second)
	s.Pass(5 * time.Minute)
	s.isClean()
}

func TestWhatIsNotOursOrNotEndedSurvives(t *testing.T) {
	s := newStack(t)
	other, err := sandbox.Deploy(s.World, "ecsq-two", nil)
	s.must(err)
	theirs := &stack{Sandbox: other, t: t}
	s.ECS.AddCluster(localecs.Cluster{Name: "idle", Tags: map[string]string{"ecsq:stack": "ecsq"}})
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if task.Env["ECSQ_RUN_ID"] == "pulling" {
			return localecs.Behaviour{StartAfter: 14 * time.Minute, Forever: true}
		}
		return forever
	}
	theirs.send(dask("same", 1, `"name":"analysis"`))
	s.send(dask("same", 1, `"name":"analysis"`), dask("pulling", 1), dask("borrowed", 1, `"cluster":"idle"`))
	s.Pass(time.Minute)
	s.send(cancel("same"), cancel("borrowed"))
	s.Pass(12 * time.Minute)

	s.is("same", "CANCELLED")
	s.is("borrowed", "CANCELLED")
	want := []string{"batch", "default", theirs.is("same", "RUNNING").Cluster, s.is("pulling", "STARTING").Cluster, "idle"}
	if diff := cmp.Diff(want, s.ECS.ActiveClusters()); diff != "" {
		t.Error(diff)
	}
	s.reaches("pulling", "RUNNING", 20*time.Minute)
}

func TestSomeoneElsesClusterUnderOurNameIsLeftAlone(t *testing.T) {
	s := newStack(t)
	s.fail("CreateCluster", always, localaws.Fault{Error: serverError})
	s.send(dask("a", 1))
	name := s.reaches("a", "WAITING Throttled", 10*time.Second).Cluster
	s.send(cancel("a"))
	_, err := ecs.NewFromConfig(s.Config()).CreateCluster(t.Context(), &ecs.CreateClusterInput{ClusterName: aws.String(name)})
	s.must(err)
	s.Pass(10 * time.Minute)
	if s.is("a", "CANCELLED"); !slices.Contains(s.ECS.ActiveClusters(), name) {
		t.Error("it was deleted")
	}
}

func TestConcurrentRunsOfOneInlineDefinitionRegisterItOnce(t *testing.T) {
	s := newStack(t)
	var ids, bodies []string
	for i := range 200 {
		ids = append(ids, fmt.Sprint("run-", i))
		bodies = append(bodies, fmt.Sprintf(`{"id":%q,"launchType":"FARGATE","env":{"N":"%d"},"taskDefinition":`+
			`{"family":"app","cpu":"256","memory":"512","networkMode":"awsvpc","containerDefinitions":[{"name":"app","image":"example/app"}]}}`, ids[i], i))
	}
	s.send(bodies...)
	s.allSucceedOnce(ids, time.Minute)
	revisions := s.ECS.Revisions()
	delete(revisions, "job")
	for family, n := range revisions {
		if len(revisions) != 1 || n != 1 || !strings.HasPrefix(family, "ecsq-") || s.Calls()["ecs:RegisterTaskDefinition"] != 1 {
			t.Errorf("revisions %v after %d calls, want one", revisions, s.Calls()["ecs:RegisterTaskDefinition"])
		}
	}
}

func TestManyDistinctDefinitionsOutwaitTheRegistrationLimit(t *testing.T) {
	s := newStack(t)
	s.fail("RegisterTaskDefinition", 2, exception("ClientException", "Too many concurrent attempts to create a new revision of the specified family."))
	var ids []string
	for i := range 60 {
		ids = append(ids, fmt.Sprint("run-", i))
		s.send(fmt.Sprintf(`{"id":%q,"image":"example/app:%d"}`, ids[i], i))
	}
	s.allSucceedOnce(ids, 3*time.Minute)
}

func TestRolesOfOneSizeStartOneAfterAnother(t *testing.T) {
	for _, count := range []int{1, 3} {
		s := newStack(t)
		s.script(forever)
		s.send(fmt.Sprintf(`{"id":"a","image":"a","roles":[{"name":"l"},{"name":"x","count":%d},{"name":"y","count":%[1]d},{"name":"z","count":%[1]d}]}`, count))
		s.reaches("a", "RUNNING", 15*time.Second)
		s.hasTasks("a", 1+3*count)
	}
}
