package service_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service"
)

// An array writes a member only when its turn comes, which a cancel need not wait for.
func TestAMemberCancelledBeforeItsTurnHasEndedAtOnceAndNeverRuns(t *testing.T) {
	tests := []struct {
		name, keys string
		index      int
	}{
		{name: "behind a dependency", keys: `"count":3,"dependsOn":["first"]`, index: 0},
		{name: "behind earlier members", keys: `"count":502`, index: 501},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r, s := setUp(t)
			member := run.MemberID("array", test.index)
			r.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
				if task.Env["ECSQ_INDEX"] == fmt.Sprint(test.index) {
					t.Errorf("%s was launched", member)
				}
				return localecs.Behaviour{RunFor: time.Second}
			}
			_, err := s.Pause(t.Context(), run.Scope{})
			r.Must(err)
			receipts := r.Submit(`{"id":"first","image":"x"}`, `{"id":"array","image":"x",`+test.keys+`}`)
			r.Must(s.Clock.Sleep(t.Context(), 10*time.Second))

			r.Must(s.Cancel(t.Context(), member))
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			sent := s.Clock.Now()
			reports, err := s.Wait(ctx, service.Receipts([]string{member}), func([]run.Report) {
				if s.Clock.Now().Sub(sent) > 5*time.Second {
					giveUp()
				}
			})
			if got := reports[0]; err != nil || got.Status != run.Cancelled || got.Reason != "" {
				t.Fatalf("the wait ended with %s (%s) and error %v, want CANCELLED", got.Status, got.Reason, err)
			}
			if got := r.Status("array#1").Status; got != run.Waiting {
				t.Errorf("another member is %s, want WAITING", got)
			}

			// A cancel that overtakes a request is forgotten long before this.
			r.Must(s.Clock.Sleep(t.Context(), 20*time.Minute))
			_, _, err = s.Resume(t.Context(), run.Scope{})
			r.Must(err)
			counts := r.Wait(receipts)[1].Counts
			if counts.Cancelled != 1 || counts.Succeeded != counts.Total-1 {
				t.Errorf("the array ended with %+v, want one cancelled and the rest succeeded", *counts)
			}
			if got := r.Status(member).Status; got != run.Cancelled {
				t.Errorf("in the end it is %s, want CANCELLED", got)
			}
		})
	}
}

func TestAForgottenCancelDoesNotEndAMemberOfALaterArray(t *testing.T) {
	r, s := setUp(t)
	r.Must(s.Cancel(t.Context(), "array#0"))
	r.Must(s.Clock.Sleep(t.Context(), 20*time.Minute))
	r.Submit(`{"id":"array","image":"x","count":2,"dependsOn":["first"]}`)
	r.Must(s.Clock.Sleep(t.Context(), 10*time.Second))
	if got := r.Status("array#0").Status; got != run.Waiting {
		t.Errorf("it is %s, want WAITING", got)
	}
}
