package sandbox

import (
	"bytes"
	"encoding/json"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localevents"
)

// What is assumed of DynamoDB, beyond localaws.DefaultLatency.
const (
	leastIndexLag     = 50 * time.Millisecond
	mostIndexLag      = 500 * time.Millisecond
	transactionWindow = 10 * time.Millisecond
)

// AddLag makes indexes lag and transactions take time, as a measurement needs.
func (s *Sandbox) AddLag() {
	s.Dynamo.TransactionWindow = transactionWindow
	s.Dynamo.IndexLag = func() time.Duration {
		return leastIndexLag + time.Duration(s.Random.Int64N(int64(mostIndexLag-leastIndexLag)))
	}
}

// OnEnd adds a listener for the events that tell a final status. One may come twice.
func (s *Sandbox) OnEnd(listen func(run.Report)) {
	earlier := s.Events.OnPublish
	s.Events.OnPublish = func(event localevents.Event) {
		if earlier != nil {
			earlier(event)
		}
		if report, final := finalReport(event); final {
			listen(report)
		}
	}
}

// finalReport returns an event's report, if it tells a final status.
func finalReport(event localevents.Event) (run.Report, bool) {
	// Only a final status has finishedAt; the rest are not worth decoding.
	if !bytes.Contains(event.Detail, []byte(`"finishedAt"`)) {
		return run.Report{}, false
	}
	var report run.Report
	if err := json.Unmarshal(event.Detail, &report); err != nil {
		return run.Report{}, false
	}
	return report, report.Status.Final()
}

// TotalCalls returns how many AWS calls the functions have made.
func (s *Sandbox) TotalCalls() int {
	total := 0
	for _, count := range s.Calls() {
		total += count
	}
	return total
}
