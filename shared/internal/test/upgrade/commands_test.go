package upgrade_test

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/proxy"
	"ecsq/shared/internal/proxy/proxytest"
	"ecsq/shared/internal/service"
)

// operator returns what the command line works through.
func (s *stack) operator() *service.Service {
	s.t.Helper()
	operator, err := service.Open(s.t.Context(), s.Platform(), s.Stack.Name)
	must(s.t, err)
	return operator
}

// TestCommandsOpenRecordedRuns asks what status, list, usage and top ask.
func TestCommandsOpenRecordedRuns(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(of87aed0d)) {
		t.Run(name, func(t *testing.T) {
			s := restore(t, name)
			s.PausePollers(true)
			s.Events.Deliveries = func(string, []byte) []time.Duration { return nil }
			s.Pass(time.Second) // for the indexes
			operator := s.operator()
			recorded := map[string]string{}
			for _, stored := range s.runs(t) {
				if state := decode[status](t, []byte(stored.state["state"].S)); state.Status != "" {
					recorded[stored.ID] = state.Status
				}
			}

			reports, _, err := operator.Statuses(t.Context(), slices.Sorted(maps.Keys(recorded)))
			must(t, err)
			must(t, operator.AddPositions(t.Context(), reports))
			shown := map[string]string{}
			for _, report := range reports {
				shown[report.ID] = string(report.Status)
			}
			equal(t, "statuses", shown, recorded)

			listed := map[string]string{}
			must(t, operator.Select(t.Context(), service.Selector{Members: true}, func(report run.Report) bool {
				if run.Root(report.ID) != "unopened" || report.ID == "unopened" { // its members have no records yet
					listed[report.ID] = string(report.Status)
				}
				return true
			}))
			equal(t, "the list", listed, recorded)

			_, used, err := operator.Usage(t.Context(), service.Selector{}, func(run.Report) string { return "" }, func(int) {})
			must(t, err)
			overview, err := operator.Overview(t.Context(), "")
			must(t, err)
			if used.Runs == 0 || len(overview.Clusters) == 0 {
				t.Errorf("the usage is %+v, and the overview %+v", used, overview)
			}
		})
	}
}

func TestRecordedSharesCanBeChanged(t *testing.T) {
	s := restore(t, "87aed0d/shares")
	operator := s.operator()
	share, err := operator.SetShare(t.Context(), "bio", func(share *run.Share) { share.MaxRunning++ })
	must(t, err)
	equal(t, "its caps", []int{share.MaxRunning, share.MaxCPU}, []int{2, 4096})
	_, _, err = operator.Resume(t.Context(), run.Scope{Share: "idle"})
	must(t, err)
	s.Pass(time.Minute)
	s.expect(outcomes{"counted": "RUNNING, 1", "capped": ranOnce, "paused": ranOnce})
}

func TestARecordedFailureIsRetriedWithItsDependents(t *testing.T) {
	s := restore(t, "87aed0d/dependents")
	operator := s.operator()
	requests, err := operator.RetryRequests(t.Context(), []string{"failed"}, service.RetryOptions{Dependents: true, Notice: func(string) {}})
	must(t, err)
	var repeated []string
	for _, request := range requests {
		repeated = append(repeated, request.RetryOf)
	}
	equal(t, "the runs repeated", repeated, []string{"failed", "doomed"})
}

func TestMembersGetTheirRecordedItems(t *testing.T) {
	s := restore(t, "87aed0d/items")
	s.send("Queue", s.Requests...)
	s.Pass(10 * time.Minute)
	for array, want := range map[string][]string{"files": {"a.csv", "b c.csv", "ü.csv"}, "unopened": {"x", "y"}, "paged": {"one", "two", "three"}} {
		var got []string
		for index := range want {
			for _, task := range s.tasks(array + "#" + strconv.Itoa(index)) {
				got = append(got, task.Env["ECSQ_ITEM"])
			}
		}
		equal(t, "the items of "+array, got, want)
	}
}

func TestNewMessagesMeetRecordedIDs(t *testing.T) {
	s := restore(t, "87aed0d/changed")
	s.send("Queue", `{"cancel":"refused"}`, `{"id":"overtaken","cluster":"full","taskDefinition":"job"}`)
	s.Pass(5 * time.Second)
	s.send("Queue", `{"id":"refused","cluster":"batch","taskDefinition":"job"}`)
	s.Pass(5 * time.Second)
	s.expect(outcomes{"refused": "CANCELLED, 0"})
	report, err := s.operator().Status(t.Context(), "overtaken")
	must(t, err)
	equal(t, "the priority that came early", report.Priority, 7)
}

func TestANewProxyTakesOverRecordedStandIns(t *testing.T) {
	s := restore(t, "87aed0d/stand-ins")
	s.Pass(time.Second) // for the indexes
	for _, i := range s.Items {
		if id, isStandIn := strings.CutPrefix(i["pk"].S, "standin#"); isStandIn {
			found, err := s.Store.StandIns(t.Context(), []string{id})
			must(t, err)
			keeps(t, "the stand-in "+id, found[id], []byte(i["state"].S))
		}
	}
	p := proxy.New(s.operator(), proxy.Options{Secret: "secret", Notice: t.Errorf})
	launcher := ecs.NewFromConfig(proxytest.Through(s.Config(), func() *proxy.Proxy { return p }))
	batch := aws.String("batch")

	listed, err := launcher.ListTasks(t.Context(), &ecs.ListTasksInput{Cluster: batch, StartedBy: aws.String("running")})
	must(t, err)
	if len(listed.TaskArns) != 1 || path.Base(listed.TaskArns[0]) != runningStandIn {
		t.Fatalf("it lists %v", listed.TaskArns)
	}

	// The launcher never got its answer, and makes the recorded call again.
	repeated, err := launcher.RunTask(t.Context(), &ecs.RunTaskInput{
		ClientToken: aws.String("running"), StartedBy: aws.String("running"), Cluster: batch, TaskDefinition: aws.String("job"),
		Tags:      []types.Tag{{Key: aws.String("team"), Value: aws.String("ml")}},
		Overrides: &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{{Name: aws.String("app"), Command: []string{"sleep", "300"}}}},
	})
	must(t, err)
	equal(t, "the task of a repeated call", *repeated.Tasks[0].TaskArn, listed.TaskArns[0])

	shown := func() map[string]string {
		ids := []string{closedStandIn, runningStandIn, leasedStandIn, stoppingStandIn, inFlightStandIn}
		described, err := launcher.DescribeTasks(t.Context(), &ecs.DescribeTasksInput{Cluster: batch, Tasks: ids})
		must(t, err)
		statuses := map[string]string{}
		for _, task := range described.Tasks {
			statuses[*task.StartedBy] = *task.DesiredStatus
			if *task.LastStatus == "STOPPED" {
				statuses[*task.StartedBy] = "ended by " + string(task.StopCode)
			}
		}
		return statuses
	}
	const exited, stopped = "ended by EssentialContainerExited", "ended by UserInitiated"
	equal(t, "the tasks at first", shown(), map[string]string{
		"closed": exited, "running": "RUNNING", "leased": "RUNNING", "stopping": "STOPPED", "in-flight": "RUNNING",
	})

	_, err = launcher.StopTask(t.Context(), &ecs.StopTaskInput{Cluster: batch, Task: &listed.TaskArns[0]})
	must(t, err)
	s.send("Queue", s.Requests...)
	s.Pass(10 * time.Minute)
	equal(t, "the tasks in the end", shown(), map[string]string{
		"closed": exited, "running": stopped, "leased": stopped, "stopping": stopped, "in-flight": exited,
	})
	s.expect(outcomes{runningStandIn: "CANCELLED, 1"})
}
