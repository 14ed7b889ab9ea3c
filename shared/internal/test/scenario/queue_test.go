package scenario

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
)

func (s *stack) launchOrder() []string {
	var ids []string
	for _, task := range s.ECS.Tasks() {
		ids = append(ids, task.Env["ECSQ_RUN_ID"])
	}
	return ids
}

// peak returns the most tasks that there ever were at once, among some runs'.
func (s *stack) peak(ids []string) int {
	var tasks []*localecs.Task
	for _, id := range ids {
		tasks = append(tasks, s.tasks(id)...)
	}
	peak := 0
	for _, task := range tasks {
		live := 0
		for _, other := range tasks {
			if !other.CreatedAt.After(task.CreatedAt) && other.StoppedAt.After(task.CreatedAt) {
				live++
			}
		}
		peak = max(peak, live)
	}
	return peak
}

func TestAFullClusterCostsAboutOneCallARun(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 20)
	ids := s.sendMany("run", 200, sleeps(60))
	s.allSucceedOnce(ids, 11*time.Minute)
	if calls := s.ECS.Counts().RunTask; calls > 240 {
		t.Errorf("%d RunTask calls for 200 runs", calls)
	}
	s.isClean()
}

func TestEveryRunFinishesWhenEveryWakeAndEventIsLost(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 10)
	s.loseEvents()
	s.SQS.Deliveries = func(queueURL, _ string) []time.Duration {
		if queueURL == s.Stack.Outputs["WakeQueueUrl"] {
			return nil
		}
		return []time.Duration{0}
	}
	s.fail("RunTask", 3, localaws.Fault{LoseReply: true})
	ids := s.sendMany("run", 50, sleeps(30), `"limit":{"key":"db","max":8}`)
	s.send(job("array", `"count":5`), dask("cluster", 2, `"timeout":"1m"`), job("again", `"command":["exit","1"]`, `"retries":1`))
	s.allSucceedOnce(ids, time.Hour)
	s.reaches("array", "SUCCEEDED", 20*time.Minute)
	s.reaches("again", "FAILED ExitCode", 20*time.Minute)
	s.isClean()
}

func TestHigherPriorityGoesFirstThenArrival(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.send(job("blocker", sleeps(100)))
	for _, request := range []string{job("low", `"priority":-1`), job("early"), job("late"), job("high", `"priority":5`)} {
		s.Pass(5 * time.Second)
		s.send(request)
	}
	s.reaches("low", "SUCCEEDED", 3*time.Minute)
	if diff := cmp.Diff([]string{"blocker", "high", "early", "late", "low"}, s.launchOrder()); diff != "" {
		t.Error(diff)
	}
}

func TestAnyonesStopWakesTheWaitQueue(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.script(runsFor(1000*time.Second, 0))
	_, err := ecs.NewFromConfig(s.Config()).RunTask(t.Context(), &ecs.RunTaskInput{Cluster: aws.String("batch"), TaskDefinition: aws.String("job")})
	s.must(err)
	s.send(job("a"))
	s.reaches("a", "RUNNING", 20*time.Minute)
	if idle := s.tasks("a")[0].CreatedAt.Sub(s.ECS.Tasks()[0].StoppedAt); idle > 2*time.Second {
		t.Errorf("the slot was idle for %v", idle)
	}
}

func TestARunThatCanNeverFitBlocksNoOther(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 4)
	s.send(job("giant", `"memory":999999`, `"priority":9`, `"limit":{"key":"db","max":4}`))
	s.Pass(time.Second)
	s.allSucceedOnce(s.sendMany("run", 20, sleeps(20), `"limit":{"key":"db","max":4}`), 130*time.Second)
	s.is("giant", "WAITING NoCapacity")
}

func TestALimitHoldsThroughRetriesAndBlocksNoOther(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 10)
	limited := s.sendMany("db", 12, sleeps(20), `"limit":{"key":"db","max":3}`)
	s.Pass(5 * time.Second)
	if held := s.shown(limited...); held["WAITING Limit"] != 9 {
		t.Fatalf("the statuses are %v, want 9 that wait for the limit", held)
	}
	s.allSucceedOnce(s.sendMany("free", 5), 8*time.Second)
	s.allSucceedOnce(limited, 90*time.Second)
	if peak := s.peak(limited); peak != 3 {
		t.Errorf("%d ran at once, want 3", peak)
	}

	const solo = `"limit":{"key":"solo","max":1}`
	s.send(job("flaky", solo, `"command":["exit","1"]`, `"retries":1`))
	s.Pass(time.Second)
	s.send(job("next", solo))
	s.allSucceedOnce([]string{"next"}, 20*time.Second)
	if order := s.launchOrder(); !slices.Equal(order[len(order)-3:], []string{"flaky", "flaky", "next"}) {
		t.Errorf("launched %q", order[len(order)-3:])
	}
	s.isClean()
}

func TestFallback(t *testing.T) {
	for name, placement := range map[string]string{"from an empty cluster": onBatch, "from a provider that finds no room": `"cluster":"scaling"`} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true})
			s.send(`{"id":"a","image":"example/app",` + placement + `,"fallback":[{"after":"5m","launchType":"FARGATE","env":{"WHERE":"fargate"}}]}`)
			s.Pass(299 * time.Second)
			s.is("a", "WAITING NoCapacity")
			s.reaches("a", "SUCCEEDED", 15*time.Second)
			started := slices.DeleteFunc(s.tasks("a"), func(task *localecs.Task) bool { return task.StartedAt.IsZero() })
			if len(started) != 1 || started[0].Env["WHERE"] != "fargate" {
				t.Errorf("started %+v", started)
			}
			s.isClean()
		})
	}
}

func TestATaskThatStartsAsItIsExchangedIsInterruptedNotRunTwice(t *testing.T) {
	s := newStack(t)
	s.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true})
	s.script(forever)
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation != "StopTask" {
			return localaws.Fault{}
		}
		s.AddSlots("scaling", 1)
		return localaws.Fault{StallBefore: 3 * time.Second}
	}
	s.send(`{"id":"a","image":"example/app","cluster":"scaling","fallback":[{"after":"30s","launchType":"FARGATE"}]}`)
	s.reaches("a", "FAILED Interrupted", time.Minute, "fallback")
	s.hasTasks("a", 1)
}

func TestABurstKeepsToItsShareOfTheLaunchRate(t *testing.T) {
	s := newStack(t, "LaunchRateShare=25")
	s.send(`{"id":"a","image":"example/app","count":150}`)
	s.reaches("a", "SUCCEEDED", 50*time.Second)
	tasks := s.ECS.Tasks()
	if span := tasks[149].CreatedAt.Sub(tasks[0].CreatedAt); span < 28*time.Second || s.ECS.Counts().ThrottledRunTask != 0 {
		t.Errorf("150 launches in %v with %d throttled, want 5 a second", span, s.ECS.Counts().ThrottledRunTask)
	}
}

// editPauses begins or ends a pause of the cluster "batch".
func (s *stack) editPauses(edit func(run.Pauses, run.Scope, run.Instant) run.Pauses) {
	s.t.Helper()
	_, err := s.Store.EditPauses(s.t.Context(), func(pauses run.Pauses) run.Pauses {
		return edit(pauses, run.Scope{Cluster: "batch"}, run.At(s.Clock.Now()))
	})
	s.must(err)
}

func TestAPauseStopsLaunchesAndTheWaitClockOnly(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 5)
	s.send(job("running", sleeps(9999)))
	s.reaches("running", "RUNNING", 5*time.Second)
	s.editPauses(run.Pauses.Begin)
	s.send(job("held", `"maxWait":"5m"`), `{"id":"elsewhere","image":"example/app"}`, cancel("running"))
	s.Pass(time.Hour)
	s.is("held", "WAITING Paused")
	s.is("elsewhere", "SUCCEEDED")
	s.is("running", "CANCELLED")
	s.editPauses(run.Pauses.End)
	s.allSucceedOnce([]string{"held"}, 70*time.Second)
}

func TestAnArrayRunsEachIndexOnce(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 100)
	s.Dynamo.TransactionWindow = 10 * time.Millisecond
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		index, _ := strconv.Atoi(task.Env["ECSQ_INDEX"])
		return runsFor(time.Second, map[bool]int{true: 1}[index%100 == 7])
	}
	s.send(cancel("a#799"), job("a", `"count":800`, `"name":"sweep"`))
	report := s.reaches("a", "FAILED", 70*time.Second, "8 of 800")
	if diff := cmp.Diff(&run.Counts{Total: 800, Succeeded: 791, Failed: 8, Cancelled: 1}, report.Counts); diff != "" {
		t.Error(diff)
	}
	for i := range 799 {
		if task := s.hasTasks(fmt.Sprint("a#", i), 1)[0]; task.Env["ECSQ_INDEX"] != strconv.Itoa(i) {
			t.Fatalf("member %d has index %s", i, task.Env["ECSQ_INDEX"])
		}
	}
	if writes := s.Calls()["dynamodb:PutItem"]; writes > 800*5 {
		t.Errorf("%d plain writes; a member needs four, so some were written more than once", writes)
	}
	s.is("a#7", "FAILED ExitCode")
	s.hasTasks("a#799", 0)
	s.heardOfTheEnd("a#799")
	s.heardOfTheEnd("a")
}

func TestMembersThatEndTogetherOpenTheNextOnesOnce(t *testing.T) {
	s := newStack(t)
	repeats := 0
	s.Observe = func(call *localaws.Call, _ []byte, err error) {
		if call.Operation == "PutItem" && err != nil && strings.Contains(string(call.Body), "attribute_not_exists") {
			repeats++
		}
	}
	s.send(job("a", `"count":600`))
	s.Pass(5 * time.Second)
	var cancels []string
	for i := range 300 {
		cancels = append(cancels, cancel(run.MemberID("a", i)))
	}
	s.send(cancels...)
	s.reaches("a#599", "WAITING InLine", 20*time.Second)
	if repeats != 0 {
		t.Errorf("%d members were created again", repeats)
	}
}

func TestAnArrayCancelledTooLateForEveryMemberHasSucceeded(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 2)
	s.loseEvents()
	s.send(job("a", `"count":2`))
	s.Pass(30 * time.Second)
	s.send(cancel("a"))
	s.reaches("a", "SUCCEEDED", 3*time.Minute)
	s.isClean()
}

func TestStopsTakeTheRateThatLaunchesLeave(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 400)
	s.send(job("a", `"count":400`, sleeps(3600)))
	s.Pass(time.Minute)
	s.hasTasks("a#399", 1)
	s.send(cancel("a"), cancel("a"))
	s.reaches("a", "CANCELLED", 28*time.Second) // 80 at once, and then 16 a second
	if calls := s.ECS.Counts(); calls.ThrottledStopTask > calls.StopTask/20 {
		t.Errorf("%d of %d stops were throttled", calls.ThrottledStopTask, calls.StopTask)
	}
}

func TestADeathAroundTheRateLimitOfStopsLeavesNoTaskRunning(t *testing.T) {
	for _, unreserve := range []bool{false, true} {
		for _, death := range []localaws.Fault{{DieBefore: true}, {DieAfter: true}} {
			s, died := newStack(t), false
			s.AddSlots("batch", 200)
			s.send(job("a", `"count":200`, sleeps(3600)))
			s.Pass(time.Minute)
			s.Intercept = func(call *localaws.Call) (fault localaws.Fault) {
				if !died && bytes.Contains(call.Body, []byte("counter#stops")) && bytes.Contains(call.Body, []byte(`"N":"-`)) == unreserve {
					died, fault = true, death
				}
				return fault
			}
			s.send(cancel("a"), cancel("a"))
			s.reaches("a", "CANCELLED", 5*time.Minute)
			if s.isClean(); !died {
				t.Errorf("no call met %+v, with unreserve %v", death, unreserve)
			}
		}
	}
}

func TestCancellingAHugeArrayTouchesOnlyWhatWasOpened(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 10)
	s.send(job("a", `"count":100000`, sleeps(20)))
	s.Pass(30 * time.Second)
	s.send(cancel("a"))
	report := s.reaches("a", "CANCELLED", 30*time.Second)
	if diff := cmp.Diff(&run.Counts{Total: 100000, Succeeded: 10, Cancelled: 99990}, report.Counts); diff != "" {
		t.Error(diff)
	}
	if items := len(s.Dynamo.Items(s.Stack.Outputs["TableName"])); items > 600 {
		t.Errorf("%d items in the table", items)
	}
	s.isClean()
}
