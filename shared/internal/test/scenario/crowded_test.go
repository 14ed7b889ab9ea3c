package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/wire"
)

const urgently = `"priority":100`

var fourSlots = localecs.Instance{Size: slots(4)}

func withGPUs(size localecs.Resources, gpus int) localecs.Instance {
	size.GPU = gpus
	return localecs.Instance{Size: size}
}

// withWorkers is the key of a leader and so many workers, which may have keys of their own.
func withWorkers(count int, keys ...string) string {
	return fmt.Sprintf(`"roles":[{"name":"leader"},{"name":"worker","count":%d%s}]`, count, strings.Join(append([]string{""}, keys...), ","))
}

func onProvider(name string) string {
	return fmt.Sprintf(`"capacityProviderStrategy":[{"capacityProvider":%q,"weight":1}]`, name)
}

// useScaling makes "batch" anew, with capacity providers that have managed scaling.
func (c *crowded) useScaling(groups map[string]localecs.Scaling) {
	c.t.Helper()
	_, err := c.ECS.Operations()["DeleteCluster"]([]byte(`{"cluster":"batch"}`))
	c.must(err)
	c.ECS.AddCluster(localecs.Cluster{Name: "batch", ScalingGroups: groups})
}

func TestAMultiRoleRunStartsWholeOnAFullCluster(t *testing.T) {
	c := newCrowded(t)
	c.addInstances(6, fourSlots)
	c.fill(24)
	c.send(job("gang", withWorkers(8), urgently))
	c.startsWithin("gang", 9, inTime)
}

func TestWorkersOfFourGPUsStartAmongRunsOfOne(t *testing.T) {
	c := newCrowded(t)
	c.addInstances(4, withGPUs(slots(4), 4))
	c.fill(16, `"gpu":1`)
	c.send(job("gang", withWorkers(2, `"gpu":4`), urgently))
	c.startsWithin("gang", 3, inTime)
}

func TestAMultiRoleRunLargerThanTheClusterTakesNothingAndBlocksNobody(t *testing.T) {
	c := newCrowded(t)
	c.addInstances(4, fourSlots)
	c.fill(16)
	c.send(job("huge", withWorkers(40), urgently))
	c.keepsRunning(16, time.Hour)
	c.send(job("modest", withWorkers(2), urgently))
	c.startsWithin("modest", 3, inTime)

	c.hasTasks("huge", 0)
	if report := c.operatorReport("huge"); report.Status != run.Waiting || report.Cause != run.CauseTooLarge {
		t.Errorf("it is %s with the cause %q (%s)", state(report), report.Cause, report.Message)
	}
}

func TestALeaderLeavesItsWorkerTheOnlyInstanceThatFitsIt(t *testing.T) {
	c := newCrowded(t)
	// These leave 3,072 CPU units with 4,384 MiB, and 2,048 with 11,384.
	for i, size := range []string{`"cpu":1024,"memory":12000`, `"cpu":2048,"memory":5000`} {
		c.ECS.AddInstance("batch", localecs.Resources{CPU: 4096, Memory: 16384})
		id := fmt.Sprint("long-", i)
		c.send(job(id, size, sleeps(86400)))
		c.reaches(id, "RUNNING", 10*time.Second)
	}
	c.send(job("gang", withWorkers(1, `"cpu":3072,"memory":4096`)))
	c.startsWithin("gang", 2, 15*time.Second)
}

func TestEachKindOfInstanceCanHaveAHold(t *testing.T) {
	c := newCrowded(t)
	c.addInstances(1, withGPUs(slots(4), 4))
	for i := range 4 {
		c.send(job(fmt.Sprint("training-", i), `"gpu":1`, sleeps(3600+600*i)))
	}
	c.Pass(10 * time.Second)
	c.addInstances(3, localecs.Instance{Size: slots(8)})
	c.fill(24)

	c.send(job("gpus", takesSlots(4), `"gpu":4`, urgently))
	c.Pass(time.Minute)
	c.send(job("wide", takesSlots(6), urgently))
	c.startsWithin("wide", 1, inTime)
	c.startsWithin("gpus", 1, 90*time.Minute) // when the last training ends
}

func TestNothingIsHeldForRoomThatADaemonTakes(t *testing.T) {
	c := newCrowded(t)
	c.ECS.AddDaemon("batch", "log-agent", localecs.Resources{CPU: 128, Memory: 256})
	c.addInstances(2, fourSlots)
	c.fill(6)
	c.send(job("whole", takesSlots(4), urgently))
	c.keepsRunning(6, 3*time.Hour)

	c.hasTasks("whole", 0)
	if report := c.operatorReport("whole"); report.Status != run.Waiting || !strings.Contains(report.Message, "log-agent") {
		t.Errorf("it is %s, and says %q", state(report), report.Message)
	}
}

func TestOnlyInstancesThatMeetARunsConstraintAreHeld(t *testing.T) {
	c := newCrowded(t)
	c.addInstances(1, localecs.Instance{Size: slots(4), Attributes: map[string]string{"disk": "nvme"}})
	for i := range 4 { // so that every other instance drains sooner
		c.send(job(fmt.Sprint("first-", i), sleeps(1800+600*i)))
	}
	c.Pass(10 * time.Second)
	c.addInstances(5, fourSlots)
	c.fill(20)

	c.send(job("large", takesSlots(4), urgently, `"placementConstraints":[{"type":"memberOf","expression":"attribute:disk == nvme"}]`))
	c.keepsRunning(20, 55*time.Minute)
	c.startsWithin("large", 1, time.Hour)
}

func TestALargeRunGetsItsTurnWithinItsSharesCap(t *testing.T) {
	// It is entitled after ten minutes. The cap then drains, and on a full cluster an instance too.
	for name, test := range map[string]struct {
		share  run.Share
		isFull bool
		within time.Duration
	}{
		"of CPU":            {share: run.Share{MaxCPU: slots(6).CPU}, within: 10*time.Minute + inTime},
		"of memory":         {share: run.Share{MaxMemory: slots(6).Memory}, within: 10*time.Minute + inTime},
		"on a full cluster": {share: run.Share{MaxCPU: slots(6).CPU}, isFull: true, within: 10*time.Minute + 2*inTime},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCrowded(t)
			c.setShare("team", test.share)
			c.addInstances(4, fourSlots)
			c.keepWaiting("small", 1, `"share":"team"`)
			c.Pass(2 * time.Minute)
			if test.isFull {
				c.keepWaiting("other", 4)
				c.Pass(time.Minute)
			}
			c.send(job("large", takesSlots(4), `"share":"team"`))
			c.startsWithin("large", 1, test.within)
			if beside := len(c.placed("small")); beside > 2 {
				t.Errorf("%d small runs run beside it, over the cap", beside)
			}
		})
	}
}

func TestAFailedReadOfTheInstancesChangesNoPlan(t *testing.T) {
	const withRetries = 3 // the SDK tries a call so often
	throttled := localaws.Fault{Error: wire.Errorf("ThrottlingException", "Rate exceeded")}
	for name, test := range map[string]struct {
		scales bool
		calls  int
	}{
		"once":                      {calls: withRetries},
		"for minutes":               {calls: always},
		"once, with scaling":        {scales: true, calls: withRetries},
		"for minutes, with scaling": {scales: true, calls: always},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCrowded(t)
			capacity := `"launchType":"EC2"`
			if test.scales {
				c.useScaling(map[string]localecs.Scaling{"full": {Instance: fourSlots, Max: 1}})
				capacity = onProvider("full")
			}
			c.addInstances(1, fourSlots)
			for _, minutes := range []int{17, 22, 27, 32} {
				c.send(job(fmt.Sprint("first-", minutes), capacity, sleeps(60*minutes)))
			}
			c.Pass(10 * time.Second)
			c.keepWaiting("small", 8, capacity)
			c.Pass(12 * time.Minute) // by when it is plain that the provider can't grow

			c.send(job("large", takesSlots(4), capacity, urgently))
			c.Pass(14 * time.Minute) // two slots are free, and a third is about to be
			c.fail("DescribeContainerInstances", test.calls, throttled)
			c.Pass(3 * time.Minute)
			c.Intercept = nil
			c.startsWithin("large", 1, 21*time.Minute)
		})
	}
}

func TestAFullCapacityProviderLeavesAnotherItsOwnWindow(t *testing.T) {
	c := newCrowded(t)
	c.useScaling(map[string]localecs.Scaling{
		"gpu": {Instance: withGPUs(slots(4), 4), Max: 2},
		"cpu": {Instance: localecs.Instance{Size: slots(2)}},
	})
	c.addInstances(1, localecs.Instance{Size: slots(2), Provider: "cpu"})
	c.keepWaiting("training", 10, onProvider("gpu"), `"gpu":1`, sleeps(5*3600))
	c.Pass(20 * time.Minute)
	c.sendMany("report", 40, onProvider("cpu"), sleeps(5*3600))
	c.Pass(15 * time.Minute) // two steps of scaling, with the warm-up between them

	training := len(c.placed("training"))
	reports := len(c.placed("report"))
	if training != 8 || reports != 40 {
		t.Errorf("%d GPU runs and %d CPU runs have room, want 8 and 40", training, reports)
	}
}

func TestTheWindowHoldsWhenNetworkInterfacesAreShort(t *testing.T) {
	c := newCrowded(t)
	instance := localecs.Instance{Size: slots(8), Interfaces: 2} // which has CPU for 32 of these tasks
	c.useScaling(map[string]localecs.Scaling{"full": {Instance: instance, Max: 2}})
	c.addInstances(2, instance)
	const request = `{"id":%q,"cluster":"batch","image":"example/app","networkMode":"awsvpc","cpu":256,"memory":512,%s,%s}`
	c.send(fmt.Sprintf(request, "small", onProvider("full"), `"count":100`))
	c.Pass(20 * time.Minute)
	if waiting := c.waitingInECS(); waiting > 2 {
		t.Errorf("%d tasks wait in ECS for a provider that can't grow", waiting)
	}

	c.send(fmt.Sprintf(request, "urgent", onProvider("full"), urgently))
	c.startsWithin("urgent", 1, inTime)
	// ECS chooses among the few tasks that wait there.
	if overtook := c.overtook("urgent"); overtook > 2 {
		t.Errorf("%d runs overtook it", overtook)
	}
}

func TestATaskThatWasSteeredToRoomThatIsNotThereKeepsNoProviderFromGrowing(t *testing.T) {
	c := newCrowded(t)
	instance := localecs.Instance{Size: slots(8), Interfaces: 2}
	c.useScaling(map[string]localecs.Scaling{"growing": {Instance: instance}})
	c.addInstances(1, instance)
	const request = `{"id":"small","cluster":"batch","image":"example/app","networkMode":"awsvpc","count":4,%s,%s,%s}`
	c.send(fmt.Sprintf(request, takesSlots(1), onProvider("growing"), sleeps(86400)))
	c.Pass(5 * time.Minute)
	if placed := len(c.placed("small")); placed != 4 {
		t.Errorf("%d of 4 runs have room", placed)
	}
}

func TestTheTaskThatAsksForMoreLeavesPlannedRoomAlone(t *testing.T) {
	c := newCrowded(t)
	oneSlot := localecs.Instance{Size: slots(1)}
	c.useScaling(map[string]localecs.Scaling{"full": {Instance: oneSlot, Max: 1}})
	c.addInstances(1, oneSlot)
	c.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation == "RunTask" && strings.Contains(string(call.Body), "ec2InstanceId") {
			return localaws.Fault{StallBefore: time.Second}
		}
		return localaws.Fault{}
	}
	c.send(job("urgent", onProvider("full"), urgently), job("other", onProvider("full")))
	c.startsWithin("urgent", 1, 10*time.Second)
}

func TestWorkersOnInstancesCountThereThoughTheirLeaderIsOnFargate(t *testing.T) {
	c := newCrowded(t)
	c.addInstances(4, fourSlots)
	const leaderOnFargate = `"roles":[{"name":"leader","image":"example/app","launchType":"FARGATE"},{"name":"worker","count":2}]`
	c.keepWaiting("b", 4, `"share":"b"`)
	c.keepWaiting("a", 4, `"share":"a"`, leaderOnFargate)
	c.Pass(time.Hour)
	since := c.Clock.Now()
	c.Pass(3 * time.Hour)

	a := c.timeOnInstances("a", since)
	b := c.timeOnInstances("b", since)
	if part := 100 * a / (a + b); part < 45 || part > 55 {
		t.Errorf("the shares used the instances %d:%d", part, 100-part)
	}
}
