package admit

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

func TestWhenAMessageComesBack(t *testing.T) {
	for rule, c := range map[string]struct {
		receives    int
		missed      bool
		least, most time.Duration
	}{
		"not unless ECS turned it away":           {1, false, 0, 0},
		"a first miss after about 5 s":            {1, true, 3750 * time.Millisecond, 5 * time.Second},
		"each further miss twice as late":         {3, true, 15 * time.Second, 20 * time.Second},
		"never later than 5 minutes":              {ownTries - 1, true, 225 * time.Second, 5 * time.Minute},
		"a long wait lets go of it, for the caps": {ownTries, true, 0, 0},
	} {
		m := &message{receives: c.receives}
		if m.keep(c.missed, rand.New(rand.NewPCG(1, 2))); m.again < c.least || m.again > c.most {
			t.Errorf("%s: got %v", rule, m.again)
		}
	}
}

func TestWhenPlanningIsGivenUp(t *testing.T) {
	for rule, c := range map[string]struct {
		outcome  run.Outcome
		receives int
		want     bool
	}{
		"at once if ECS refuses for good":      {run.Refused, 1, true},
		"not at first if the error may heal":   {run.Retryable, 4, false},
		"after five tries if it does not heal": {run.Retryable, 5, true},
		"never for a throttle":                 {run.RateLimited, 900, false},
		"never for an outage":                  {run.Unknown, 900, false},
	} {
		if got := hopeless(ecsapi.Verdict{Outcome: c.outcome}, c.receives); got != c.want {
			t.Errorf("%s: got %v", rule, got)
		}
	}
}

func TestOnlyALostRaceForAnIDIsTriedAgain(t *testing.T) {
	for err, want := range map[error]int{nil: 1, store.ErrTooLarge: 1, store.ErrChanged: 5} {
		tries := 0
		if got := untilStored(func() error { tries++; return err }); tries != want || (got == nil) != (err == nil) {
			t.Errorf("%v: %d tries and %v, want %d", err, tries, got, want)
		}
	}
}

func TestADeadLettersCauseHasOnlyWhatSQSTakes(t *testing.T) {
	if got := strings.Map(sendable, "é\x00\uFFFE😀"); got != "é??😀" {
		t.Errorf("got %q", got)
	}
}
