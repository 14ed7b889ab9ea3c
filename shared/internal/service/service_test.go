package service_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
	"ecsq/shared/internal/service/servicetest"
)

func expect(t *testing.T, got run.Report, status run.Status, reason run.Reason, words string) {
	t.Helper()
	if got.Status != status || got.Reason != reason || !strings.Contains(got.Message, words) {
		t.Errorf("%s is %s (%s) %q, want %s (%s) with %q", got.ID, got.Status, got.Reason, got.Message, status, reason, words)
	}
}

func TestOpenNamesTheMissingStack(t *testing.T) {
	r := servicetest.New(t, nil)
	for _, name := range []string{"other", ""} {
		if _, err := service.Open(t.Context(), r.Platform(), name); !errors.Is(err, service.ErrNoStack) || !strings.Contains(err.Error(), name) {
			t.Errorf("Open(%q) = %v", name, err)
		}
	}
}

func TestTheSubmitPolicySuffices(t *testing.T) {
	r := servicetest.New(t, nil)
	receipts := r.Submit(`{"id": "a", "taskDefinition": "job", "count": 3}`, `{"image": "alpine"}`)
	r.Pass(time.Minute)
	r.Status("a#1")
	r.Must(r.Service.Cancel(t.Context(), "a"))
	reports := r.Wait(receipts)
	expect(t, reports[0], run.Cancelled, "", "")
	expect(t, reports[1], run.Succeeded, "", "")

	policy, err := json.Marshal(r.Stack.Properties("SubmitPolicy"))
	r.Must(err)
	for call := range r.Made {
		if action := strings.TrimSuffix(call, "Batch"); !strings.Contains(string(policy), `"`+action+`"`) {
			t.Errorf("the policy lacks %s", action)
		}
	}
}

func TestRepeatsAndClashes(t *testing.T) {
	r := servicetest.New(t, nil)
	first := r.Submit(`{"id": "a", "image": "alpine"}`, `{"ID": "a", "Image": "alpine"}`)
	if first[0].Repeat || !first[1].Repeat || first[1].MessageID != first[0].MessageID {
		t.Errorf("receipts of a request and its copy: %+v", first)
	}
	r.Wait(first)
	again := r.Submit(`{"id": "a", "image": "alpine"}`)
	if !again[0].Repeat {
		t.Errorf("receipt of a repeat: %+v", again)
	}
	expect(t, r.Wait(again)[0], run.Succeeded, "", "")

	sent := r.Made["sqs:SendMessageBatch"]
	for _, bodies := range [][]string{
		{`{"id": "new", "image": "alpine"}`, `{"id": "a", "image": "busybox"}`},
		{`{"id": "b", "image": "alpine"}`, `{"id": "b", "image": "busybox"}`},
	} {
		if _, err := r.Service.Submit(t.Context(), r.Parse(bodies...), nil); !errors.Is(err, service.ErrIDTaken) {
			t.Errorf("%s: %v", bodies, err)
		}
	}
	if r.Made["sqs:SendMessageBatch"] != sent || len(r.ECS.Tasks()) != 1 {
		t.Errorf("a clash sent something, or a repeat ran: %d tasks", len(r.ECS.Tasks()))
	}
	if withToken := r.Submit(`{"id": "a", "image": "alpine", "taskToken": "token"}`)[0]; !withToken.Repeat || withToken.MessageID == "" {
		t.Errorf("a repeat's task token was not sent: %+v", withToken)
	}
}

func TestBatchesStayUnderTheLimits(t *testing.T) {
	r := servicetest.New(t, nil)
	r.PausePollers(true)
	var bodies []string
	for i := range 31 {
		label := "x"
		if i >= 25 {
			label = strings.Repeat("x", 60_000) + "\uFFFF"
		}
		bodies = append(bodies, fmt.Sprintf(`{"taskDefinition": {"containerDefinitions": [{"name": "a", "image": "b", "memory": 64, "dockerLabels": {"l": "%s"}}]}}`, label))
	}
	ids := map[string]bool{}
	for _, receipt := range r.Submit(bodies...) {
		ids[receipt.ID] = true
	}
	queued := r.SQS.Messages(r.Stack.Outputs["QueueUrl"])
	if calls := r.Made["sqs:SendMessageBatch"]; calls != 4 || len(ids) != 31 || len(queued) != 31 {
		t.Errorf("%d calls sent %d messages under %d ids, want 4, 31 and 31", calls, len(queued), len(ids))
	}
}

func TestPartialBatchFailures(t *testing.T) {
	for _, senderFault := range []bool{false, true} {
		r := servicetest.New(t, nil)
		r.PausePollers(true)
		calls := 0
		r.Intercept = func(*localaws.Call) localaws.Fault {
			if calls++; calls > 1 {
				return localaws.Fault{}
			}
			return localaws.Fault{Reply: fmt.Appendf(nil, `{"Successful": [{"Id": "0", "MessageId": "first"}], "Failed": [{"Id": "1", "Code": "Oops", "SenderFault": %t}]}`, senderFault)}
		}
		receipts, err := r.Service.Submit(t.Context(), r.Parse(`{"image": "a"}`, `{"image": "b"}`), nil)
		queued := r.SQS.Messages(r.Stack.Outputs["QueueUrl"])
		switch {
		case receipts[0].MessageID != "first":
			t.Errorf("receipts: %+v", receipts)
		case senderFault && (err == nil || receipts[1].MessageID != "" || len(queued) != 0):
			t.Errorf("a lasting failure gave %+v, %v", receipts, err)
		case !senderFault && (err != nil || len(queued) != 1 || !strings.Contains(queued[0].Body, `"image":"b"`)):
			t.Errorf("a passing failure gave %v, and the queue has %+v", err, queued)
		}
	}
}

func TestWaitLooksPastAnEarlierRefusal(t *testing.T) {
	r := servicetest.New(t, map[string]string{"AllowedClusters": "default"})
	expect(t, r.Wait(r.Submit(`{"id": "a", "image": "alpine", "cluster": "one"}`))[0], run.Failed, run.InvalidRequest, "one")
	expect(t, r.Wait(service.Receipts([]string{"a"}))[0], run.Failed, run.InvalidRequest, "one")

	sendSlowly := func(body string) []service.Receipt {
		r.PausePollers(true)
		r.Clock.After(10*time.Minute, func() { r.PausePollers(false) })
		return r.Submit(body)
	}
	expect(t, r.Wait(sendSlowly(`{"id": "a", "image": "alpine", "cluster": "two"}`))[0], run.Failed, run.InvalidRequest, "two")
	expect(t, r.Wait(sendSlowly(`{"id": "a", "image": "alpine"}`))[0], run.Succeeded, "", "")
}

func TestWaitEndsThoughItsRefusalWasOverwritten(t *testing.T) {
	r := servicetest.New(t, map[string]string{"AllowedClusters": "default"})
	const body = `{"id": "a", "image": "alpine", "cluster": "one"}`
	first := r.Submit(body)
	r.Pass(time.Second)
	r.Wait(r.Submit(body))
	expect(t, r.Wait(first)[0], run.Failed, run.InvalidRequest, "one")
}

func TestWaitSeesTheRefusalOfARequestThatLostItsID(t *testing.T) {
	r := servicetest.New(t, nil)
	r.PausePollers(true)
	receipts := append(r.Submit(`{"id": "a", "image": "one"}`), r.Submit(`{"id": "a", "image": "two"}`)...)
	r.PausePollers(false)
	reports := r.Wait(receipts)
	winner, loser := 0, 1
	if reports[0].Status == run.Failed {
		winner, loser = 1, 0
	}
	expect(t, reports[winner], run.Succeeded, "", "")
	expect(t, reports[loser], run.Failed, run.InvalidRequest, "different request")
	if reports[loser].ID != receipts[loser].MessageID {
		t.Errorf("the refusal is under %q", reports[loser].ID)
	}
}

func TestWaitGivesUpOnAnUnknownIDButNotOnABlip(t *testing.T) {
	r := servicetest.New(t, nil)
	if _, err := r.Service.Wait(t.Context(), service.Receipts([]string{"typo"}), nil); !errors.Is(err, service.ErrNoRun) {
		t.Errorf("an unknown id: %v", err)
	}
	receipts, failing := r.Submit(`{"image": "alpine"}`), 10
	r.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Function != "" || failing == 0 {
			return localaws.Fault{}
		}
		failing--
		return localaws.Fault{Error: &wire.Error{Status: http.StatusInternalServerError, Code: "InternalServerError"}}
	}
	expect(t, r.Wait(receipts)[0], run.Succeeded, "", "")
	failing = -1
	if _, err := r.Service.Wait(t.Context(), receipts, nil); err == nil {
		t.Error("a lasting outage was no error")
	}
}

func TestStatusExplainsAWait(t *testing.T) {
	r := servicetest.New(t, nil)
	r.Submit(`{"id": "head", "taskDefinition": "job"}`)
	r.Pass(time.Minute)
	r.Submit(`{"id": "behind", "taskDefinition": "job"}`)
	r.Pass(time.Second)
	head := r.Status("head")
	expect(t, head, run.Waiting, run.NoCapacity, "No Container Instances")
	expect(t, r.Status("behind"), run.Waiting, run.InLine, "no instances")
	if strings.Count(head.Message, "No Container Instances") != 1 || head.Cause != run.CauseNoInstances {
		t.Errorf("the head says %q, with the cause %q", head.Message, head.Cause)
	}
	for id, want := range map[string]int{"head": 0, "behind": 1} {
		if got, err := r.Service.Position(t.Context(), id); err != nil || got == nil || *got != want {
			t.Errorf("the position of %s is %v, %v; want %d", id, got, err, want)
		}
	}

	_, err := r.Store.EditPauses(t.Context(), func(ps run.Pauses) run.Pauses { return ps.Begin(run.Scope{Cluster: "default"}, r.Service.Now()) })
	r.Must(err)
	r.Submit(`{"id": "late", "image": "alpine"}`)
	r.Pass(time.Second)
	expect(t, r.Status("head"), run.Waiting, run.Paused, "ecsq resume")
	expect(t, r.Status("late"), run.Waiting, run.Paused, "ecsq resume")
	r.PausePollers(true)
	_, err = r.Store.EditPauses(t.Context(), func(ps run.Pauses) run.Pauses { return ps.End(run.Scope{}, r.Service.Now()) })
	r.Must(err)
	expect(t, r.Status("late"), run.Waiting, run.InLine, "In line")
}

func TestStatusOfAnArray(t *testing.T) {
	r := servicetest.New(t, nil)
	r.AddSlots("default", 2)
	receipts := r.Submit(`{"id": "a", "taskDefinition": "job", "count": 600, "command": ["sleep", "20"]}`)
	r.Pass(35 * time.Second)
	if got, want := *r.Status("a").Counts, (run.Counts{Total: 600, Waiting: 596, Running: 2, Succeeded: 2}); got != want {
		t.Errorf("counts are %+v, want %+v", got, want)
	}
	expect(t, r.Status("a#599"), run.Waiting, run.InLine, "earlier members")
	r.Must(r.Service.Cancel(t.Context(), "a", "early"))
	r.Wait(receipts)
	expect(t, r.Status("a#599"), run.Cancelled, "", "")
	for _, id := range []string{"a#600", "b#0", "early"} {
		if _, err := r.Service.Status(t.Context(), id); !errors.Is(err, service.ErrNoRun) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestCancelTakesBothQueues(t *testing.T) {
	r := servicetest.New(t, nil)
	r.PausePollers(true)
	if _, refused := errors.AsType[*request.Refusal](r.Service.Cancel(t.Context(), "a", "")); !refused {
		t.Error("an empty id was not refused")
	}
	r.Must(r.Service.Cancel(t.Context(), "a"))
	for _, output := range []string{"QueueUrl", "WakeQueueUrl"} {
		if queued := r.SQS.Messages(r.Stack.Outputs[output]); len(queued) != 1 || queued[0].Body != `{"cancel":"a"}` {
			t.Errorf("%s has %+v", output, queued)
		}
	}
}
