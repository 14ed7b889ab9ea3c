package run

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func drawPlan(t *rapid.T) *Plan {
	options := []Option{{Cluster: "batch", Shape: "a", Main: []string{"app"}}, {Cluster: "batch", Shape: "b", Main: []string{"app"}}}
	plan := &Plan{
		Name: "nightly", Limit: &Limit{Key: "db", Max: 1}, FallbackAfter: []time.Duration{time.Minute},
		MaxWait: time.Hour, LaunchTimeout: 15 * time.Minute, Timeout: time.Hour,
		StartRetries: rapid.IntRange(0, 2).Draw(t, "startRetries"), Retries: rapid.IntRange(0, 2).Draw(t, "retries"),
		RetryOn: rapid.SampledFrom([][]string{nil, {"1"}}).Draw(t, "retryOn"),
		Roles:   []Role{{Count: 1, Min: 1, Options: options}},
	}
	if workers := rapid.IntRange(0, 3).Draw(t, "workers"); workers > 0 {
		plan.MultiRole = true
		plan.Roles = append(plan.Roles, Role{Name: "worker", Count: workers, Min: rapid.IntRange(1, workers).Draw(t, "min"), Options: options})
	}
	return plan
}

// drawTask says anything at all about one of the launches so far.
func drawTask(t *rapid.T, launches []Launch) Task {
	launch := rapid.SampledFrom(launches).Draw(t, "launch")
	task := Task{
		ARN: launch.Token("ecsq"), Launch: launch, Version: rapid.Int64Range(1, 4).Draw(t, "version"), Placed: rapid.Bool().Draw(t, "placed"),
		Status: rapid.SampledFrom([]string{"", "PENDING", "RUNNING", "RUNNING", "STOPPED"}).Draw(t, "status"),
	}
	if task.Status == "STOPPED" {
		task.StopRequested, task.Stop = true, &Stop{
			Cause:      StopCause(rapid.IntRange(0, int(StoppedByOther)).Draw(t, "cause")),
			Containers: []Container{{Name: "app", ExitCode: rapid.Ptr(rapid.IntRange(0, 1), true).Draw(t, "exitCode")}},
		}
	}
	return task
}

func drawPauses(t *rapid.T, now Instant) Pauses {
	lasting := Pauses{}.Begin(rapid.SampledFrom([]Scope{{}, {Cluster: "batch"}, {Cluster: "other"}, {Share: DefaultShare}}).Draw(t, "paused"), now.Add(-time.Hour))
	return rapid.SampledFrom([]Pauses{nil, nil, lasting, lasting.End(Scope{}, now.Add(-time.Minute))}).Draw(t, "pauses")
}

// drawInput draws every kind of input, the common ones more often.
func drawInput(t *rapid.T, r *Run, plan *Plan, launches []Launch, now Instant) Input {
	kind := rapid.IntRange(0, 39).Draw(t, "kind")
	switch {
	case kind > 36:
		return drawUpdate(t)
	case kind == 36:
		return rapid.SampledFrom([]Input{Cancel{}, Refuse{Reason: LaunchRefused, Message: "no"}}).Draw(t, "end")
	case kind >= 32:
		return rapid.SampledFrom([]Input{
			Enqueue{WaitBehindOthers}, Enqueue{WaitForResume}, Enqueue{}, Withdraw{}, CountInShare{}, DeferStop{Until: now.Add(time.Minute)},
			RetryableError{Message: "later"}, Await{TaskToken: "t"}, Retried{By: "b"},
			ArrayProgress{Tally: Tally{Succeeded: 1}}, ClusterGone{At: now}, Delivered{Nonce: r.Nonce, Published: true, TaskTokens: []string{"t"}},
		}).Draw(t, "other")
	case kind < 8 || len(launches) == 0:
		return Claim{Slots: append(r.Wanted(plan, now), r.Repeatable(now)...), Holder: "h", Until: now.Add(time.Minute)}
	case kind < 14:
		task := drawTask(t, launches)
		answer := Answer{Launch: task.Launch, Outcome: Outcome(rapid.IntRange(0, int(Refused)).Draw(t, "outcome")), Task: task, Message: "words"}
		answer.CoversToken = answer.Outcome != Unknown && rapid.Bool().Draw(t, "coversToken")
		if answer.Outcome == Retryable && rapid.Bool().Draw(t, "moved") {
			answer.MoveTo = &Option{Cluster: "batch", Shape: "c", Main: []string{"app"}, RunTask: json.RawMessage(`{}`)}
		}
		return Answered{Holder: rapid.SampledFrom([]string{"h", "h", "earlier"}).Draw(t, "holder"), Answers: []Answer{answer}}
	case kind < 24:
		return Observe{Tasks: []Task{drawTask(t, launches)}}
	case kind < 26:
		return Check{Missing: r.Tasks()}
	case kind < 28:
		search := NotFound{Launch: rapid.SampledFrom(launches).Draw(t, "searched"), Thorough: rapid.Bool().Draw(t, "thorough")}
		if call := r.Slots[search.Launch.Slot].Call; call != nil {
			search.UnknownAt = call.UnknownAt
		}
		return search
	}
	return Check{Pauses: drawPauses(t, now)}
}

func TestWhateverHappensTheRecordStaysSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plan, now := drawPlan(t), Instant(1e12)
		r := Accept(&Run{}, plan, Arrival{ID: "a", Nonce: "n", SentAt: now}, now)
		r = Decide(r, plan, Enqueue{WaitBehindOthers}, now).Run
		var launches []Launch
		cancelledIn := 0
		for range 60 {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, 0, time.Second, time.Minute, 10 * time.Minute}).Draw(t, "pause"))
			input := drawInput(t, r, plan, launches, now)
			if _, isCancel := input.(Cancel); isCancel {
				cancelledIn = r.Attempt.Number
			}
			before, _ := json.Marshal(r)
			next := Decide(r, plan, input, now).Run
			if after, _ := json.Marshal(r); string(before) != string(after) {
				t.Fatalf("Decide changed its argument from %s to %s", before, after)
			}
			if next == nil {
				continue
			}
			plan = plan.For(next)
			checkStep(t, r, next, plan)
			if cancelledIn != 0 && (next.Attempt.Number != cancelledIn || next.Launches != r.Launches) {
				t.Fatalf("a cancelled run went on: %+v", next)
			}
			if _, isNews := input.(Observe); isNews && Decide(next, plan, input, now).Run != nil {
				t.Fatalf("hearing %+v twice changed %+v", input, next)
			}
			for slot := range next.Slots {
				if launch := next.LaunchOf(slot); launch.Number != 0 && !slices.Contains(launches, launch) {
					launches = append(launches, launch)
				}
			}
			r = next
		}
	})
}

func checkStep(t *rapid.T, before, after *Run, plan *Plan) {
	var reread Run
	stored, _ := json.Marshal(after)
	final, unsettled := after.Status.Final(), before.Slots[0].Phase == SlotLaunching && after.Slots[0].Phase == SlotLaunching
	for rule, holds := range map[string]bool{
		"the version rises":               after.Version == before.Version+1,
		"it survives storage":             json.Unmarshal(stored, &reread) == nil && reflect.DeepEqual(&reread, after),
		"a final status stays":            !before.Status.Final() || before.Status == after.Status && before.Reason == after.Reason,
		"a final run has no task":         !final || !after.Slots.anyLive(),
		"a final run holds nothing":       !final || len(after.Holds) == 0 && after.Queue == "",
		"a live run holds its name":       final || slices.Contains(after.Holds, NameSemaphore),
		"a task needs a limit slot":       !after.Slots.anyLive() || slices.Contains(after.Holds, LimitSemaphore),
		"it is due or done":               (after.DueAt == 0) == (final && !after.NeedsCleanup()),
		"success is exit code 0":          after.Status != Succeeded || after.ExitCode != nil && *after.ExitCode == 0,
		"waiting and failing have causes": (after.Reason != "") == (after.Status == Waiting || after.Status == Failed),
		"an open launch keeps its token":  !unsettled || before.Slots[0].Intent.Number == after.Slots[0].Intent.Number,
		"a slot has the parts of its phase": !slices.ContainsFunc(after.Slots, func(s Slot) bool {
			return (s.Call != nil) != (s.Phase == SlotLaunching) || s.hasTask() && s.Task == nil || s.Phase == SlotIdle && s.Task != nil
		}),
		"a shrunk role keeps its min": !slices.ContainsFunc(after.roles(plan), func(role roleSlots) bool {
			kept, lost := role.count(SlotDone), 0
			for _, s := range role.slots {
				if s.Phase == SlotRunning && !s.Task.StopRequested && s.Task.Surplus {
					lost++
				} else if s.Phase == SlotRunning && !s.Task.StopRequested {
					kept++
				}
			}
			return lost > 0 && kept < role.Min
		}),
		"attempts are bounded": after.Attempt.Number <= plan.Retries+1,
	} {
		if !holds {
			t.Fatalf("not so that %s: %s", rule, stored)
		}
	}
}

func TestWhateverItsMembersDoAnArrayEndsOnlyAfterThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSubject(func(p *Plan) { p.Count = rapid.IntRange(1, 3*window).Draw(t, "count") }, nil)
		var tally Tally
		for range 20 {
			s.effects(ArrayProgress{Tally: tally, Written: rapid.SampledFrom([]int{0, s.Array.Opened}).Draw(t, "written")})
			if rapid.IntRange(0, 19).Draw(t, "cancel") == 0 {
				s.effects(Cancel{})
			}
			if a := s.Array; a.Written > a.Opened || a.Opened > s.plan.Count || s.Status.Final() && tally.Ended() != a.Opened ||
				s.Status == Succeeded && tally.Succeeded != s.plan.Count {
				t.Fatalf("%s with %+v and members %+v", s.Status, a, tally)
			}
			left := s.Array.Written - tally.Ended()
			ended := rapid.SampledFrom([]int{0, left / 2, left}).Draw(t, "ended")
			tally = tally.Plus(TallyOf(rapid.SampledFrom([]Status{Succeeded, Succeeded, Failed, Cancelled}).Draw(t, "status")), ended)
		}
	})
}
