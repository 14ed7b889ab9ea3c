package submit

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
func (v *invocation) launch(ctx context.Context, record *store.Record) (launchResult, error) {
	revisions, err := v.revisionsOf(ctx, record)
	if cause, ok := errors.AsType[unregistered](err); ok {
		return v.withoutDefinition(ctx, record, cause.Verdict)
	}
	if err != nil {
		return launchResult{}, err
	}
	var total launchResult
	turns := []time.Time{v.Clock.Now()}
	for wanted := record.Run.Wanted(record.Plan, v.Now()); len(wanted) > 0 && len(turns) > 0; {
		slots := wanted[:min(len(wanted), len(turns))]
		wave, err := v.send(ctx, record, slots, turns, revisions)
		total = launchResult{asked: total.asked || wave.asked, launched: total.launched + wave.launched, blocked: wave.blocked}
		if err != nil || wave.launched < len(slots) || !v.HasTime(ctx, permitHorizon*time.Second) {
			return total, err
		}
		if wanted = record.Run.Wanted(record.Plan, v.Now()); len(wanted) > 0 {
			fargate := record.Plan.Option(wanted[0], record.Run.Option).Fargate
			if turns, err = v.reserve(ctx, min(len(wanted), 4*len(slots)), fargate, permitHorizon); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

func (v *invocation) withoutDefinition(ctx context.Context, record *store.Record, cause ecsapi.Verdict) (launchResult, error) {
	switch cause.Outcome {
	case run.Refused:
		return launchResult{}, v.Advance(ctx, record, run.Refuse{Reason: run.LaunchRefused, Message: cause.Message})
	case run.Retryable:
		return launchResult{}, v.Advance(ctx, record, run.RetryableError{Message: cause.Message})
	default:
		cause.Outcome = run.RateLimited
		return launchResult{blocked: &cause}, v.Apply(ctx, record, run.Enqueue{Reason: run.Throttled, Message: cause.Message})
	}
}

// send stores the intent for some slots, calls RunTask for each in its turn,
// and stores the answers.
func (v *invocation) send(ctx context.Context, record *store.Record, slots []int, turns []time.Time, revisions map[string]int) (launchResult, error) {
	holder := run.NewNonce(v.Random)
	err := v.Apply(ctx, record, run.Claim{Slots: slots, Holder: holder, Until: v.leaseUntil, Revisions: revisions})
	if closed, ok := errors.AsType[*store.SemaphoreFullError](err); ok && closed.Semaphore.Kind != run.NameSemaphore {
		return launchResult{}, v.waitForSemaphore(ctx, record, closed.Semaphore.Kind)
	}
	held := record.Run.Held(holder)
	if err != nil || len(held) == 0 {
		return launchResult{}, err
	}

	answered := run.Answered{Holder: holder, Answers: make([]run.Answer, len(held))}
	noCluster := v.createCluster(ctx, record)
	answered.ClusterReady = noCluster == nil
	// A panic leaves its launch without an answer, to be repeated like any other.
	v.Log.Fault(record.Run.ID, v.Parallel(len(held), len(held), func(i int) error {
		if noCluster != nil {
			answered.Answers[i] = *noCluster
		} else {
			answered.Answers[i] = v.runTask(ctx, record, held[i], turns[i])
		}
		answered.Answers[i].Launch = record.Run.LaunchOf(held[i])
		return nil
	}))
	if err := v.Apply(ctx, record, answered); err != nil {
		return launchResult{asked: true}, err
	}
	v.Log.Fault(record.Run.ID, v.Act(ctx, record)) // it may have been cancelled meanwhile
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
func (v *invocation) createCluster(ctx context.Context, record *store.Record) *run.Answer {
	own := record.Run.Cluster
	if own == nil || own.Ready {
		return nil
	}
	err := v.ECS.CreateCluster(ctx, own.Name, record.Key)
	if err == nil {
		return nil
	}
	verdict := ecsapi.Classify(err)
	if verdict.Outcome == run.Unknown {
		verdict.Outcome = run.RateLimited // of the task, nothing is unknown
	}
	return &run.Answer{Outcome: verdict.Outcome, Message: verdict.Message}
}

func (v *invocation) runTask(ctx context.Context, record *store.Record, slot int, turn time.Time) run.Answer {
	r := record.Run
	intent := r.Slots[slot]
	option := record.Plan.Option(slot, intent.Option)
	input, err := plan.RunTask(record.Plan, v.launchOf(record, slot))
	if err != nil {
		return run.Answer{Outcome: run.Refused, Message: "The stored request cannot be sent: " + err.Error()}
	}
	if v.awaitPermit(ctx, turn) != nil || intent.LeaseUntil <= v.Now() {
		return run.Answer{Outcome: run.RateLimited, Message: "The submitter ran out of time"}
	}
	answer := v.ECS.RunTask(ctx, input)
	switch {
	case option.Family != "" && answer.Cause.DefinitionGone():
		answer.Outcome = run.Retryable
		v.Log.Fault(r.ID, v.forgetRevision(ctx, option.Family, intent.Revision))
	case answer.Cause.DefinitionGone():
		return v.followFamily(ctx, record, slot, answer)
	case option.Cluster == plan.DefaultCluster && (answer.Cause == run.CauseClusterNotFound || answer.Cause == run.CauseServiceRole):
		verdict := v.createDefaultCluster(ctx)
		if answer.Cause == run.CauseClusterNotFound {
			answer.Outcome, answer.Cause, answer.Message = verdict.Outcome, verdict.Cause, verdict.Message
		}
	case r.Cluster != nil && answer.Cause == run.CauseClusterNotFound:
		answer.Outcome = run.Retryable // a new cluster can take a moment to show
	case option.LaunchType != "" && answer.Cause == run.CauseNoInstances && v.described.managedScaling(ctx, option.Cluster):
		answer.Message += "; launchType bypasses the cluster's managed scaling, so leave it out or use capacityProviderStrategy"
	}
	return answer
}

// launchOf uses only what the intent fixed, so a repeat is the identical request.
func (v *invocation) launchOf(record *store.Record, slot int) plan.Launch {
	r, intent := record.Run, record.Run.Slots[slot]
	role, index := record.Plan.Locate(slot)
	option := record.Plan.Option(slot, intent.Option)
	launch := plan.Launch{
		Stack: v.Stack.Name, RunID: r.ID, RunKey: string(record.Key), Token: r.LaunchOf(slot).Token(v.Stack.Name),
		Cluster: r.ClusterOf(option), Role: role, Option: intent.Option, Attempt: r.Attempt,
	}
	if option.Family != "" {
		launch.TaskDefinition = fmt.Sprintf("%s:%d", option.Family, intent.Revision)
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
