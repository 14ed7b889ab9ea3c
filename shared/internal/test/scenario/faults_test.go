package scenario

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

func containerFailure(fields string) string {
	return `{"stopCode":"TaskFailedToStart","stoppedReason":"Task failed to start","containers":[{"name":"app",` + fields + `}]}`
}

func TestOnlyAKnownCauseMakesAStartHopeless(t *testing.T) {
	const passing, hopeless = "SUCCEEDED", "FAILED StartFailed"
	for name, c := range map[string]struct{ detail, want string }{
		"log driver not up": {containerFailure(`"reason":"CannotStartContainerError: Error response from daemon: failed to initialize logging driver: ` +
			`dial unix /var/run/fluent.sock: connect: no such file or directory"`), passing},
		"no bridge, with Docker's 128": {containerFailure(`"exitCode":128,"reason":"CannotStartContainerError: API error (404): Cannot start container 1fe08e80: ` +
			`adding interface veth088ebac to bridge docker0 failed: could not find bridge docker0: no such network interface"`), passing},
		"a bare 128":           {containerFailure(`"exitCode":128`), passing},
		"128 as an exit":       {exited(`{"name":"app","exitCode":128,"reason":"CannotStartContainerError: API error (500)"}`), passing},
		"a network not found":  {containerFailure(`"reason":"CannotStartContainerError: network sandbox for container 1fe not found"`), passing},
		"a layer lost":         {startFailure("CannotPullContainerError: failed to extract layer: content digest sha256:1f: not found"), passing},
		"another fault of EC2": {startFailure("Unexpected EC2 error while attempting to Create Network Interface in subnet 'subnet-1': InternalFailure"), passing},

		"not on the PATH":   {containerFailure(`"reason":"CannotStartContainerError: exec: \"trian\": executable file not found in $PATH"`), hopeless},
		"no such file":      {containerFailure(`"reason":"CannotStartContainerError: exec: \"/app/run\": stat /app/run: no such file or directory"`), hopeless},
		"no such parameter": {startFailure("Fetching secret data from SSM Parameter Store in us-east-1: invalid parameters: /prod/db"), hopeless},
		"pull denied":       {startFailure("CannotPullContainerError: pull access denied for app, repository does not exist"), hopeless},
		"may not launch":    {startFailure("ResourceInitializationError: Unable to launch instance(s) for capacity provider gpu. UnauthorizedOperation"), hopeless},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.script(stopsAs(t, c.detail, false), runsFor(time.Second, 0))
			s.send(job("a"))
			s.reaches("a", c.want, time.Minute)
			s.hasTasks("a", map[string]int{passing: 2, hopeless: 1}[c.want])
		})
	}
}

func TestAProgramThatRanIsNotRelaunchedForItsSidecarOrItsCode(t *testing.T) {
	for name, c := range map[string]struct {
		detail  string
		started bool
		want    string
	}{
		"its own 128": {exited(`{"name":"app","exitCode":128}`), true, "FAILED ExitCode"},
		"a sidecar that could not start": {`{"stopCode":"TaskFailedToStart","containers":[{"name":"app","exitCode":143},` +
			`{"name":"log","reason":"CannotStartContainerError: API error (500)"}]}`, false, "FAILED StartFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.script(stopsAs(t, c.detail, c.started))
			s.send(job("a"))
			s.reaches("a", c.want, time.Minute)
			s.hasTasks("a", 1)
		})
	}
}

func (s *stack) register(family string, containers ...types.ContainerDefinition) {
	s.t.Helper()
	s.Pass(time.Second) // ECS refuses two revisions at once
	_, err := ecs.NewFromConfig(s.Config()).RegisterTaskDefinition(s.t.Context(), &ecs.RegisterTaskDefinitionInput{Family: &family, ContainerDefinitions: containers})
	s.must(err)
}

func (s *stack) deregister(revision string) {
	s.t.Helper()
	_, err := ecs.NewFromConfig(s.Config()).DeregisterTaskDefinition(s.t.Context(), &ecs.DeregisterTaskDefinitionInput{TaskDefinition: &revision})
	s.must(err)
}

func container(name string, memory int32) types.ContainerDefinition {
	return types.ContainerDefinition{Name: &name, Image: aws.String("example/" + name), Memory: &memory}
}

func TestALogRouterThatDiesIsNamed(t *testing.T) {
	early := stopsAs(t, exited(`{"name":"log","exitCode":255},{"name":"app"}`), false)
	for name, c := range map[string]struct {
		script []localecs.Behaviour
		want   string
		text   string
		tasks  int
	}{
		"and the app is killed":  {[]localecs.Behaviour{stopsAs(t, exited(`{"name":"log","exitCode":139},{"name":"app","exitCode":143}`), true)}, "FAILED ExitCode", `"log" exited with code 139`, 1},
		"and the app exits 0":    {[]localecs.Behaviour{stopsAs(t, exited(`{"name":"log","exitCode":139},{"name":"app","exitCode":0}`), true)}, "SUCCEEDED", `"log" exited with code 139`, 1},
		"before the app, once":   {[]localecs.Behaviour{early, runsFor(time.Second, 0)}, "SUCCEEDED", "", 2},
		"before the app, always": {[]localecs.Behaviour{early}, "FAILED StartFailed", `"log" exited with code 255`, 4},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			router := container("log", 64)
			router.FirelensConfiguration = &types.FirelensConfiguration{Type: types.FirelensConfigurationTypeFluentbit}
			s.register("job", router, container("app", 512))
			s.script(c.script...)
			s.send(job("a"))
			s.reaches("a", c.want, 2*time.Minute, c.text)
			s.hasTasks("a", c.tasks)
		})
	}
}

func TestAShortageAfterRunTaskWaitsWithoutSpendingStartRetries(t *testing.T) {
	const instances = "ResourceInitializationError: Unable to launch instance(s) for capacity provider gpu. "
	for reason, want := range map[string]run.Cause{
		"Unexpected EC2 error while attempting to Create Network Interface in subnet 'subnet-1': InsufficientFreeAddressesInSubnet": run.CauseNetwork,
		instances + "InsufficientInstanceCapacity": run.CauseFull,
		instances + "UnfulfillableCapacity":        run.CauseFull,
		instances + "VcpuLimitExceeded":            run.CauseQuota,
		instances + "MaxSpotInstanceCountExceeded": run.CauseQuota,
	} {
		t.Run(reason[len(reason)-17:], func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.script(stopsAs(t, startFailure(reason), false))
			s.send(job("a", `"startRetries":0`))
			s.Pass(5 * time.Minute)
			if got := s.reaches("a", "WAITING NoCapacity", 5*time.Second, reason[len(reason)-17:]).Cause; got != want {
				t.Errorf("the cause is %q, want %q", got, want)
			}
			s.ECS.Script = nil
			s.reaches("a", "SUCCEEDED", 6*time.Minute)
		})
	}
}

func TestTheRunsBehindAFullSubnetWaitToo(t *testing.T) {
	s := newStack(t)
	s.ECS.SetAddresses(sandbox.Subnet, 11)
	var ids []string
	for i := range 50 {
		ids = append(ids, fmt.Sprint("run-", i))
		s.send(fmt.Sprintf(`{"id":%q,"image":"example/app","startRetries":0,%s}`, ids[i], sleeps(120)))
	}
	s.Pass(13 * time.Minute) // five rounds take ten
	for _, id := range ids {
		s.is(id, "SUCCEEDED")
	}
	// The first burst is under way before any task has failed.
	if failed := len(s.ECS.Tasks()) - 50; failed > 39+15 {
		t.Errorf("%d tasks found no address", failed)
	}
	s.isClean()
}

func TestAStuckTaskIsRelaunchedWithinStartRetries(t *testing.T) {
	stuck := localecs.Behaviour{StuckPending: true}
	for name, c := range map[string]struct {
		request string
		script  []localecs.Behaviour
		want    string
		tasks   int
	}{
		"once":     {job("a", `"maxWait":"1m"`), []localecs.Behaviour{stuck, runsFor(time.Second, 0)}, "SUCCEEDED", 2},
		"always":   {job("a", `"startRetries":2`), []localecs.Behaviour{stuck}, "FAILED LaunchTimeout", 3},
		"a worker": {dask("a", 1, onBatch), []localecs.Behaviour{runsFor(40*time.Minute, 0), stuck, stuck, forever}, "SUCCEEDED", 4},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 2)
			s.script(c.script...)
			s.send(c.request)
			s.Pass(14 * time.Minute)
			s.is("a", "STARTING")
			s.reaches("a", c.want, 40*time.Minute)
			s.hasTasks("a", c.tasks)
			s.isClean()
		})
	}
}

func TestADefinitionThatWasJustDescribedGetsAFewTries(t *testing.T) {
	for _, name := range []string{"job", "job:1"} {
		s := newStack(t)
		s.AddSlots("batch", 1)
		s.fail("RunTask", 1, exception("ClientException", "TaskDefinition not found."))
		s.send(`{"id":"a","cluster":"batch","taskDefinition":"` + name + `"}`)
		s.allSucceedOnce([]string{"a"}, time.Minute)
	}
}

func TestRunsThatNamedAFamilyFollowItThroughADeploy(t *testing.T) {
	s := newStack(t)
	ids := s.sendMany("run", 22, sleeps(5))
	s.send(job("array", `"count":3`), `{"id":"pinned","cluster":"batch","taskDefinition":"job:1"}`)
	s.Pass(10 * time.Second)
	s.register("job", container("renamed", 4096))
	s.deregister("job:1")
	s.AddSlots("batch", 20)

	ids = append(ids, "array#0", "array#2")
	s.allSucceedOnce(ids, 3*time.Minute)
	for _, id := range ids {
		s.is(id, "SUCCEEDED", "Moved to job:2, since job:1 was deregistered")
		if task := s.tasks(id)[0]; !strings.HasSuffix(task.Definition, "job:2") {
			t.Errorf("%s ran %s", id, task.Definition)
		}
	}
	s.is("pinned", "FAILED LaunchRefused", "inactive", "`ecsq retry`")
	s.isClean()
}

func TestAFamilyWithNoActiveRevisionGetsAFewTries(t *testing.T) {
	s := newStack(t)
	s.send(job("a"))
	s.Pass(2 * time.Second)
	s.deregister("job:1")
	s.AddSlots("batch", 2)
	s.reaches("a", "WAITING Retry", 10*time.Second)
	s.register("job", container("app", 512))
	s.allSucceedOnce([]string{"a"}, time.Minute)
}

func TestAMoveKeepsToTheStacksRoles(t *testing.T) {
	s := newStack(t)
	s.send(job("a"))
	s.Pass(2 * time.Second)
	_, err := ecs.NewFromConfig(s.Config()).RegisterTaskDefinition(t.Context(), &ecs.RegisterTaskDefinitionInput{
		Family: aws.String("job"), TaskRoleArn: aws.String("admin"), ContainerDefinitions: []types.ContainerDefinition{container("app", 512)},
	})
	s.must(err)
	s.deregister("job:1")
	s.AddSlots("batch", 2)
	s.reaches("a", "FAILED LaunchRefused", time.Minute, "job:1 was deregistered", "PassableRoles")
}

func (s *stack) faults() []string {
	return slices.DeleteFunc(s.logLines(), func(line string) bool { return !strings.Contains(line, `"msg":"fault"`) })
}

func TestAStopThatIsDeniedForAForgottenTaskHoldsNothingOpen(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.Events.Deliveries = func(string, []byte) []time.Duration { return nil }
	s.send(job("a"))
	s.Pass(62 * time.Minute) // ECS forgets the task, and with it the tag that IAM asks for
	s.Events.Deliveries = nil
	s.fail("StopTask", always, exception("AccessDeniedException", "not authorized to perform: ecs:StopTask"))
	s.send(cancel("a"))
	s.reaches("a", "CANCELLED", 8*time.Minute)
	if faults := s.faults(); len(faults) > 0 {
		t.Errorf("faults: %q", faults)
	}
}

// corrupt makes a run's record name a fallback that its plan does not have.
func (s *stack) corrupt(id string) {
	s.t.Helper()
	record, err := s.Store.LoadID(s.t.Context(), id)
	s.must(err)
	state, err := json.Marshal(record.Run)
	s.must(err)
	text := func(value string) dynamotypes.AttributeValue { return &dynamotypes.AttributeValueMemberS{Value: value} }
	_, err = dynamodb.NewFromConfig(s.Config()).UpdateItem(s.t.Context(), &dynamodb.UpdateItemInput{
		TableName: aws.String(s.Stack.Outputs["TableName"]), Key: map[string]dynamotypes.AttributeValue{"pk": text(string(record.Key)), "sk": text("run")},
		UpdateExpression: aws.String("SET #state = :state"), ExpressionAttributeNames: map[string]string{"#state": "state"},
		ExpressionAttributeValues: map[string]dynamotypes.AttributeValue{":state": text(`{"option":7,` + string(state[1:]))},
	})
	s.must(err)
	s.mayPanic = true
}

func TestAPanicOverOneRunSparesItsBatchItsWaitQueueAndTheSweep(t *testing.T) {
	s := newStack(t)
	s.loseEvents()
	s.send(job("bad", `"maxWait":"20m"`), `{"id":"expires","cluster":"default","taskDefinition":"job","maxWait":"20m"}`)
	s.Pass(time.Second)
	s.corrupt("bad")
	s.send(job("bad", `"maxWait":"20m"`), job("good"))
	s.Pass(10 * time.Second)
	s.AddSlots("batch", 1)
	s.allSucceedOnce([]string{"good"}, 5*time.Minute)
	s.reaches("expires", "FAILED WaitTimeout", 20*time.Minute)
	if !strings.Contains(strings.Join(s.faults(), ""), "panic: runtime error") {
		t.Error("no fault tells of the panic")
	}
}

func TestTheReasonToWaitIsPublishedWhenItIsKnownAndWhenItChanges(t *testing.T) {
	s := newStack(t)
	s.send(job("a", `"memory":4096`))
	s.Pass(20 * time.Minute)
	s.AddSlots("batch", 2)
	s.fail("RunTask", always, failures("ATTRIBUTE"))
	s.Pass(20 * time.Minute)

	var said []string
	for _, event := range s.published("a") {
		said = append(said, state(event)+" "+string(event.Cause))
	}
	if diff := cmp.Diff([]string{"WAITING NoCapacity NoInstances", "WAITING NoCapacity Constraint"}, said); diff != "" {
		t.Fatal(diff)
	}
	if message := s.published("a")[0].Message; !strings.Contains(message, "No Container Instances") {
		t.Errorf("the event lacks ECS's message: %s", message)
	}
	if logged := strings.Join(s.logLines(), "\n"); strings.Contains(logged, "InLine") {
		t.Errorf("nobody was ahead of it:\n%s", logged)
	}
}

func TestThePauseBeforeARetryIsNoWait(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.send(job("a", `"maxWait":"1m"`, `"retries":10`, `"command":["exit","1"]`))
	if report := s.reaches("a", "FAILED ExitCode", time.Hour); report.Attempt != 11 {
		t.Errorf("%d attempts", report.Attempt)
	}
}

func TestTheWaitForALimitBringsNoFallback(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 5)
	const limit = `"limit":{"key":"db","max":1}`
	s.send(job("holder", limit, sleeps(900)))
	s.Pass(time.Second)
	s.send(job("a", limit, `"fallback":[{"after":"1m","cluster":"default"}]`))
	s.allSucceedOnce([]string{"holder", "a"}, 16*time.Minute)
}

func TestAFallbackToAnotherClusterRemembersPausedTime(t *testing.T) {
	s := newStack(t)
	s.editPauses(run.Pauses.Begin)
	s.send(job("a", `"maxWait":"30m"`, `"fallback":[{"after":"5m","cluster":"default"},{"after":"10m","cluster":"default"}]`))
	s.Pass(time.Hour)
	s.editPauses(run.Pauses.End)
	s.Pass(29 * time.Minute)
	if report := s.is("a", "WAITING NoCapacity"); report.Cluster != "default" {
		t.Errorf("it waits for %s", report.Cluster)
	}
	s.reaches("a", "FAILED WaitTimeout", 3*time.Minute)
}

func TestAnInstanceWhoseWakeFailedIsNotTakenAsSeen(t *testing.T) {
	s := newStack(t)
	s.send(job("a"))
	s.Pass(20 * time.Minute)
	s.Events.Deliveries = func(detailType string, _ []byte) []time.Duration {
		if detailType == "Scheduled Event" {
			return nil
		}
		return []time.Duration{0}
	}
	s.Pass(time.Minute)
	s.fail("SendMessage", 3, localaws.Fault{Error: serverError})
	s.AddSlots("batch", 1)
	s.allSucceedOnce([]string{"a"}, 90*time.Second) // by Lambda's retry of the event
}
