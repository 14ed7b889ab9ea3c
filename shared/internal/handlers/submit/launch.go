package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/aws/store"
)

// attempt is what came of trying to launch for one run.
type attempt struct {
	// asked is set if a turn was spent on ECS; launched counts the tasks made.
	asked    bool
	launched int
	// blocked is set if what stopped the run would stop those behind it too.
	blocked *ecsapi.Verdict
}

// launch starts the tasks that a run wants: the first in a turn that has come,
// then a multi-role run's workers in waves that grow until one misses.
func (v *invocation) launch(ctx context.Context, record *store.Record) (attempt, error) {
	revisions, err := v.revisionsOf(ctx, record)
	if cause, ok := errors.AsType[unregistered](err); ok {
		return v.withoutDefinition(ctx, record, cause.Verdict)
	}
	if err != nil {
		return attempt{}, err
	}
	var total attempt
	turns := []time.Time{v.Clock.Now()}
	for wanted := record.Run.Wanted(record.Plan, v.Now()); len(wanted) > 0 && len(turns) > 0; {
		slots := wanted[:min(len(wanted), len(turns))]
		wave, err := v.send(ctx, record, slots, turns, revisions)
		total = attempt{asked: total.asked || wave.asked, launched: total.launched + wave.launched, blocked: wave.blocked}
		if err != nil || wave.launched < len(slots) || !v.HasTime(ctx, paceHorizon*time.Second) {
			return total, err
		}
		if wanted = record.Run.Wanted(record.Plan, v.Now()); len(wanted) > 0 {
			fargate := record.Plan.Option(wanted[0], record.Run.Option).Fargate
			if turns, err = v.book(ctx, min(len(wanted), 4*len(slots)), fargate, paceHorizon); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

func (v *invocation) withoutDefinition(ctx context.Context, record *store.Record, cause ecsapi.Verdict) (attempt, error) {
	switch cause.Outcome {
	case run.Refused:
		return attempt{}, v.Advance(ctx, record, run.Refuse{Reason: run.LaunchRefused, Words: cause.Words})
	case run.Doubtful:
		return attempt{}, v.Advance(ctx, record, run.Doubt{Words: cause.Words})
	default:
		cause.Outcome = run.Busy
		return attempt{blocked: &cause}, v.Apply(ctx, record, run.Queue{Reason: run.Throttled, Words: cause.Words})
	}
}

// send stores the intent for some slots, calls RunTask for each in its turn,
// and stores the answers.
func (v *invocation) send(ctx context.Context, record *store.Record, slots []int, turns []time.Time, revisions map[string]int) (attempt, error) {
	holder := run.NewNonce(v.Random)
	err := v.Apply(ctx, record, run.Claim{Slots: slots, Holder: holder, Until: v.leaseUntil, Revisions: revisions})
	if closed, ok := errors.AsType[*store.GateClosedError](err); ok && closed.Gate.Kind != run.NameGate {
		return attempt{}, v.standAside(ctx, record, closed.Gate.Kind)
	}
	held := record.Run.Held(holder)
	if err != nil || len(held) == 0 {
		return attempt{}, err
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
		return attempt{asked: true}, err
	}
	v.Log.Fault(record.Run.ID, v.Act(ctx, record)) // it may have been cancelled meanwhile
	return summarise(answered.Answers), nil
}

func summarise(answers []run.Answer) attempt {
	result := attempt{asked: true}
	for _, answer := range answers {
		if answer.Outcome == run.GotTask {
			result.launched++
		} else if slices.Contains([]run.Outcome{run.NoRoom, run.Busy, run.Unknown}, answer.Outcome) {
			result.blocked = &ecsapi.Verdict{Outcome: answer.Outcome, Words: answer.Words}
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
		verdict.Outcome = run.Busy // of the task, nothing is unknown
	}
	return &run.Answer{Outcome: verdict.Outcome, Words: verdict.Words}
}

func (v *invocation) runTask(ctx context.Context, record *store.Record, slot int, turn time.Time) run.Answer {
	r := record.Run
	intent := r.Slots[slot]
	option := record.Plan.Option(slot, intent.Option)
	input, err := plan.RunTask(record.Plan, v.launchOf(record, slot))
	if err != nil {
		return run.Answer{Outcome: run.Refused, Words: "The stored request cannot be sent: " + err.Error()}
	}
	if v.awaitTurn(ctx, turn) != nil || intent.LeaseUntil <= v.Now() {
		return run.Answer{Outcome: run.Busy, Words: "The submitter ran out of time"}
	}
	answer := v.ECS.RunTask(ctx, input)
	switch {
	case option.Family != "" && answer.Cause.DefinitionGone():
		answer.Outcome = run.Doubtful
		v.Log.Fault(r.ID, v.forgetRevision(ctx, option.Family, intent.Revision))
	case answer.Cause.DefinitionGone():
		return v.followFamily(ctx, record, slot, answer)
	case option.Cluster == plan.DefaultCluster && (answer.Cause == run.CauseClusterNotFound || answer.Cause == run.CauseServiceRole):
		verdict := v.createDefaultCluster(ctx)
		if answer.Cause == run.CauseClusterNotFound {
			answer.Outcome, answer.Cause, answer.Words = verdict.Outcome, verdict.Cause, verdict.Words
		}
	case r.Cluster != nil && answer.Cause == run.CauseClusterNotFound:
		answer.Outcome = run.Doubtful // a new cluster can take a moment to show
	case option.LaunchType != "" && answer.Cause == run.CauseNoInstances && v.account.managedScaling(ctx, option.Cluster):
		answer.Words += "; launchType bypasses the cluster's managed scaling, so leave it out or use capacityProviderStrategy"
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
