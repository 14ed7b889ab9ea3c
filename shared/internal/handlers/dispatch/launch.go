package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/run"
)

// launchResult is what came of trying to launch for one run.
type launchResult struct {
	// asked is set if a turn was spent on ECS; launched counts the tasks made.
	asked    bool
	launched int
	// blocked is set if what stopped the run would stop those behind it too.
	blocked *ecsapi.Verdict
}

// launch starts the tasks that a run wants: the first in a turn that has come,
// then a multi-role run's workers in waves that grow until one misses.
func (d *Invocation) launch(ctx context.Context, record *store.Record) (launchResult, error) {
	revisions, err := d.revisionsOf(ctx, record)
	if cause, ok := errors.AsType[unregistered](err); ok {
		return d.withoutDefinition(ctx, record, cause.Verdict)
	}
	if err != nil {
		return launchResult{}, err
	}
	var total launchResult
	turns := []time.Time{d.Clock.Now()}
	for wanted := record.Run.Wanted(record.Plan, d.Now()); len(wanted) > 0 && len(turns) > 0; {
		slots := wanted[:min(len(wanted), len(turns))]
		wave, err := d.send(ctx, record, slots, turns, revisions)
		total = launchResult{asked: total.asked || wave.asked, launched: total.launched + wave.launched, blocked: wave.blocked}
		if err != nil || wave.launched < len(slots) || !d.HasTime(ctx, permitHorizon*time.Second) {
			return total, err
		}
		if wanted = record.Run.Wanted(record.Plan, d.Now()); len(wanted) > 0 {
			fargate := record.Plan.Option(wanted[0], record.Run.Fallbacks).Fargate
			if turns, err = d.reserve(ctx, min(len(wanted), 4*len(slots)), fargate, permitHorizon); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

func (d *Invocation) withoutDefinition(ctx context.Context, record *store.Record, cause ecsapi.Verdict) (launchResult, error) {
	switch cause.Outcome {
	case run.Refused:
		return launchResult{}, d.Advance(ctx, record, run.Refuse{Reason: run.LaunchRefused, Message: cause.Message})
	case run.Retryable:
		return launchResult{}, d.Advance(ctx, record, run.RetryableError{Message: cause.Message})
	default:
		cause.Outcome = run.RateLimited
		return launchResult{blocked: &cause}, d.Apply(ctx, record, run.Enqueue{Reason: run.Throttled, Message: cause.Message})
	}
}

// send stores the intent for some slots, calls RunTask for each in its turn,
// and stores the answers.
func (d *Invocation) send(ctx context.Context, record *store.Record, slots []int, turns []time.Time, revisions map[string]int) (launchResult, error) {
	holder := run.NewNonce(d.Random)
	err := d.Apply(ctx, record, run.Claim{Slots: slots, Holder: holder, Until: d.leaseUntil, Revisions: revisions})
	if closed, ok := errors.AsType[*store.SemaphoreFullError](err); ok && closed.Semaphore.Kind != run.NameSemaphore {
		return launchResult{}, d.waitForSemaphore(ctx, record, closed.Semaphore.Kind)
	}
	held := record.Run.ClaimedBy(holder)
	if err != nil || len(held) == 0 {
		return launchResult{}, err
	}

	answered := run.Answered{Holder: holder, Answers: make([]run.Answer, len(held))}
	noCluster := d.createCluster(ctx, record)
	answered.ClusterReady = noCluster == nil
	// A panic leaves its launch without an answer, to be repeated like any other.
	d.Log.Fault(record.Run.ID, d.Parallel(len(held), len(held), func(i int) error {
		if noCluster != nil {
			answered.Answers[i] = *noCluster
		} else {
			answered.Answers[i] = d.runTask(ctx, record, held[i], turns[i])
		}
		answered.Answers[i].Launch = record.Run.LaunchOf(held[i])
		return nil
	}))
	if err := d.Apply(ctx, record, answered); err != nil {
		return launchResult{asked: true}, err
	}
	d.Log.Fault(record.Run.ID, d.Finish(ctx, record)) // it may have been cancelled meanwhile
	return summarise(answered.Answers), nil
}

func summarise(answers []run.Answer) launchResult {
	result := launchResult{asked: true}
	for _, answer := range answers {
		if answer.Outcome == run.GotTask {
			result.launched++
		} else if slices.Contains([]run.Outcome{run.Shortage, run.RateLimited, run.Unknown}, answer.Outcome) {
			result.blocked = &ecsapi.Verdict{Outcome: answer.Outcome, Message: answer.Message}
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

func (d *Invocation) runTask(ctx context.Context, record *store.Record, slot int, turn time.Time) run.Answer {
	r := record.Run
	intent := r.Slots[slot]
	option := record.Plan.Option(slot, intent.Intent.Option)
	input, err := plan.RunTask(record.Plan, d.launchOf(record, slot))
	if err != nil {
		return run.Answer{Outcome: run.Refused, Message: "The stored request cannot be sent: " + err.Error()}
	}
	if d.awaitPermit(ctx, turn) != nil || intent.Call.LeaseUntil <= d.Now() {
		return run.Answer{Outcome: run.RateLimited, Message: "The submitter ran out of time"}
	}
	answer := d.ECS.RunTask(ctx, input)
	switch {
	case option.Family != "" && answer.Cause.DefinitionGone():
		answer.Outcome = run.Retryable
		d.Log.Fault(r.ID, d.forgetRevision(ctx, option.Family, intent.Intent.Revision))
	case answer.Cause.DefinitionGone():
		return d.followFamily(ctx, record, slot, answer)
	case option.Cluster == plan.DefaultCluster && (answer.Cause == run.CauseClusterNotFound || answer.Cause == run.CauseServiceRole):
		verdict := d.createDefaultCluster(ctx)
		if answer.Cause == run.CauseClusterNotFound {
			answer.Outcome, answer.Cause, answer.Message = verdict.Outcome, verdict.Cause, verdict.Message
		}
	case r.Cluster != nil && answer.Cause == run.CauseClusterNotFound:
		answer.Outcome = run.Retryable // a new cluster can take a moment to show
	case option.LaunchType != "" && answer.Cause == run.CauseNoInstances && d.Described.ManagedScaling(ctx, option.Cluster):
		answer.Message += "; launchType bypasses the cluster's managed scaling, so leave it out or use capacityProviderStrategy"
	}
	return answer
}

// launchOf uses only what the intent fixed, so a repeat is the identical request.
func (d *Invocation) launchOf(record *store.Record, slot int) plan.Launch {
	r, intent := record.Run, record.Run.Slots[slot]
	role, index := record.Plan.Locate(slot)
	option := record.Plan.Option(slot, intent.Intent.Option)
	launch := plan.Launch{
		Stack: d.Stack.Name, RunID: r.ID, RunKey: string(record.Key), Token: r.LaunchOf(slot).Token(d.Stack.Name),
		Cluster: r.ClusterOf(option), Role: role, Option: intent.Intent.Option, Attempt: r.Attempt.Number,
	}
	if option.Family != "" {
		launch.TaskDefinition = fmt.Sprintf("%s:%d", option.Family, intent.Intent.Revision)
	}
	if r.Member != nil {
		launch.Index = &r.Member.Index
	} else if record.Plan.MultiRole {
		launch.Index = &index
	}
	if slot > 0 {
		launch.LeaderAddress = r.Address
	}
	return launch
}
