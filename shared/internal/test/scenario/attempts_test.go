package scenario

import (
	"encoding/json"
	"path"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
)

func TestAttemptsSayWhatEachTaskDid(t *testing.T) {
	s := newStack(t)
	s.script(
		localecs.Behaviour{StartAfter: time.Second, RunFor: 10 * time.Second, OutOfMemory: true},
		localecs.Behaviour{StartError: "CannotPullContainerError: i/o timeout"}, runsFor(20*time.Second, 3), runsFor(30*time.Second, 0),
	)
	s.send(`{"id":"a","image":"a","maxMemory":2048,"retries":1}`, job("no task"))
	got, tasks := s.reaches("a", "SUCCEEDED", 5*time.Minute).Attempts, s.hasTasks("a", 4)
	want := []run.AttemptReport{
		{Attempt: 1, Size: run.Size{CPU: 256, Memory: 512}, Reason: run.OutOfMemory, ExitCode: new(137)},
		{Attempt: 2, Size: run.Size{CPU: 256, Memory: 1024}, Reason: run.ExitCode, ExitCode: new(3)},
		{Attempt: 3, Size: run.Size{CPU: 256, Memory: 1024}, ExitCode: new(0)},
	}
	since := tasks[0].CreatedAt
	for i, task := range []*localecs.Task{tasks[0], tasks[2], tasks[3]} {
		want[i].Task, want[i].LogGroup, want[i].LogStream = task.ARN, s.operator().Stack.Settings().TaskLogGroup, "ecsq/main/"+path.Base(task.ARN)
		want[i].WaitingSince, want[i].StartedAt, want[i].FinishedAt, since = since, task.StartedAt, task.StoppedAt, task.StoppedAt
	}
	closeEnough := cmp.Comparer(func(a, b time.Time) bool { return a.Sub(b).Abs() < time.Second })
	if diff := cmp.Diff(want, got, closeEnough); diff != "" {
		t.Error(diff)
	}
	s.Pass(time.Minute)
	if events := s.published("a"); !cmp.Equal(events[len(events)-1].Attempts, got) {
		t.Errorf("the last event has %+v", events[len(events)-1].Attempts)
	}
	if attempts := s.is("no task", "WAITING NoCapacity").Attempts; attempts != nil {
		t.Errorf("a run that had no task lists %+v", attempts)
	}
}

func TestARecordKeepsTenAttemptsAndStaysSmall(t *testing.T) {
	s := newStack(t)
	s.scriptRoles(runsFor(20*time.Second, 1), forever)
	s.send(dask("a", 8, `"retries":12`))
	attempts := s.reaches("a", "FAILED ExitCode", time.Hour).Attempts
	if len(attempts) != 10 || attempts[0].Attempt != 4 || attempts[9].Attempt != 13 || attempts[9].Reason != run.ExitCode {
		t.Fatalf("got %+v", attempts)
	}
	record, err := s.Store.LoadID(t.Context(), "a")
	s.must(err)
	if stored, _ := json.Marshal(record.Run.Earlier); len(stored) > 2750 {
		t.Errorf("the earlier attempts take %d bytes", len(stored))
	}
}
