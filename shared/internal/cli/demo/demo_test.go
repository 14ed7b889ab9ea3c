package demo

import (
	"errors"
	"strings"
	"testing"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
)

func TestTheDemoPlaysEveryCase(t *testing.T) {
	var out strings.Builder
	if err := Play(t.Context(), &out, false); err != nil {
		t.Errorf("%v", err)
	}
	for _, want := range []string{
		"ok  200 of 200 succeeded", "ok  200 of 200 had exactly one task", "No Container Instances", "ok  1 of 1 succeeded",
		"[########]", "report is RUNNING", "ok  report started ahead of", "ok  101 of 101 succeeded",
		"dask-1 is FAILED InvalidRequest", "16384", "dask-2 is RUNNING", "dask-2 is CANCELLED",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q", want)
		}
	}
	if strings.ContainsAny(out.String(), "\x1b\r") || t.Failed() {
		t.Errorf("want plain text with all of the above, got:\n%s", &out)
	}
}

func TestTheDemoFailsIfARunDoesNotSucceed(t *testing.T) {
	var out strings.Builder
	err := play(t.Context(), &out, false, func(s *stage) {
		s.Intercept = func(call *localaws.Call) localaws.Fault {
			if call.Operation == "RunTask" && strings.Contains(string(call.Body), `"etl-7"`) {
				return localaws.Fault{Error: wire.Errorf("BlockedException", "blocked")}
			}
			return localaws.Fault{}
		}
	})
	if !errors.Is(err, ErrBroken) || !strings.Contains(out.String(), "FAILED  199 of 200 succeeded") {
		t.Errorf("got %v and:\n%s", err, &out)
	}
}
