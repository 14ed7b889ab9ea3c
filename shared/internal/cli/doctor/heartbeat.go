package doctor

import (
	"context"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

const restartSweep = "see that the Finalizer's schedule is enabled and its concurrency is not 0, and read its log"

func (d *Doctor) checkHeartbeat(ctx context.Context) Check {
	beat, err := d.Store.Heartbeat(ctx)
	if err != nil {
		return unanswered("heartbeat", "dynamodb:GetItem on the table", err)
	}
	return judgeHeartbeat(beat, d.Now())
}

func judgeHeartbeat(beat store.Heartbeat, now run.Instant) Check {
	const name, sweepEvery = "heartbeat", time.Minute
	behind := beat.SentAt.Since(beat.TakenUpTo)
	if beat.TakenUpTo == 0 {
		behind = time.Duration(beat.Sent) * sweepEvery
	}
	switch {
	case beat.Sent == 0:
		return found(Skipped, name, "no sweep has sent one yet, so the submitter is unproven").
			fix("ask again in a minute; if that changes nothing, update the stack, or %s", restartSweep)
	case now.Since(beat.SentAt) > overdueAfter:
		return found(Failed, name, "no sweep has sent one for %s", now.Since(beat.SentAt).Round(time.Second)).fix(restartSweep)
	case behind > overdueAfter:
		return found(Failed, name, "the submitter has stopped taking requests, or is %s behind", behind.Round(time.Minute)).
			fix("see that the Submitter's SQS triggers are enabled and that it is not throttled, and read its log")
	case beat.TakenUpTo == 0:
		return found(Skipped, name, "the first has yet to reach the submitter").fix("ask again in a minute")
	}
	return found(Passed, name, "the submitter took one that was sent %s ago", now.Since(beat.TakenUpTo).Round(time.Second))
}
