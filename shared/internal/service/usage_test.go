package service_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service"
	"ecsq/shared/internal/service/servicetest"
)

func TestUsageSumsUpOutcomesWaitsAndHours(t *testing.T) {
	r := servicetest.New(t, nil)
	r.ECS.AddInstance("gpu", localecs.Resources{CPU: 8192, Memory: 16384, GPU: 2})
	r.Wait(r.Submit(`{"image": "a", "share": "earlier"}`))
	r.Pass(time.Minute)
	since := r.Service.Now()
	// The array's third member waits half an hour for a GPU.
	r.Submit(jobs(1, "array", `"cluster": "gpu", "share": "ml", "tags": {"team": "vision"}, "gpu": 1, "count": 3, "timeout": "30m"`)...)
	r.Submit(
		`{"image": "a", "share": "etl", "cpu": "2 vCPU", "memory": "8 GB", "command": ["sleep", "1800"]}`,
		`{"id": "giant", "taskDefinition": "job", "cluster": "gpu", "share": "etl", "gpu": 8, "count": 600}`,
		`{"image": "a", "cpu": "1 vCPU", "memory": "2 GB", "command": ["sleep", "9999"], "roles": [{"name": "head"}, {"name": "worker", "count": 2}]}`,
	)
	r.Pass(10 * time.Minute)
	r.Must(r.Service.Cancel(t.Context(), "giant"))
	r.Pass(110 * time.Minute)

	const header = "group: runs = succeeded + failed + cancelled + unfinished, minutes of wait, hours"
	for by, want := range map[string][]string{
		"share": {
			"ml: 3 = 0+3+0+0, 10 30, {1.5 3.0 1.5}", "default: 1 = 0+0+0+1, 0 0, {6.0 12.0 0.0}", "etl: 601 = 1+0+600+0, 10 10, {1.0 4.0 0.0}",
		},
		"cluster": {
			"gpu: 603 = 0+3+600+0, 10 30, {1.5 3.0 1.5}", "ecsq_*: 1 = 0+0+0+1, 0 0, {6.0 12.0 0.0}", "default: 1 = 1+0+0+0, 0 0, {1.0 4.0 0.0}",
		},
		"tag:team": {"vision: 3 = 0+3+0+0, 10 30, {1.5 3.0 1.5}", ": 602 = 1+0+600+1, 10 10, {7.0 16.0 0.0}"},
	} {
		grouping, err := service.ParseGrouping(by)
		r.Must(err)
		groups, all, err := r.Service.Usage(t.Context(), service.Selector{Since: since}, grouping, func(int) {})
		r.Must(err)
		var got []string
		for _, u := range groups {
			got = append(got, fmt.Sprintf("%s: %d = %d+%d+%d+%d, %.0f %.0f, %.1f",
				u.Group, u.Runs, u.Succeeded, u.Failed, u.Cancelled, u.Unfinished, u.MeanWait/60, u.LongestWait/60, u.RoomHours))
		}
		if diff := cmp.Diff(want, got); diff != "" || all.Runs != 605 {
			t.Errorf("by %s, of %d runs (%s):\n%s", by, all.Runs, header, diff)
		}
	}
}

func TestUsageCountsEachAttemptAtItsSize(t *testing.T) {
	r := servicetest.New(t, nil)
	r.ECS.Script = func(*localecs.Task) localecs.Behaviour {
		return localecs.Behaviour{RunFor: 30 * time.Minute, OutOfMemory: true}
	}
	r.Wait(r.Submit(`{"image": "a", "cpu": "1 vCPU", "memory": "2 GB", "maxMemory": "8 GB"}`))
	_, all, err := r.Service.Usage(t.Context(), service.Selector{}, func(run.Report) string { return "" }, func(int) {})
	if r.Must(err); fmt.Sprintf("%.1f", all.RoomHours) != "{1.5 7.0 0.0}" || all.LongestWait > 2 { // the pause before a retry is no wait
		t.Errorf("got %+v", all)
	}
}

func TestOnlyAWaitForRoomIsSpent(t *testing.T) {
	r := servicetest.New(t, nil)
	r.AddSlots("batch", 1)
	const job, after = `"taskDefinition": "job", "cluster": "batch"`, `"image": "a", "dependsOn": `
	start := r.Service.Now().Time()
	r.Submit(`{"id": "first", "image": "a", "command": ["sleep", "600"]}`, `{"id": "second", `+after+`["first"]}`,
		`{"id": "needless", `+after+`[{"id": "first", "on": "failure"}]}`, `{"id": "blocked", "count": 2, `+after+`["array"]}`,
		`{"id": "array", "count": 2000, "command": ["sleep", "1"], `+job+`}`)
	r.Pass(30 * time.Minute)
	got := map[string]string{}
	r.Must(r.Service.SelectSpent(t.Context(), service.Selector{}, func(report run.Report, spent service.Spent) bool {
		if spent.From.Sub(start) > time.Minute && report.ID != "second" {
			t.Errorf("%s wanted room only from %s", report.ID, spent.From)
			return false
		}
		got[report.ID] = fmt.Sprintf("from %.0f for %.0f", spent.From.Sub(start).Minutes(), spent.Waited.Minutes())
		return true
	}))
	for id, want := range map[string]string{"second": "from 10 for 0", "needless": "from 0 for 0", "blocked#1": "from 0 for 0", "array#1999": "from 0 for 30"} {
		if got[id] != want {
			t.Errorf("%s waited %s minutes, want %s", id, got[id], want)
		}
	}
}

func TestARunSpendsTheRoomOfAllItsTasks(t *testing.T) {
	r := servicetest.New(t, nil)
	r.Submit(`{"id": "dask", "image": "a", "cpu": 1024, "roles": [{"name": "scheduler"}, {"name": "worker", "count": 3}]}`)
	r.Pass(time.Minute)
	var got []service.Spent
	r.Must(r.Service.SelectSpent(t.Context(), service.Selector{}, func(_ run.Report, spent service.Spent) bool {
		got = append(got, spent)
		return true
	}))
	if len(got) != 1 || got[0].Tasks != 4 || got[0].Size.CPU != 4096 {
		t.Errorf("got %+v", got)
	}
}

func TestARefusedRunHasSpentNothing(t *testing.T) {
	r := servicetest.New(t, nil)
	_, err := r.Send(`{"id": "typo", "imag": "a"}`)
	r.Must(err)
	r.Pass(time.Hour)
	var got []service.Spent
	r.Must(r.Service.SelectSpent(t.Context(), service.Selector{}, func(_ run.Report, spent service.Spent) bool {
		got = append(got, spent)
		return true
	}))
	if len(got) != 1 || got[0].Placed || got[0].Waited > time.Second || got[0].Hours != (service.RoomHours{}) {
		t.Errorf("got %+v", got)
	}
}
