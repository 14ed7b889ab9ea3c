package run

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func dependingOn(dependencies ...Dependency) *subject {
	s := newSubject(func(p *Plan) { p.DependsOn = dependencies }, nil)
	s.effects(ArrayProgress{})
	return s
}

func ended(id string, status Status) Resolve {
	return Resolve{Runs: map[string]Planned{id: {&Run{ID: id, Status: status}, &Plan{}}}}
}

func (s *subject) standing() string { return strings.TrimSpace(fmt.Sprint(s.Status, " ", s.Reason)) }

func TestWhatADependencysStatusMeans(t *testing.T) {
	const met, unmet, failed = "WAITING InLine", "WAITING Dependency", "FAILED DependencyFailed"
	for on, outcomes := range map[Condition]map[Status]string{
		OnSuccess: {Stopping: unmet, Succeeded: met, Failed: failed, Cancelled: failed},
		OnFailure: {Stopping: unmet, Succeeded: "CANCELLED", Failed: met, Cancelled: failed},
		OnEnd:     {Stopping: unmet, Succeeded: met, Failed: met, Cancelled: met},
	} {
		for status, want := range outcomes {
			s := dependingOn(Dependency{ID: "x", On: on})
			s.effects(ended("x", status))
			if expect(t, fmt.Sprint(on, " and ", status), s.standing(), want); (s.Queue != "") != (want == met) {
				t.Errorf("%s and %s: its queue is %q", on, status, s.Queue)
			}
		}
	}
}

func TestABlockedRunCannotBeLaunchedOrTimeOut(t *testing.T) {
	s := dependingOn(Dependency{ID: "x", On: OnSuccess}, Dependency{ID: "y", On: OnSuccess})
	s.effects(ended("x", Succeeded))
	s.now = s.now.Add(48 * time.Hour)
	for _, input := range []Input{s.claim(), Enqueue{WaitForResume}, Check{}, ended("x", Failed), ended("other", Failed)} {
		s.effects(input)
		expect(t, fmt.Sprintf("after %T", input), s.standing()+": "+s.Message, `WAITING Dependency: Waiting for "y" to succeed.`)
	}
	if gauge := s.Summary(s.plan).Gauge; s.Launches != 0 || gauge.Blocked != 1 || gauge.Waiting != 0 || s.DueAt.Since(s.now) < 24*time.Hour {
		t.Errorf("%+v counts as %+v", s.Run, gauge)
	}
}

func TestAnIDIsUnknownOnlyOnceTheQueueHasKeptUp(t *testing.T) {
	for _, c := range []struct {
		after, steadyFor, behind time.Duration
		want                     Status
	}{
		{14 * time.Minute, time.Hour, 0, Waiting},
		{15 * time.Minute, time.Hour, time.Minute, Failed},
		{time.Hour, time.Hour, 5 * time.Minute, Waiting},
		{time.Hour, 5 * time.Minute, 0, Waiting},
	} {
		s := dependingOn(Dependency{ID: "x", On: OnEnd})
		s.now = s.now.Add(c.after)
		news := ended("x", "")
		news.Queue = Steady{Since: s.now.Add(-c.behind - c.steadyFor), Until: s.now.Add(-c.behind)}
		s.effects(news)
		expect(t, fmt.Sprint(c), string(s.Status), string(c.want))
	}
}

func TestAStaleDeliveryLeavesANewerNoticeAlone(t *testing.T) {
	s := newSubject(func(p *Plan) { p.Count = 2 }, nil)
	s.effects(Watch{})
	s.effects(ArrayProgress{})
	opened := s.Notice
	s.effects(ArrayProgress{Written: 2, Tally: Tally{Succeeded: 2}})
	s.effects(Delivered{Nonce: s.Nonce, Published: true, Notice: opened})
	if opened.Of != Running || s.Notice.Of != Succeeded || s.DueAt == 0 {
		t.Errorf("after %+v: %+v", opened, s.Run)
	}
}

func TestFindCycle(t *testing.T) {
	graph := map[string][]string{"top": {"left", "right"}, "left": {"base"}, "right": {"base", "absent"}}
	expect(t, "a diamond", FormatCycle(FindCycle(graph, "top", "left")), "")
	graph["base"] = []string{"right#2"}
	expect(t, "through a member", FormatCycle(FindCycle(graph, "top")), `"base" -> "right" -> "base"`)
	for i := range 9 {
		graph[fmt.Sprint(i)] = []string{fmt.Sprint((i + 1) % 9)}
	}
	expect(t, "a long one", FormatCycle(FindCycle(graph, "0")), `"0" -> "1" -> "2" -> 4 more -> "7" -> "8" -> "0"`)
}
