package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
)

func reprioritise(id string, priority int) string {
	return fmt.Sprintf(`{"update":%q,"priority":%d}`, id, priority)
}

func resize(id string, workers int) string {
	return fmt.Sprintf(`{"update":%q,"roles":{"worker":%d}}`, id, workers)
}

// hasWorkers checks the indexes of the running workers of the run "a".
func (s *stack) hasWorkers(want ...int) {
	s.t.Helper()
	var indexes []int
	for _, task := range s.tasks("a") {
		if index, _ := strconv.Atoi(task.Env["ECSQ_INDEX"]); task.Env["ECSQ_ROLE"] == "worker" && !task.StartedAt.IsZero() && task.StoppedAt.IsZero() {
			indexes = append(indexes, index)
		}
	}
	if slices.Sort(indexes); !slices.Equal(indexes, want) {
		s.t.Fatalf("it has the workers %v, want %v", indexes, want)
	}
}

func TestAnUpdateMovesAWaitingRun(t *testing.T) {
	s := newStack(t)
	s.send(reprioritise("early", 2))
	for _, id := range []string{"first", "second", "third", "early"} {
		s.send(job(id, sleeps(10)))
		s.Pass(time.Second)
	}
	s.send(reprioritise("third", 5), reprioritise("first", -1))
	s.Pass(5 * time.Second)
	if got := s.report("third").Priority; got != 5 {
		t.Errorf("its status has the priority %d", got)
	}
	s.AddSlots("batch", 1)
	s.reaches("first", "SUCCEEDED", 5*time.Minute)
	if got := strings.Join(s.launchOrder(), " "); got != "third early second first" {
		t.Errorf("they ran as %s", got)
	}
	version := s.report("third").Version
	s.send(reprioritise("third", 9), job("third", sleeps(10)))
	if s.isClean(); s.report("third").Version != version || s.deadLetters() != 0 {
		t.Errorf("an ended run changed, or there are dead letters: %+v", s.report("third"))
	}
}

func TestAnUpdateForNoRunIsForgotten(t *testing.T) {
	s := newStack(t)
	s.send(reprioritise("a", 2))
	s.Pass(16 * time.Minute)
	s.send(job("a"))
	if got := s.reaches("a", "WAITING NoCapacity", time.Minute).Priority; got != 0 {
		t.Errorf("priority %d", got)
	}
}

func TestTheUpdateSentLastHolds(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	s.send(dask("a", 2))
	s.reaches("a", "RUNNING", time.Minute)
	s.fail("Query", 1, localaws.Fault{DieBefore: true})
	s.send(`{"update":"a","priority":7,"roles":{"worker":6}}`)
	s.Pass(time.Second)
	s.send(resize("a", 3))
	s.Pass(10 * time.Second)
	if got := s.report("a").Priority; got != 0 {
		t.Fatalf("the first update was not held up: priority %d", got)
	}
	s.Pass(5 * time.Minute)
	s.hasTasks("a", 4)
	if got := s.report("a"); got.Priority != 7 || got.Roles["worker"] != 3 {
		t.Errorf("%+v", got)
	}
}

func TestAnArraysPriorityReachesEveryMember(t *testing.T) {
	// The larger array has members that are not written yet, and its update crashes halfway.
	for count, within := range map[int]time.Duration{20: time.Second, 520: 2 * time.Minute} {
		s, writes := newStack(t), 0
		s.send(job("other", sleeps(1)))
		s.Pass(time.Second)
		s.send(job("a", fmt.Sprintf(`"count":%d`, count), sleeps(5)))
		s.Pass(20 * time.Second)
		s.Intercept = func(call *localaws.Call) localaws.Fault {
			if call.Operation == "PutItem" {
				writes++
			}
			return localaws.Fault{DieBefore: call.Operation == "PutItem" && writes == 200}
		}
		s.send(reprioritise("a", 3))
		s.Pass(time.Second)
		s.send(reprioritise("a#7", -1), reprioritise(run.MemberID("a", count-2), 4))
		s.Pass(within)
		s.AddSlots("batch", 5+count/20)
		s.reaches("a", "SUCCEEDED", 30*time.Minute)
		for index := range count {
			want := cmp.Or(map[int]int{7: -1, count - 2: 4}[index], 3)
			if got := s.report(run.MemberID("a", index)).Priority; got != want {
				t.Errorf("member %d of %d has the priority %d, want %d", index, count, got, want)
			}
		}
		if at := slices.Index(s.launchOrder(), "other"); at < count*2/3 {
			t.Errorf("the older run went as number %d of %d", at, count)
		}
		s.isClean()
	}
}

func TestARoleGrowsAndShrinks(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	// The role that grows is not the last, whose tasks must not notice.
	s.send(roles("a", `"count":3,"min":2},{"name":"monitor"`, `"startRetries":0`))
	address := s.reaches("a", "RUNNING", time.Minute).Address
	for _, step := range []struct {
		count int
		want  []int
	}{{5, []int{0, 1, 2, 3, 4}}, {3, []int{0, 1, 2}}, {0, []int{0, 1}}, {4, []int{0, 1, 2, 3}}} {
		s.send(resize("a", step.count), resize("a", step.count))
		s.Pass(45 * time.Second)
		s.hasWorkers(step.want...)
		if report := s.is("a", "RUNNING"); len(report.Tasks) != len(step.want)+2 || report.Roles["worker"] != len(step.want) {
			t.Fatalf("with %d asked for: %+v", step.count, report)
		}
	}
	if last := s.hasTasks("a", 9)[8]; last.Command[1] != "tcp://"+address+":8786" {
		t.Errorf("a new worker has the command %q", last.Command)
	}
	s.send(cancel("a"))
	s.isClean()
}

func TestAResizeHoldsBeforeTheStartAndThroughARetry(t *testing.T) {
	s := newStack(t)
	s.scriptRoles(runsFor(time.Minute, 1), forever)
	s.send(resize("a", 3))
	s.Pass(time.Second)
	s.send(dask("a", 1, `"retries":1`))
	s.reaches("a", "FAILED ExitCode", 10*time.Minute)
	s.hasTasks("a", 8)
	s.isClean()
}

func TestShrinkingWaitsWhileTheRoleNeedsItsHighIndexes(t *testing.T) {
	s := newStack(t)
	s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if task.Env["ECSQ_ROLE"] == "worker" && task.Env["ECSQ_INDEX"] == "0" {
			return localecs.Behaviour{StartAfter: 5 * time.Minute, Forever: true}
		}
		return forever
	}
	s.send(roles("a", `"count":4,"min":2`))
	s.reaches("a", "RUNNING", time.Minute)
	s.send(resize("a", 2))
	s.Pass(time.Minute)
	s.hasWorkers(1, 2)
	s.Pass(5 * time.Minute)
	s.hasWorkers(0, 1)
}

func TestGrowthWaitsForRoomAndForTheSharesCap(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	_, err := s.Store.EditShares(t.Context(), func(shares run.Shares) { shares["default"] = run.Share{MaxCPU: 5 * 1024} })
	s.must(err)
	s.AddSlots("batch", 4)
	s.send(roles("a", `"count":2,"min":1`, onBatch), job("other"))
	s.reaches("a", "RUNNING", time.Minute)
	s.send(resize("a", 4))
	s.Pass(2 * time.Minute)
	if got := s.report("a").Roles; got != nil {
		t.Fatalf("it grew past the cap, to %v", got)
	}
	s.send(cancel("other"))
	s.Pass(6 * time.Minute)
	s.hasWorkers(0, 1, 2)
	s.AddSlots("batch", 4)
	s.send(job("next"))
	s.Pass(time.Minute)
	s.hasWorkers(0, 1, 2, 3)
	if got := s.shown("next"); got["WAITING Limit"] != 1 {
		t.Fatalf("the next run is %v", got)
	}
	s.send(resize("a", 3))
	s.reaches("next", "RUNNING", 45*time.Second)
	s.send(cancel("a"), cancel("next"))
	s.isClean()
}

func TestAnUpdateThatCannotApplyIsRefusedWhole(t *testing.T) {
	s := newStack(t)
	s.script(forever)
	s.send(dask("a", 1), job("plain"))
	s.reaches("a", "RUNNING", time.Minute)
	for body, want := range map[string]string{
		`{"update":"a","priority":1,"roles":{"workers":2}}`: `no role "workers"; beside its leader it has ["worker"]`,
		`{"update":"a","roles":{"scheduler":2}}`:            "is the leader",
		resize("plain", 2):                                  "has no roles",
	} {
		s.reaches(s.send(body)[0], "FAILED InvalidRequest", 5*time.Second, want)
	}
	if s.Pass(time.Second); s.is("a", "RUNNING").Priority != 0 || s.deadLetters() != 3 {
		t.Errorf("%d dead letters, and %+v", s.deadLetters(), s.report("a"))
	}
}
