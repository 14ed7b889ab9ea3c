package ecsapi

import (
	"testing"
	"time"

	"github.com/aws/smithy-go"

	"ecsq/shared/internal/core/run"
)

func TestAfterAThrottleACacheAnswersWhatItKnowsAndAsksNothingForAWhile(t *testing.T) {
	var cache Cache[int]
	start, fetches := run.At(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)), 0
	throttle := &smithy.GenericAPIError{Code: "ThrottlingException", Message: "Rate exceeded"}
	denial := &smithy.GenericAPIError{Code: "AccessDeniedException"}
	for i, step := range []struct {
		key         string
		after       time.Duration
		answer      error
		wantFetches int
		wantError   bool
	}{
		{key: "denied", answer: denial, wantFetches: 1, wantError: true},
		{key: "known", wantFetches: 2},
		{key: "throttled", answer: throttle, wantFetches: 3, wantError: true},
		{key: "other", after: time.Second, wantFetches: 3, wantError: true},
		{key: "known", after: time.Second, wantFetches: 3},
		{key: "other", after: 5 * time.Second, wantFetches: 4},
	} {
		_, err := cache.Get(step.key, 0, start.Add(step.after), func() (int, error) { fetches++; return 1, step.answer })
		if fetches != step.wantFetches || (err != nil) != step.wantError {
			t.Fatalf("step %d: %d fetches and the error %v", i, fetches, err)
		}
		if step.key == "other" && err != nil && Classify(err).Outcome != run.RateLimited {
			t.Errorf("%v is not taken for a throttle", err)
		}
	}
}
