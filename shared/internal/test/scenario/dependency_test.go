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
)

const (
	blocked      = "WAITING Dependency"
	cannotBeMet  = "FAILED DependencyFailed"
	exitsWithOne = `"command":["exit","1"]`
)

// after returns a dependsOn key. Each dependency is an id, then any of a condition and "each".
func after(dependencies ...string) string {
	var entries []string
	for _, d := range dependencies {
		words := strings.Fields(d)
		entry := fmt.Sprintf(`{"id":%q`, words[0])
		for _, word := range words[1:] {
			if word == "each" {
				entry += `,"each":true`
			} else {
				entry += fmt.Sprintf(`,"on":%q`, word)
			}
		}
		entries = append(entries, entry+"}")
	}
	return `"dependsOn":[` + strings.Join(entries, ",") + "]"
}

// startedAfter checks that a run's first task was made after the others' last had stopped.
func (s *stack) startedAfter(id string, others ...string) {
	s.t.Helper()
	for _, other := range others {
		before := s.tasks(other)
		if stopped := before[len(before)-1].StoppedAt; stopped.IsZero() || s.tasks(id)[0].CreatedAt.Before(stopped) {
			s.t.Fatalf("%s started before %s had ended", id, other)
		}
	}
}

// members has some runs or members behave in their own way, and the rest as their commands say.
func (s *stack) members(behaviours map[string]localecs.Behaviour) {
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if behaviour, own := behaviours[task.Env["ECSQ_RUN_ID"]]; own {
			return behaviour
		}
		return localecs.DefaultScript(task)
	}
}

var (
	failing = localecs.Behaviour{StartAfter: time.Second, RunFor: time.Second, ExitCode: 1}
	endless = localecs.Behaviour{StartAfter: time.Second, Forever: true}
)

func TestEachConditionMeetsEachEnd(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 20)
	want := map[string]string{
		"good success": "SUCCEEDED", "good failure": "CANCELLED", "good end": "SUCCEEDED",
		"bad success": cannotBeMet, "bad failure": "SUCCEEDED", "bad end": "SUCCEEDED",
		"dropped success": cannotBeMet, "dropped failure": cannotBeMet, "dropped end": "SUCCEEDED",
	}
	sendAll := func(prefix string) {
		for dependency := range want {
			s.send(job(prefix+dependency, after(dependency), sleeps(1)))
		}
		s.Pass(5 * time.Second)
	}
	sendAll("early ")
	s.is("early good end", blocked, `"good" to end (not yet sent`)
	s.send(job("good", sleeps(30)), job("bad", `"command":["sh","-c","sleep 30; exit 1"]`), job("dropped", sleeps(1000)))
	s.Pass(2 * time.Second)
	sendAll("during ")
	s.is("during bad failure", blocked, `Waiting for "bad" to fail.`)
	s.send(cancel("dropped"))
	s.Pass(80 * time.Second)
	sendAll("late ")
	s.Pass(30 * time.Second)
	for _, prefix := range []string{"early ", "during ", "late "} {
		for dependency, status := range want {
			culprit := strings.Fields(dependency)[0]
			if status == "SUCCEEDED" {
				s.is(prefix+dependency, status)
				s.startedAfter(prefix+dependency, culprit)
			} else {
				s.is(prefix+dependency, status, `"`+culprit+`"`)
				s.hasTasks(prefix+dependency, 0)
			}
		}
	}
	s.isClean()
}

func TestEveryKindOfRunWaitsWithoutASlotOrItsMaxWait(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 10)
	s.members(map[string]localecs.Behaviour{"roles": {StartAfter: time.Second, RunFor: time.Minute}})
	keys := []string{after("first", "second"), `"maxWait":"10m"`, `"limit":{"key":"db","max":1}`, sleeps(1)}
	kinds := map[string]string{"plain": `"count":1`, "array": `"count":3`, "roles": `"roles":[{"name":"leader"},{"name":"worker"}]`}
	s.send(job("first", sleeps(60)), job("second", sleeps(7200)))
	for id, kind := range kinds {
		s.send(job(id, append(keys, kind)...), job(id+" dropped", append(keys, kind)...))
	}
	s.send(job("other", `"limit":{"key":"db","max":1}`, sleeps(1)))
	s.Pass(time.Hour)
	s.is("other", "SUCCEEDED")
	if shown := s.shown("plain", "array", "array#2", "roles"); shown[blocked] != 4 {
		t.Errorf("shown as %v", shown)
	}
	for id := range kinds {
		if got := s.is(id, blocked, `Waiting for "second" to succeed.`).WaitingFor; !slices.Equal(got, []string{"second"}) {
			t.Errorf("%s waits for %q", id, got)
		}
		s.send(cancel(id + " dropped"))
		s.reaches(id+" dropped", "CANCELLED", 5*time.Second)
	}
	for id := range kinds {
		s.reaches(id, "SUCCEEDED", 2*time.Hour)
		s.hasTasks(id+" dropped", 0)
	}
	for _, id := range []string{"plain", "array#0", "roles"} {
		s.startedAfter(id, "first", "second")
	}
	s.isClean()
}

func TestALeaseEndsARunThatWaitsForADependency(t *testing.T) {
	s := newStack(t)
	s.send(job("a"))
	s.Pass(time.Minute)
	s.send(job("b", after("a"), leased("k", 30*time.Minute)))
	s.reaches("b", "CANCELLED", 30*time.Minute+lapseLag, "was not renewed")
}

func TestMaxWaitStartsOnceDependenciesAreMet(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.send(job("a", sleeps(3600)), job("b", after("a"), `"cpu":65536`, `"maxWait":"5m"`))
	s.reaches("a", "SUCCEEDED", 2*time.Hour)
	s.Pass(4 * time.Minute)
	s.is("b", "WAITING NoCapacity")
	s.reaches("b", "FAILED WaitTimeout", 2*time.Minute)
}

func TestOneFailedDependencyEndsAllThatFollowAtOnce(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 2)
	s.send(job("slow", sleeps(1000)), job("0", exitsWithOne, after("start")))
	for i := range 50 {
		s.send(job(fmt.Sprint(i+1), after("slow", fmt.Sprint(i))))
	}
	s.send(job("start", sleeps(1)))
	s.reaches("0", "FAILED ExitCode", time.Minute)
	s.reaches("50", cannotBeMet, 10*time.Second, `It needed "49" to succeed, but that failed.`)
}

func TestAnUnknownIDFailsItsDependentsAfterFifteenMinutes(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 5)
	s.send(job("a", after("typo")), job("array", after("typo each"), `"count":2`), job("b", after("slow")),
		job("c", after("refused")), job("d", after("corrected"), sleeps(1)), job("refused", `"nope":1`), job("corrected", `"nope":1`))
	s.Pass(14 * time.Minute)
	s.is("a", blocked)
	s.send(job("slow", sleeps(3600)), job("corrected", sleeps(1)))
	s.Pass(2*time.Minute + 5*time.Second)
	s.is("a", cannotBeMet, `"typo"`, "no run has that id after 15m")
	s.is("array", cannotBeMet, `"typo"`)
	s.is("c", cannotBeMet, `"refused"`)
	s.is("d", "SUCCEEDED")
	s.is("b", blocked, `Waiting for "slow" to succeed.`)
	s.reaches("b", "SUCCEEDED", 2*time.Hour)
	s.isClean()
}

func TestADependencyThatIsStillInTheQueueIsNotUnknown(t *testing.T) {
	for name, trouble := range map[string]func(*stack){
		"a backlog":   func(s *stack) { s.PausePollers(true) },
		"ECS is down": func(s *stack) { s.fail("DescribeTaskDefinition", always, localaws.Fault{Error: serverError}) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.send(job("b", after("a")))
			s.Pass(5 * time.Minute)
			trouble(s)
			s.send(job("a"))
			s.Pass(time.Hour)
			s.is("a", "")
			s.PausePollers(false)
			s.Intercept = nil
			s.allSucceedOnce([]string{"a", "b"}, 10*time.Minute)
		})
	}
}

func TestACycleFails(t *testing.T) {
	for _, c := range []struct {
		length int
		gap    time.Duration
		keys   []string
		within time.Duration
	}{
		{2, 0, nil, 5 * time.Second},
		{5, time.Minute, nil, 5 * time.Second},
		{3, 0, []string{`"count":2`}, 5 * time.Second},
		{100, time.Second, nil, 17 * time.Minute},
	} {
		s := newStack(t)
		var ids, together []string
		for i := range c.length {
			next := fmt.Sprint("run-", (i+1)%c.length)
			if c.keys != nil {
				next += " each"
			}
			ids, together = append(ids, fmt.Sprint("run-", i)), append(together, job(fmt.Sprint("run-", i), append(c.keys, after(next))...))
			if c.gap > 0 || i == c.length-1 {
				s.Pass(c.gap)
				s.send(together...)
				together = nil
			}
		}
		s.Pass(c.within)
		if !slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(s.report(id).Message, `form a cycle: "`+id+`" -> `) }) {
			t.Errorf("no run of %d names the cycle", c.length)
		}
		if shown := s.shown(ids...); shown[cannotBeMet] != c.length {
			t.Errorf("a cycle of %d: %v", c.length, shown)
		}
	}
}

func TestAMemberWaitsOnlyForItsCounterpart(t *testing.T) {
	const count, stuck = 620, 520 // more than an array keeps in line
	s := newStack(t)
	for range 60 {
		s.AddSlots("batch", 10)
	}
	behaviours := map[string]localecs.Behaviour{"a#600": failing}
	for i := range stuck {
		behaviours[run.MemberID("a", i)] = endless
	}
	s.members(behaviours)
	size := fmt.Sprintf(`"count":%d`, count)
	s.send(job("b", size, after("a each"), sleeps(1)), job("one", after("a#619"), sleeps(1)), job("mend", `"indexes":"599-600,700"`, after("a failure each"), sleeps(1)))
	s.Pass(5 * time.Second)
	s.send(job("a", size, sleeps(1)))
	s.Pass(5 * time.Minute)
	if got, want := *s.operatorReport("b").Counts, (run.Counts{Total: count, Waiting: stuck, Succeeded: count - stuck - 1, Failed: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	s.is("b#0", blocked, `Waiting for "a#0" to succeed.`)
	s.is("b#600", cannotBeMet, `"a#600"`)
	s.startedAfter("b#619", "a#619")
	s.startedAfter("one", "a#619")
	s.is("mend#599", "CANCELLED", `"a#599" succeeded`)
	s.is("mend#600", "SUCCEEDED")
	s.is("mend#700", cannotBeMet, `"a" has no member 700`)

	s.send(cancel("b#0"), cancel("a"))
	s.reaches("b", "FAILED", 10*time.Minute)
	s.is("b#1", cannotBeMet, "was cancelled")
	s.isClean()
}

func (s *stack) operatorReport(id string) run.Report {
	s.t.Helper()
	report, err := s.operator().Status(s.t.Context(), id)
	s.must(err)
	return report
}

func TestMembersThatAreNeverOpenedEndTheirDependents(t *testing.T) {
	s := newStack(t)
	s.send(job("a", `"count":1000`), job("b", `"indexes":"0,999"`, after("a each")), job("c", after("a#998")),
		job("plain"), job("d", `"count":2`, after("plain each")), job("e", after("plain#0")))
	s.Pass(time.Minute)
	s.is("b", blocked, `Each member waits for its counterpart in "a" to succeed.`)
	s.is("d", cannotBeMet, `"plain" is not an array`)
	s.is("e", cannotBeMet, `"plain" is not an array`)
	s.send(cancel("a"))
	s.reaches("b", "FAILED", time.Minute)
	s.is("b#999", cannotBeMet, `"a#999"`, "was cancelled")
	s.is("c", cannotBeMet, `"a#998"`)
}

func TestAnExpiredRecordStrandsNoDependent(t *testing.T) {
	const day = 24 * time.Hour
	s := newStack(t)
	s.AddSlots("batch", 3)
	s.members(map[string]localecs.Behaviour{"slow": endless})
	s.send(job("quick"), job("pairs", `"count":2`), job("slow"), job("b", after("quick", "slow end")), job("c", `"count":2`, after("pairs each", "slow end")))
	sweeps := 0
	s.Events.Deliveries = func(detailType string, _ []byte) []time.Duration {
		if sweeps++; detailType == "Scheduled Event" && sweeps%600 != 0 { // to save the test's time
			return nil
		}
		return []time.Duration{0}
	}
	s.Pass(45 * day) // longer than a record, a plan or a dependent's item lasts
	s.Events.Deliveries = nil
	if s.report("quick").Status != "" {
		t.Fatal("the record has not expired")
	}
	s.send(cancel("slow"), job("late", after("quick")))
	s.reaches("b", "SUCCEEDED", 5*time.Minute)
	s.reaches("late", cannotBeMet, 17*time.Minute, "has expired")
	s.reaches("c#0", cannotBeMet, 5*time.Minute, "has expired")
}

func TestManyDependentsHearOfOneEndWithoutEvents(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 1)
	s.loseEvents()
	s.send(job("a", sleeps(600), `"retries":0`))
	ids := s.sendMany("b", 400, after("a failure"))
	s.Pass(35 * time.Minute)
	if shown := s.shown(ids...); shown["CANCELLED"] != len(ids) {
		t.Errorf("%v", shown)
	}
	s.isClean()
}

func TestAPipelineSurvivesACrashAtEachCall(t *testing.T) {
	atEachCall(t, map[string]localaws.Fault{"dying after": {DieAfter: true}}, func(s *stack) {
		s.AddSlots("batch", 2)
		s.send(job("b", `"indexes":"1"`, after("a each"), sleeps(1)), job("a", `"indexes":"1"`, sleeps(1)))
		s.allSucceedOnce([]string{"a#1", "b#1"}, 14*time.Minute)
		s.startedAfter("b#1", "a#1")
	})
}
