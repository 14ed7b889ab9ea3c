package localaws

import (
	"encoding/json"
	"time"

	"ecsq/shared/internal/local/localsqs"
)

// asyncPolicy is a function's EventInvokeConfig.
type asyncPolicy struct {
	retries   int
	maxAge    time.Duration
	onFailure *localsqs.Queue
}

// invokeAsync invokes as EventBridge does.
func (f *function) invokeAsync(event []byte) {
	expires := f.world.Clock.Now().Add(f.async.maxAge)
	f.tryAsync(event, 1, expires)
}

// tryAsync makes one attempt. Lambda tries again a minute after the first
// failure and two after the second.
func (f *function) tryAsync(event []byte, attempt int, expires time.Time) {
	clock := f.world.Clock
	f.invoke(event, func(_ []byte, failed *failure) {
		if failed == nil {
			return
		}
		pause := time.Duration(attempt) * time.Minute
		switch {
		case attempt > f.async.retries:
			f.giveUp(event, "RetriesExhausted", attempt, failed)
		case clock.Now().Add(pause).After(expires):
			f.giveUp(event, "EventAgeExceeded", attempt, failed)
		default:
			clock.After(pause, func() { f.tryAsync(event, attempt+1, expires) })
		}
	})
}

func (f *function) giveUp(event []byte, condition string, attempts int, failed *failure) {
	if f.async.onFailure == nil {
		return
	}
	record, _ := json.Marshal(map[string]any{ // the event was encoded here, so all of this encodes
		"version":   "1.0",
		"timestamp": f.world.Clock.Now().UTC(),
		"requestContext": map[string]any{
			"functionArn":            f.arn + ":$LATEST",
			"condition":              condition,
			"approximateInvokeCount": attempts,
		},
		"requestPayload":  json.RawMessage(event),
		"responseContext": map[string]any{"statusCode": 200, "executedVersion": "$LATEST", "functionError": "Unhandled"},
		"responsePayload": failed,
	})
	f.world.SQS.Bill(len(record))
	f.async.onFailure.Send(string(record), nil, 0)
}
