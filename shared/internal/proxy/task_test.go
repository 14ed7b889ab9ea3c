package proxy

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// seen is a task as a launcher reads it from the wire.
type seen struct {
	LastStatus, DesiredStatus, StopCode string

	StartedAt  *float64
	Containers []seenContainer
}

type seenContainer struct {
	Name, LastStatus string
	ExitCode         *int
	Reason           *string
}

func (t seen) any(bad func(seenContainer) bool) bool { return slices.ContainsFunc(t.Containers, bad) }

func nonZero(c seenContainer) bool { return c.ExitCode != nil && *c.ExitCode != 0 }

type verdict string

const success, failed, waits, crashes verdict = "success", "failure", "still waiting", "a crash"

func unless(stopped, bad bool) verdict {
	switch {
	case !stopped:
		return waits
	case bad:
		return failed
	}
	return success
}

// ecspresso judges by the one container that it is told to watch.
func ecspresso(watched int) func(seen) verdict {
	return func(t seen) verdict {
		if len(t.Containers) <= watched {
			return crashes
		}
		c := t.Containers[watched]
		return unless(t.LastStatus == "STOPPED", t.StopCode == "TaskFailedToStart" || nonZero(c) || c.Reason != nil)
	}
}

// launchers imitate the launchers' success tests, with all their blind spots.
var launchers = map[string]func(seen) verdict{
	"Airflow's operator": func(t seen) verdict {
		return unless(t.LastStatus == "STOPPED", t.StopCode == "TaskFailedToStart" || t.any(func(c seenContainer) bool {
			return c.LastStatus == "STOPPED" && nonZero(c) || c.LastStatus == "PENDING"
		}))
	},
	"Airflow's executor": func(t seen) verdict {
		finished := t.LastStatus != "RUNNING" && t.DesiredStatus == "STOPPED"
		if finished && t.StartedAt == nil {
			return failed
		}
		return unless(finished && !t.any(func(c seenContainer) bool { return c.ExitCode == nil }), t.any(nonZero))
	},
	"Dagster's monitor":               func(t seen) verdict { return unless(t.LastStatus == "STOPPED", t.any(nonZero)) },
	"ecspresso":                       ecspresso(0),
	"ecspresso, watching the sidecar": ecspresso(1),
	"the AWS CLI's containers[0].exitCode": func(t seen) verdict {
		return unless(t.LastStatus == "STOPPED", t.Containers[0].ExitCode == nil || nonZero(t.Containers[0]))
	},
}

func see(t *testing.T, r *state) (task seen) {
	t.Helper()
	wire, err := json.Marshal(taskOf("arn:aws:ecs:us-east-1:1:", &store.StandIn{StandInEntry: store.StandInEntry{CreatedAt: 1}, Containers: []string{"app", "sidecar"}}, r, nil))
	if err == nil {
		err = json.Unmarshal(wire, &task)
	}
	if err != nil || len(task.Containers) != 2 || task.Containers[0].Name != "app" || task.Containers[1].Name != "sidecar" {
		t.Fatalf("the containers are not named: %s, %v", wire, err)
	}
	return task
}

// variants returns a run with every past and exit code that its status could come with, and more.
func variants(status run.Status, reason run.Reason) map[string]*run.Run {
	withTask := []run.Slot{{Phase: run.SlotDone, Task: &run.SlotTask{ARN: "real", Status: "STOPPED"}}}
	runs := map[string]*run.Run{}
	for past, attempt := range map[string]run.Attempt{
		"refused by the stack": {Number: 1}, "no task": {Number: 1, Slots: []run.Slot{{}}}, "a task that never ran": {Number: 1, Slots: withTask},
		"a task that ran": {Number: 1, Slots: withTask, StartedAt: 5}, "between attempts": {Number: 2, Slots: []run.Slot{{}}},
	} {
		for name, code := range map[string]*int{"none": nil, "0": new(0), "3": new(3), "137": new(137)} {
			if status != run.Succeeded || name == "0" {
				runs[fmt.Sprintf("%s %s, %s, exit code %s", status, reason, past, name)] = &run.Run{Status: status, Reason: reason, ExitCode: code, Attempt: attempt, SubmittedAt: 1, FinishedAt: 9}
			}
		}
	}
	return runs
}

func TestEveryLauncherReadsEveryStatusTruly(t *testing.T) {
	for _, status := range service.Statuses {
		want := unless(status.Final(), status != run.Succeeded)
		for _, reason := range append([]run.Reason{""}, service.Reasons...) {
			for name, r := range variants(status, reason) {
				task := see(t, stateOf(r))
				for launcher, judge := range launchers {
					if got := judge(task); got != want {
						t.Errorf("%s: %s sees %s, want %s", name, launcher, got, want)
					}
				}
				// Dask waits while a task is PROVISIONING, and takes all but RUNNING for a failed start.
				if goesOn := task.LastStatus == "PROVISIONING" || task.LastStatus == "RUNNING"; goesOn == status.Final() {
					t.Errorf("%s: Dask sees %s", name, task.LastStatus)
				}
			}
		}
	}
}

func TestTheImitationsCanBeFooled(t *testing.T) {
	for _, launcher := range []string{"Airflow's operator", "Dagster's monitor"} {
		if got := launchers[launcher](seen{LastStatus: "STOPPED", DesiredStatus: "STOPPED"}); got != success {
			t.Errorf("%s takes a task with no containers for %s, unlike the real one", launcher, got)
		}
	}
}

func TestARequestThatNeverArrivesFailsOnceSQSHasDroppedIt(t *testing.T) {
	s := store.StandInEntry{CreatedAt: 1}
	for now, want := range map[run.Instant]verdict{s.CreatedAt.Add(queueRetention): waits, s.CreatedAt.Add(queueRetention) + 1: failed} {
		if got := launchers["Airflow's operator"](see(t, unrecorded(s, now))); got != want {
			t.Errorf("at %d it is %s, want %s", now, got, want)
		}
	}
}
