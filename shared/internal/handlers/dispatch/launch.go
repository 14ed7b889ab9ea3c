package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/run"
)

// launchResult is what came of trying to launch for one run.
type launchResult struct {
	// asked is set if ECS was; launched counts the tasks made.
	asked    bool
	launched int
	// miss is set if what stopped the run would stop those behind it too.
	miss *run.Wait
}

// launch is the one path to RunTask. It stores the intent for the claim's slots,
// makes each call when its permit is due, and stores the answers.
func (d *Invocation) launch(ctx context.Context, record *store.Record, claim run.Claim, permits []time.Time) (launchResult, error) {
	var err error
	if record.Run.Slots[claim.Slots[0]].Phase == run.SlotIdle { // a repeat has its revision, and must be settled whatever else holds
		// The sweep cancels a lapsed lease's runs one by one, and each leaves room for the next.
		if ended, err := d.EndIfLapsed(ctx, record); ended || err != nil {
			return launchResult{}, err
		}
		claim.Revisions, err = d.revisionsOf(ctx, record)
	}
	if cause, ok := errors.AsType[unregistered](err); ok {
		return d.withoutDefinition(ctx, record, cause.Verdict)
	}
	if err != nil {
		return launchResult{}, err
	}

	claim.Holder, claim.Until = run.NewNonce(d.Random), d.lockUntil
	err = d.Apply(ctx, record, claim)
	if full, ok := errors.AsType[*store.SemaphoreFullError](err); ok && full.Semaphore.Kind != run.NameSemaphore {
		return launchResult{}, d.Apply(ctx, record, run.Enqueue{Wait: full.Semaphore.Wait()})
	}
	slots := record.Run.ClaimedBy(claim.Holder)
	if err != nil || len(slots) == 0 {
		return launchResult{}, err
	}

	answered := run.Answered{Holder: claim.Holder, Answers: make([]run.Answer, len(slots))}
	noCluster := d.createCluster(ctx, record)
	answered.ClusterReady = noCluster == nil
	// A panic leaves its launch without an answer, to be repeated like any other.
	d.Log.Fault(record.Run.ID, d.Parallel(len(slots), len(slots), func(i int) error {
		if noCluster != nil {
			answered.Answers[i] = *noCluster
		} else {
			answered.Answers[i] = d.runTask(ctx, record, slots[i], permits[i])
		}
		answered.Answers[i].Launch = record.Run.LaunchOf(slots[i])
		return nil
	}))
	if err := d.Apply(ctx, record, answered); err != nil {
		return launchResult{asked: true}, err
	}
	d.Log.Fault(record.Run.ID, d.Finish(ctx, record)) // it may have been cancelled meanwhile
	return summarise(answered.Answers), nil
}

func (d *Invocation) withoutDefinition(ctx context.Context, record *store.Record, cause ecsapi.Verdict) (launchResult, error) {
	switch cause.Outcome {
	case run.Refused:
		return launchResult{}, d.Advance(ctx, record, run.Refuse{Reason: run.LaunchRefused, Message: cause.Message})
	case run.Retryable:
		return launchResult{}, d.Advance(ctx, record, run.RetryableError{Message: cause.Message})
	default:
		why := run.Wait{Reason: run.Throttled, Message: cause.Message}
		return launchResult{miss: &why}, d.Apply(ctx, record, run.Enqueue{Wait: why})
	}
}

func summarise(answers []run.Answer) launchResult {
	result := launchResult{asked: true}
	for _, answer := range answers {
		switch answer.Outcome {
		case run.GotTask:
			result.launched++
		case run.Shortage:
			result.miss = &run.Wait{Reason: run.NoCapacity, Cause: answer.Cause, Message: answer.Message}
		case run.RateLimited, run.Unknown:
			result.miss = &run.Wait{Reason: run.Throttled, Message: answer.Message}
		default: // it is this run's own trouble
		}
	}
	return result
}

// createCluster makes the run's own cluster if it needs one. If that fails, it
// returns the answer for the launches that were therefore not sent.
func (d *Invocation) createCluster(ctx context.Context, record *store.Record) *run.Answer {
	own := record.Run.Cluster
	if own == nil || own.Ready {
		return nil
	}
	err := d.ECS.CreateCluster(ctx, own.Name, record.Key)
	if err == nil {
		return nil
	}
	verdict := ecsapi.Classify(err)
	if verdict.Outcome == run.Unknown {
		verdict.Outcome = run.RateLimited // of the task, nothing is unknown
	}
	return &run.Answer{Outcome: verdict.Outcome, Message: verdict.Message}
}

func (d *Invocation) runTask(ctx context.Context, record *store.Record, slot int, permit time.Time) run.Answer {
	r := record.Run
	intent, call := r.Slots[slot].Intent, r.Slots[slot].Call
	option := record.Plan.Option(slot, intent.Option)
	input, err := plan.RunTask(record.Plan, d.launchOf(record, slot))
	if err != nil {
		return run.Answer{Outcome: run.Refused, Message: "The stored request cannot be sent: " + err.Error()}
	}
	if d.awaitPermit(ctx, permit) != nil || call.ClaimedUntil <= d.Now() {
		return run.Answer{Outcome: run.RateLimited, Message: "The submitter ran out of time"}
	}
	answer := d.ECS.RunTask(ctx, input)
	switch {
	case option.Family != "" && answer.Cause.DefinitionGone():
		answer.Outcome = run.Retryable
		d.Log.Fault(r.ID, d.forgetRevision(ctx, option.Family, intent.Revision))
	case answer.Cause.DefinitionGone():
		return d.followFamily(ctx, record, slot, answer)
	case option.Cluster == plan.DefaultCluster && (answer.Cause == run.CauseClusterNotFound || answer.Cause == run.CauseServiceRole):
		verdict := d.createDefaultCluster(ctx)
		if answer.Cause == run.CauseClusterNotFound {
			answer.Outcome, answer.Cause, answer.Message = verdict.Outcome, verdict.Cause, verdict.Message
		}
	case r.Cluster != nil && answer.Cause == run.CauseClusterNotFound:
		answer.Outcome = run.Retryable // a new cluster can take a moment to show
	case option.LaunchType != "" && answer.Cause == run.CauseNoInstances:
		if providers, _ := d.Described.Providers(ctx, option.Cluster); len(providers.Scaling) > 0 { // only advice, so an error will do
			answer.Message += "; " + run.LaunchTypeAdvice
		}
	}
	return answer
}

// launchOf uses only what the intent fixed, so a repeat is the identical request.
func (d *Invocation) launchOf(record *store.Record, slot int) plan.Launch {
	r, intent := record.Run, record.Run.Slots[slot].Intent
	role, index := record.Plan.Locate(slot)
	option := record.Plan.Option(slot, intent.Option)
	launch := plan.Launch{
		Stack: d.Stack.Name, RunID: r.ID, RunKey: string(record.Key), Token: r.LaunchOf(slot).Token(d.Stack.Name),
		Cluster: r.ClusterOf(option), Role: role, Option: intent.Option, Attempt: r.Attempt.Number,
		Steering: intent.Steering, Binpack: intent.Binpack,
	}
	if option.Family != "" {
		launch.TaskDefinition = fmt.Sprintf("%s:%d", option.Family, intent.Revision)
	}
	if r.Member != nil {
		launch.Index, launch.Item = &r.Member.Index, r.Member.Item
	} else if record.Plan.MultiRole {
		launch.Index = &index
	}
	if slot > 0 {
		launch.LeaderAddress = r.Address
	}
	return launch
}
