package replay

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
)

const tasksHeader = "id,arrives,holds,cpu,memory,gpu,tasks\n"

func TestTheSizesOfARunAreForAllItsTasks(t *testing.T) {
	runs, notes, err := Read(strings.NewReader(tasksHeader + "a,0,1,4 vCPU,4001,8,4\nb,0,1,1024,2048,1,\nc,0,1,3072,3072,1,3.0\n"))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []localecs.Resources{{CPU: 1024, Memory: 1001, GPU: 2}, slot, {CPU: 1024, Memory: 1024, GPU: 1}} {
		if got := runs[i].TaskSize(); got != want {
			t.Errorf("a task of %s has %v, want %v", runs[i].ID, got, want)
		}
	}
	const want = `line 4, column 6 (gpu): "1" is for all 3 tasks and does not divide among them; each gets 1, which makes 3.`
	if !slices.Equal(notes.Doubts, []string{want}) {
		t.Errorf("got %q", notes.Doubts)
	}
}

func TestABadNumberOfTasksIsRefused(t *testing.T) {
	for rows, want := range map[string]string{
		"a,0,1,1,600,0,0":    `line 2, column 7 (tasks): "0" must be a whole number from 1 to 100`,
		"a,0,1,1,600,0,-2":   "from 1 to 100",
		"a,0,1,1,600,0,2.5":  "from 1 to 100",
		"a,0,1,1,600,0,many": "from 1 to 100",
		"a,0,1,1,900,0,101":  "from 1 to 100",
		"a,0,1,1,16,0,4":     `(memory): "16" is for all 4 tasks, and each needs at least 6 MiB`,
		"a,0,1,1,600,0,60\nb,0,1,1,600,0,60\nTotal,0,2,2,1200,0,120": "adds up the runs above it",
	} {
		if _, _, err := Read(strings.NewReader(tasksHeader + rows)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", rows, err, want)
		}
	}
}

func TestTheTasksOfARunHoldTheirRoomTogether(t *testing.T) {
	for _, holds := range []time.Duration{0, time.Second, 100 * time.Second} {
		result, err := Replay(t.Context(), []Run{
			{ID: "three", Holds: holds, Size: times(slot, 3), Tasks: 3},
			{ID: "next", Arrives: 10 * time.Second, Holds: time.Second, Size: slot},
		}, Options{Instances: 3, Instance: slot}, nil)
		if err != nil {
			t.Fatal(err)
		}
		three := result.Outcomes[0]
		distinct := slices.Compact(slices.Sorted(slices.Values(three.Instances)))
		if three.Status != run.Succeeded || len(distinct) != 3 || three.Finished-three.Started != holds {
			t.Errorf("want %v on three instances, got %+v", holds, three)
		}
		next := result.Outcomes[1]
		if free := max(three.Finished, next.Arrives); next.Started < free || next.Started > free+5*time.Second {
			t.Errorf("the next run started at %v, and there was room from %v", next.Started, free)
		}
		if result.GivenBack != 0 || result.Tasks() != 4 {
			t.Errorf("%d of %d tasks were given back", result.GivenBack, result.Tasks())
		}
	}
}

func TestARunStartsWithItsLastTaskWhileTheClusterGrows(t *testing.T) {
	runs := []Run{{Holds: 20 * time.Second, Size: times(slot, 2), Tasks: 2}}
	result, err := Replay(t.Context(), runs, Options{Instances: 1, Instance: slot, ManagedScaling: true, MaxInstances: 2}, nil)
	if err != nil {
		t.Fatal(err)
	}
	o := result.Outcomes[0]
	if o.Status != run.Succeeded || o.Started < time.Minute || o.Finished-o.Started != o.Holds {
		t.Errorf("want 20 s from when the second instance has joined, got %+v", o)
	}
}

func TestARunThatCanNeverStartIsTooLarge(t *testing.T) {
	runs := []Run{
		{Holds: time.Second, Size: times(slot, 3), Tasks: 3},
		{Holds: time.Second, Size: times(slot, 2), Tasks: 2, Share: "capped"},
	}
	options := Options{Instances: 2, Instance: slot, Shares: run.Shares{"capped": {MaxGPU: 1}}}
	result, err := Replay(t.Context(), runs, options, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"room for 2 of its 3 tasks", "its share's cap"} {
		if o := result.Outcomes[i]; o.Reason != TooLarge || o.Placed() || !strings.Contains(o.Message, want) {
			t.Errorf("want %q, got %+v", want, o)
		}
	}
}

func TestEachCapKeepsAShareToTwoRunsAtOnce(t *testing.T) {
	runs := slices.Repeat([]Run{{Holds: time.Minute, Size: slot}}, 3)
	for _, share := range []run.Share{{MaxRunning: 2}, {MaxCPU: 2 * slot.CPU}, {MaxMemory: 2 * slot.Memory}, {MaxGPU: 2}} {
		result, err := Replay(t.Context(), runs, Options{Instances: 3, Instance: slot, Shares: run.Shares{run.DefaultShare: share}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if s := Summarise(result.Outcomes); s.MedianWait > 10*time.Second || s.LongestWait < time.Minute {
			t.Errorf("with %+v the runs waited %v at the median, and %v at the longest", share, s.MedianWait, s.LongestWait)
		}
	}
}
