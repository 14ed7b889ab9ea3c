package admit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// arrival is a request with its plan, or with why it has none.
type arrival struct {
	*message
	id      string
	request *request.Request
	plan    *run.Plan
	// planErr matters only if the run turns out to be new: a repeat of a stored
	// run changes nothing, even if its definition has gone since.
	planErr error
}

func (v *invocation) prepareRequest(ctx context.Context, m *message) func() error {
	parsed, err := request.Parse([]byte(m.Body))
	if refusal, refused := errors.AsType[*request.Refusal](err); refused {
		return func() error { return v.refuse(ctx, m, refusal.ID, refusal.TaskToken, refusal.Error()) }
	}
	if parsed.Update != nil {
		return func() error { return telemetry.WithRunID(parsed.Update.ID, v.update(ctx, m, parsed.Update)) }
	}
	if parsed.Renew != "" {
		return func() error { return v.renew(ctx, m, parsed.Renew) }
	}
	if parsed.ItemPage != nil {
		return func() error { return v.Store.PutItems(ctx, parsed.ItemPage) }
	}
	if parsed.Request == nil {
		return func() error { return v.cancel(ctx, parsed.Cancel) }
	}
	a := arrival{message: m, id: cmp.Or(parsed.Request.ID, m.MessageId), request: parsed.Request}
	if v.HasTime(ctx, 0) {
		account := v.Described.AsOf(m.sentAt)
		if v.requests > 1 { // requests that come singly are too few to matter
			account.Pace = v.paceDescribes
		}
		if a.plan, a.planErr = plan.Build(ctx, a.request, v.Stack, account); a.planErr == nil {
			v.Preload(ctx, a.plan)
		}
	}
	return func() error { return telemetry.WithRunID(a.id, untilStored(func() error { return v.accept(ctx, a) })) }
}

// untilStored starts over when someone else took the id first.
func untilStored(attempt func() error) (err error) {
	for range 5 {
		if err = attempt(); !errors.Is(err, store.ErrChanged) {
			break
		}
	}
	return err
}

func (v *invocation) cancel(ctx context.Context, id string) error {
	record, err := v.Store.LoadID(ctx, id)
	if err != nil {
		return err
	}
	return telemetry.WithRunID(record.Run.ID, v.Advance(ctx, record, run.Cancel{}))
}

func (v *invocation) accept(ctx context.Context, a arrival) error {
	existing, err := v.Store.LoadID(ctx, a.id)
	if err == nil && a.receives > 1 && !existing.Run.TakesID() && existing.Run.WatchedAt != 0 {
		err = v.Apply(ctx, existing, run.Redelivered{})
	}
	switch {
	case err != nil:
		return err
	case !existing.Run.TakesID():
		return v.admit(ctx, existing, a)
	case existing.Run.Fingerprint != a.request.Fingerprint():
		return v.refuse(ctx, a.message, "", a.request.TaskToken,
			fmt.Sprintf("id: %q belongs to a different request, which is left alone; send this one under a new id", a.id))
	}
	// A repeat, or the run's own message back for another try. A token that was
	// answered already is answered again, which Step Functions ignores.
	if err := v.Apply(ctx, existing, run.Await{TaskToken: a.request.TaskToken}); err != nil {
		return err
	}
	return v.process(ctx, a.message, existing)
}

// admit stores a new run, and gives it its first try if nobody is ahead of it.
func (v *invocation) admit(ctx context.Context, existing *store.Record, a arrival) error {
	var refusal *run.Refuse
	if invalid, ok := errors.AsType[*request.Refusal](a.planErr); ok {
		return v.refuse(ctx, a.message, a.id, a.request.TaskToken, invalid.Error())
	} else if a.planErr != nil {
		verdict := ecsapi.Classify(a.planErr)
		if !hopeless(verdict, a.receives) {
			return a.planErr
		}
		a.plan, refusal = plan.Bare(a.request), &run.Refuse{Reason: run.LaunchRefused, Message: verdict.Message}
	}
	if stored, err := v.storeItems(ctx, a); !stored {
		return err
	}
	if err := v.noteRetry(ctx, a); err != nil {
		return err
	}
	if err := v.NoteLease(ctx, a.plan); err != nil {
		return err
	}
	v.ProvideDefaultCluster(ctx, a.plan, a.sentAt)
	record, err := v.replace(ctx, existing, a.plan, run.Arrival{ID: a.id, Fingerprint: a.request.Fingerprint(), SentAt: a.sentAt}, a.request.TaskToken)
	if err != nil {
		return err
	}
	if refusal != nil {
		return v.Advance(ctx, record, *refusal)
	}
	err = v.process(ctx, a.message, record)
	if closed, ok := errors.AsType[*store.SemaphoreFullError](err); ok && record.Unsaved() {
		return v.refuseName(ctx, record, closed.Semaphore)
	}
	if errors.Is(err, store.ErrTooLarge) {
		return v.refuse(ctx, a.message, a.id, a.request.TaskToken, store.ErrTooLarge.Error())
	}
	return err
}

// hopeless reports whether to stop asking ECS about a run that is not stored yet.
func hopeless(verdict ecsapi.Verdict, receives int) bool {
	const tries = 5
	return verdict.Outcome == run.Refused || verdict.Outcome == run.Retryable && receives >= tries
}

// replace returns a new, unsaved run in place of a record that does not take its id.
func (v *invocation) replace(ctx context.Context, existing *store.Record, p *run.Plan, a run.Arrival, taskToken string) (*store.Record, error) {
	// An earlier refusal must be heard before it is overwritten.
	if err := v.Finish(ctx, existing); err != nil {
		return nil, err
	}
	if existing.Run.TakesID() || existing.Run.NeedsCleanup() {
		return nil, store.ErrChanged
	}
	a.Stack, a.Nonce, a.QueueShard = v.Stack.Name, run.NewNonce(v.Random), v.queueShard
	return existing.Replace(run.Accept(existing.Run, p, a, v.Now()).AwaitedBy(taskToken), p), nil
}

func (v *invocation) refuseName(ctx context.Context, record *store.Record, name run.Semaphore) error {
	state, err := v.Store.Semaphore(ctx, name)
	if err != nil {
		return err
	}
	if state.Runs == 0 || state.LastHolder == record.Run.ID {
		return store.ErrChanged // it has ended meanwhile, or is a double of this message
	}
	return v.Advance(ctx, record, run.Refuse{Reason: run.NameInUse, Message: fmt.Sprintf(
		"The name %q is held by run %q; wait for that run to end, or cancel it", record.Plan.Name, state.LastHolder)})
}
