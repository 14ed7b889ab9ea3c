package run

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// subject is a run that tests feed one input after another.
type subject struct {
	*Run
	plan *Plan
	now  Instant
}

func newSubject(change func(*Plan), member *Member) *subject {
	plan := &Plan{
		MaxWait: time.Hour, LaunchTimeout: time.Hour,
		Roles: []Role{{Count: 1, Min: 1, Options: []Option{{Cluster: "batch", Shape: "a", Main: []string{"app"}}}}},
	}
	change(plan)
	const now = Instant(1e12)
	return &subject{Accept(&Run{}, plan, Arrival{ID: "a", Nonce: "n", SentAt: now, Member: member}, now), plan, now}
}

// effects applies an input and names the effects that follow.
func (s *subject) effects(input Input) string {
	decision := Decide(s.Run, s.plan, input, s.now)
	if decision.Run != nil {
		s.Run = decision.Run
	}
	var names []string
	for _, effect := range decision.Effects {
		names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", effect), "run."))
	}
	return strings.Join(names, " ")
}

func (s *subject) claim() Input {
	return Claim{Slots: []int{0}, Holder: "h", Until: s.now.Add(time.Minute)}
}

func (s *subject) miss(cause Cause) Input {
	return Answered{Holder: "h", Answers: []Answer{{Launch: s.LaunchOf(0), Outcome: Shortage, Cause: cause, Message: "No room"}}}
}

func (s *subject) task(arn string, stop *Stop) Input {
	return Observe{Tasks: []Task{{ARN: arn, Launch: s.LaunchOf(0), Status: "RUNNING", Placed: true, Stop: stop}}}
}

var exitedZero = &Stop{Containers: []Container{{Name: "app", ExitCode: new(0)}}}

func expect(t *testing.T, rule, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", rule, got, want)
	}
}

func TestAWaitIsPublishedOnlyWhenItsReasonIsNews(t *testing.T) {
	s := newSubject(func(*Plan) {}, nil)
	expect(t, "a first try has no reason yet", s.effects(s.claim()), "")
	expect(t, "the first miss is news", s.effects(s.miss(CauseFull)), "Publish")
	s.effects(s.claim())
	expect(t, "the same miss is not", s.effects(s.miss(CauseFull)), "")
	s.effects(s.claim())
	expect(t, "another cause is", s.effects(s.miss(CauseNetwork)), "Publish")
}

func TestOnlyALimitsReleaseWakesOthers(t *testing.T) {
	s := newSubject(func(p *Plan) { p.Name, p.Limit = "nightly", &Limit{Key: "db", Max: 1} }, nil)
	s.effects(s.claim())
	s.effects(s.task("t", nil))
	expect(t, "nobody waits for a name, and Deliver publishes an end", s.effects(s.task("t", exitedZero)), "SemaphoreReleased")
}

func TestASecondTaskForOneLaunchIsAStray(t *testing.T) {
	s := newSubject(func(*Plan) {}, nil)
	s.effects(s.claim())
	s.effects(s.task("t", nil))
	expect(t, "while it runs", s.effects(s.task("other", nil)), "StopStrays")
	expect(t, "once it has stopped", s.effects(s.task("other", exitedZero)), "")
}

func TestAnArrayHearsOfEveryEndButOnlyOfSomeStarts(t *testing.T) {
	for index, atStart := range map[int]string{progressEvery: "Publish UpdateArray", 1: "Publish"} {
		s := newSubject(func(p *Plan) { p.Count = 100 }, &Member{Index: index})
		s.effects(s.claim())
		expect(t, "a start", s.effects(s.task("t", nil)), atStart)
		s.effects(s.task("t", exitedZero))
		expect(t, "an end is a notice, for Deliver", string(s.Notice.Of), "SUCCEEDED")
	}
}

func TestOnlyTheWriteThatOpensMembersWritesThem(t *testing.T) {
	s := newSubject(func(p *Plan) { p.Count = 2 * window }, nil)
	expect(t, "a new array", s.effects(ArrayProgress{}), "Publish WriteMembers")
	expect(t, "a full window", s.effects(ArrayProgress{Written: window}), "")
	half := ArrayProgress{Tally: Tally{Active: window / 2}}
	expect(t, "half of it has left", s.effects(half), "Publish WriteMembers")
	expect(t, "a second writer", s.effects(half), "")
}

func TestARecordsKindFollowsFromItsParts(t *testing.T) {
	for want, r := range map[Kind]*Run{
		KindNone:      Decide(&Run{}, &Plan{}, Cancel{}, 1).Run,
		KindUnplanned: newSubject(func(p *Plan) { p.Roles = nil }, nil).Run,
		KindArray:     newSubject(func(p *Plan) { p.Count = 2 }, nil).Run,
		KindTasks:     newSubject(func(p *Plan) { p.Count = 2 }, &Member{}).Run,
	} {
		if r.Kind() != want {
			t.Errorf("%+v is of kind %d, want %d", r, r.Kind(), want)
		}
	}
}
