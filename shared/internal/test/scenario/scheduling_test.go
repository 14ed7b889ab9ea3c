package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

func slots(n int) localecs.Resources {
	return localecs.Resources{CPU: n * sandbox.Slot.CPU, Memory: n * sandbox.Slot.Memory}
}

func takesSlots(n int) string {
	return fmt.Sprintf(`"cpu":%d,"memory":%d`, slots(n).CPU, slots(n).Memory)
}

// busyStack has two instances of four slots. Small runs fill them, and end at
// different times.
func busyStack(t *testing.T, parameters ...string) *stack {
	s := newStack(t, parameters...)
	s.AddSlots("batch", 4)
	s.AddSlots("batch", 4)
	for i := range 8 {
		s.send(job(fmt.Sprint("first-", i), sleeps(30+15*i)))
	}
	s.Pass(5 * time.Second)
	return s
}

func (s *stack) waitedFor(id string) time.Duration {
	s.t.Helper()
	return s.hasTasks(id, 1)[0].CreatedAt.Sub(s.report(id).SubmittedAt)
}

func TestALargeRunGetsItsTurn(t *testing.T) {
	for name, c := range map[string]struct {
		reserveAfter, priority int
		atLeast, atMost        time.Duration
	}{
		"at once, over a lower priority":    {reserveAfter: 600, priority: 1, atMost: 140 * time.Second},
		"after the reserve time, otherwise": {reserveAfter: 600, atLeast: 10 * time.Minute, atMost: 13 * time.Minute},
		"only last, with holds turned off":  {priority: 1, atLeast: 12 * time.Minute, atMost: 20 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			s := busyStack(t, fmt.Sprint("ReserveAfterSeconds=", c.reserveAfter))
			s.send(job("large", takesSlots(4), fmt.Sprint(`"priority":`, c.priority)))
			s.Pass(2 * time.Second)
			small := s.sendMany("small", 50, sleeps(120))
			s.reaches("large", "SUCCEEDED", c.atMost+10*time.Second)
			if waited := s.waitedFor("large"); waited < c.atLeast || waited > c.atMost {
				t.Errorf("it waited %v, want %v to %v", waited, c.atLeast, c.atMost)
			}
			s.allSucceedOnce(small, 40*time.Minute)
			s.isClean()
		})
	}
}

func TestRunsThatFindRoomLeaveAnInstanceFreeUnlessTheyAskOtherwise(t *testing.T) {
	for strategy, want := range map[string]string{"[]": "SUCCEEDED", `[{"type":"spread","field":"instanceId"}]`: "WAITING NoCapacity"} {
		s := newStack(t)
		for range 3 {
			s.AddSlots("batch", 4)
		}
		s.sendMany("small", 8, sleeps(9999), `"placementStrategy":`+strategy)
		s.Pass(10 * time.Second)
		s.send(job("large", takesSlots(4)))
		s.Pass(10 * time.Second)
		s.is("large", want)
	}
}

func TestNoPlacementIsAddedWithHoldsTurnedOff(t *testing.T) {
	for reserveAfter, want := range map[string]bool{"0": false, "600": true} {
		s, steered := busyStack(t, "ReserveAfterSeconds="+reserveAfter), false
		s.Observe = func(call *localaws.Call, _ []byte, _ error) {
			steered = steered || call.Operation == "RunTask" && strings.Contains(string(call.Body), "placement")
		}
		if s.allSucceedOnce(s.sendMany("small", 10), 3*time.Minute); steered != want {
			t.Errorf("with ReserveAfterSeconds=%s, a placement was added: %v", reserveAfter, steered)
		}
	}
}

func TestOnlyARunThatEndsInTimeUsesHeldRoom(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 4)
	s.send(job("long", sleeps(590), `"timeout":"10m"`))
	s.reaches("long", "RUNNING", 5*time.Second)
	s.send(job("large", takesSlots(4), `"priority":1`))
	s.Pass(5 * time.Second)
	s.send(job("endless", sleeps(20)), job("slow", sleeps(20), `"timeout":"1h"`), job("short", sleeps(20), `"timeout":"1m"`))
	s.reaches("short", "SUCCEEDED", 40*time.Second)
	s.Pass(time.Minute)
	if shown := s.shown("endless", "slow"); shown["WAITING NoCapacity Reserved"]+shown["WAITING InLine Reserved"] != 2 {
		t.Errorf("the others are %v, want both kept off the held instance", shown)
	}
	if held, idle := s.lastValue("HeldInstances"), s.lastValue("HeldCpu"); held != 1 || idle != float64(slots(3).CPU) {
		t.Errorf("the gauges show %v held with %v CPU units idle", held, idle)
	}
	s.allSucceedOnce([]string{"large", "endless", "slow"}, 10*time.Minute)
	if order := s.launchOrder(); !slices.Equal(order[:3], []string{"long", "short", "large"}) {
		t.Errorf("launched %q", order)
	}
}

func TestCancellingLargeRunsEndsTheirHold(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 4)
	s.send(job("long", sleeps(9999)))
	s.reaches("long", "RUNNING", 5*time.Second)
	var cancels []string
	for i := range 10 { // of different sizes, so that each has a queue to itself
		s.send(job(fmt.Sprint("large-", i), fmt.Sprint(`"memory":`, slots(4).Memory-i), `"priority":1`))
		cancels = append(cancels, cancel(fmt.Sprint("large-", i)))
	}
	s.Pass(5 * time.Second)
	s.send(job("small"))
	s.Pass(time.Minute)
	s.hasTasks("small", 0)
	s.send(cancels...)
	s.allSucceedOnce([]string{"small"}, 2*time.Minute)
}

func (s *stack) setShare(name string, share run.Share) {
	s.t.Helper()
	_, err := s.operator().SetShare(s.t.Context(), name, func(stored *run.Share) { *stored = share })
	s.must(err)
}

func (s *stack) launched(prefix string) (n int) {
	for _, id := range s.launchOrder() {
		if strings.HasPrefix(id, prefix) {
			n++
		}
	}
	return n
}

func TestBusySharesSettleAtTheirWeightsAndANewcomerGoesNext(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 8)
	s.setShare("ml", run.Share{Weight: 3})
	s.sendMany("etl", 150, sleeps(60), `"share":"etl"`, `"priority":9`)
	s.sendMany("ml", 150, sleeps(60), `"share":"ml"`)
	s.Pass(2 * time.Minute)
	ml, etl := s.launched("ml"), s.launched("etl")
	s.Pass(15 * time.Minute)
	if ml, etl = s.launched("ml")-ml, s.launched("etl")-etl; ml < etl*27/10 || ml > etl*33/10 {
		t.Errorf("ml launched %d and etl %d, want 3 to 1", ml, etl)
	}
	if !slices.ContainsFunc(s.samples(), func(m sample) bool {
		return strings.HasSuffix(m.metric, "Share=ml") && m.name == "Running" && m.value == 6
	}) {
		t.Error("no gauge shows six of ml running")
	}

	s.send(job("newcomer", `"share":"web"`))
	s.Pass(2 * time.Second)
	before := len(s.launchOrder())
	s.reaches("newcomer", "SUCCEEDED", 70*time.Second)
	if overtaken := slices.Index(s.launchOrder(), "newcomer") - before; overtaken > 1 {
		t.Errorf("%d went before the newcomer", overtaken)
	}
}

func TestASharesCapHoldsAcrossClustersAndARaiseActsAtOnce(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 10)
	s.setShare("ml", run.Share{MaxRunning: 3})
	capped := append(s.sendMany("ml", 6, sleeps(300), `"share":"ml"`), "fargate")
	s.Pass(5 * time.Second)
	s.send(`{"id":"fargate","image":"example/app","share":"ml","command":["sleep","300"]}`)
	s.allSucceedOnce(s.sendMany("other", 5), 10*time.Second)
	if shown := s.shown(capped...); shown["RUNNING"] != 3 || shown["WAITING Limit"] != 4 {
		t.Fatalf("the statuses are %v, want 3 running and 4 at the cap", shown)
	}
	s.setShare("ml", run.Share{MaxCPU: slots(100).CPU})
	s.Pass(5 * time.Second)
	if launched := s.launched("ml") + s.launched("fargate"); launched != 7 {
		t.Errorf("%d have a task after the raise, want 7", launched)
	}
	s.allSucceedOnce(capped, 7*time.Minute)
	s.isClean()
}

func TestAPauseOfOneShareHoldsNoRoomAndStopsNoOther(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 4)
	_, err := s.operator().Pause(t.Context(), run.Scope{Share: "ml"})
	s.must(err)
	s.send(job("paused", `"share":"ml"`, takesSlots(4), `"priority":9`, `"maxWait":"5m"`))
	s.Pass(time.Hour)
	s.allSucceedOnce(s.sendMany("other", 4), 10*time.Second)
	s.is("paused", "WAITING Paused")
	_, _, err = s.operator().Resume(t.Context(), run.Scope{Share: "ml"})
	s.must(err)
	s.allSucceedOnce([]string{"paused"}, 10*time.Second)
}

func TestAStatusTellsMustWaitFromCanNeverFit(t *testing.T) {
	const shortForm = `{"id":%q,"image":"example/app","cluster":"batch","launchType":"EC2","cpu":256,"memory":512,"command":["sleep","9999"]%s}`
	for name, c := range map[string]struct {
		request string
		cause   run.Cause
		text    string
	}{
		"too large":    {job("a", takesSlots(5)), run.CauseTooLarge, "even when empty"},
		"full":         {job("a", takesSlots(4)), run.CauseFull, ""},
		"constraint":   {job("a", `"placementConstraints":[{"type":"memberOf","expression":"attribute:rack == none"}]`), run.CauseConstraint, ""},
		"no interface": {fmt.Sprintf(shortForm, "a", ""), run.CauseNetwork, "networkMode"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.ECS.Join("batch", localecs.Instance{Size: slots(4), Interfaces: 1})
			s.send(fmt.Sprintf(shortForm, "first", ""))
			s.reaches("first", "RUNNING", time.Minute)
			s.send(c.request)
			s.Pass(20 * time.Minute)
			reports, _, err := s.operator().Statuses(t.Context(), []string{"a"})
			s.must(err)
			if got := reports[0]; state(got) != "WAITING NoCapacity" || got.Cause != c.cause || !strings.Contains(got.Message, c.text) {
				t.Errorf("it is %s, %s: %s", state(got), got.Cause, got.Message)
			}
			if c.cause != run.CauseFull { // for which the instance is held by now
				s.send(fmt.Sprintf(shortForm, "bridged", `,"networkMode":"bridge"`))
				s.reaches("bridged", "RUNNING", 10*time.Second)
			}
		})
	}
}

func TestUnderManagedScalingTheQueueStaysOurs(t *testing.T) {
	s := newStack(t)
	s.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true, Scaling: localecs.Scaling{Instance: localecs.Instance{Size: slots(5)}, Max: 4}})
	send := func(id string, keys ...string) { s.send(strings.Replace(job(id, keys...), `"batch"`, `"scaling"`, 1)) }
	var ids []string
	for i := range 120 {
		ids = append(ids, fmt.Sprint("run-", i))
		send(ids[i], sleeps(400))
	}
	s.Pass(20 * time.Minute)
	if running, peak := s.shown(ids...)["RUNNING"], s.ECS.PeakProvisioning(); running < 18 || peak < 20 || s.launched("run") > 240 {
		t.Errorf("%d run on 20 slots, %d waited in ECS at once, and %d tasks were made", running, peak, s.launched("run"))
	}
	send("urgent", `"priority":5`)
	before := s.shown(ids...)["SUCCEEDED"]
	s.reaches("urgent", "SUCCEEDED", 7*time.Minute)
	if ended := s.shown(ids...)["SUCCEEDED"] - before; ended > 20 {
		t.Errorf("%d others ended while it waited, more than were running", ended)
	}
	for _, id := range ids {
		s.reaches(id, "SUCCEEDED", 40*time.Minute)
		if started := slices.DeleteFunc(s.tasks(id), func(task *localecs.Task) bool { return task.StartedAt.IsZero() }); len(started) != 1 {
			t.Fatalf("%s started %d times", id, len(started))
		}
	}
	s.isClean()
}

func TestABurstOnAnIdleStackWaitsForNoSweep(t *testing.T) {
	for _, n := range []int{10, 37, 100} {
		s := newStack(t)
		s.AddSlots("batch", 100)
		s.Dynamo.IndexLag = func() time.Duration { return time.Second }
		s.sendMany("run", n, sleeps(600))
		if s.Pass(10 * time.Second); s.launched("run") != n {
			t.Errorf("%d of %d have a task after 10 s", s.launched("run"), n)
		}
	}
}
