package run

import (
	"testing"
	"time"
)

func TestARunWithATimeoutHasAnEndWhileItStarts(t *testing.T) {
	const launchedAt Instant = 1e12
	plan := &Plan{Timeout: time.Hour, Roles: []Role{{Count: 1, Min: 1, Options: []Option{{Cluster: "batch"}}}}}
	r := &Run{}
	r.Slots = Slots{{Phase: SlotStarting, Task: &SlotTask{}}}
	r.Slots[0].Intent.At = launchedAt
	if got := r.Uses(plan)[0].EndsBy.Since(launchedAt); got != time.Hour {
		t.Errorf("while it starts, it ends %v after its launch", got)
	}

	r.Slots[0].Phase = SlotRunning
	r.StartedAt = launchedAt.Add(time.Minute)
	if got := r.Uses(plan)[0].EndsBy.Since(launchedAt); got != 61*time.Minute {
		t.Errorf("once it runs, it ends %v after its launch", got)
	}
}
