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

func drawInput(t *rapid.T, r *Run, plan *Plan, launches []Launch, now Instant) Input {
	kind := rapid.IntRange(0, 30).Draw(t, "kind")
	switch {
	case kind == 30:
		return Cancel{}
	case kind < 8 || len(launches) == 0:
		return Claim{Slots: append(r.Wanted(plan, now), r.Repeatable(now)...), Holder: "h", Until: now.Add(time.Minute)}
	case kind < 14:
		task := drawTask(t, launches)
		outcome := Outcome(rapid.IntRange(0, int(Refused)).Draw(t, "outcome"))
		return Answered{Holder: "h", Answers: []Answer{{Launch: task.Launch, Outcome: outcome, Task: task, Message: "words"}}}
	case kind < 24:
		return Observe{Tasks: []Task{drawTask(t, launches)}}
	case kind < 26:
		return Check{Missing: r.Tasks()}
	}
	return Check{}
}

func TestWhateverHappensTheRecordStaysSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plan, now := drawPlan(t), Instant(1e12)
		r := Accept(&Run{}, plan, Arrival{ID: "a", Nonce: "n", SentAt: now}, now)
		r = Decide(r, plan, EnqueueBehindOthers, now).Run
		var launches []Launch
		cancelledIn := 0
		for range 60 {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, 0, time.Second, time.Minute, 10 * time.Minute}).Draw(t, "pause"))
			input := drawInput(t, r, plan, launches, now)
			if _, isCancel := input.(Cancel); isCancel {
				cancelledIn = r.Attempt
			}
			before, _ := json.Marshal(r)
			next := Decide(r, plan, input, now).Run
			if after, _ := json.Marshal(r); string(before) != string(after) {
				t.Fatalf("Decide changed its argument from %s to %s", before, after)
			}
			if next == nil {
				continue
			}
			checkStep(t, r, next, plan)
			if cancelledIn != 0 && (next.Attempt != cancelledIn || next.Launches != r.Launches) {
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
		"a final run has no task":         !final || !after.anyLive(),
		"a final run holds nothing":       !final || len(after.Holds) == 0 && after.Queue == "",
		"a live run holds its name":       final || slices.Contains(after.Holds, NameSemaphore),
		"a task needs a limit slot":       !after.anyLive() || slices.Contains(after.Holds, LimitSemaphore),
		"it is due or done":               (after.DueAt == 0) == (final && !after.NeedsCleanup()),
		"success is exit code 0":          after.Status != Succeeded || after.ExitCode != nil && *after.ExitCode == 0,
		"waiting and failing have causes": (after.Reason != "") == (after.Status == Waiting || after.Status == Failed),
		"an open launch keeps its token":  !unsettled || before.Slots[0].Launch == after.Slots[0].Launch,
		"attempts are bounded":            after.Attempt <= plan.Retries+1,
	} {
		if !holds {
			t.Fatalf("not so that %s: %s", rule, stored)
		}
	}
}
