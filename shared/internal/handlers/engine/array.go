package engine

import (
	"context"
	"errors"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

const (
	// cancelStride is how many members a cancel reaches between notes of its progress.
	cancelStride = 10 * Width
	// stopPause keeps a cancel to 32 of the account's 40 StopTask calls a second.
	// A throttled one would leave its task running until the sweep.
	stopPause = Width * time.Second / 32
)

// tendArray does all that an array's parent may owe its members.
func (e *Engine) tendArray(ctx context.Context, parent *store.Record) error {
	if err := e.Apply(ctx, parent, run.ArrayProgress{Tally: parent.Tally}); err != nil {
		return err
	}
	if err := e.writeMembers(ctx, parent); err != nil {
		return err
	}
	return e.cancelMembers(ctx, parent)
}

// memberMoved lets an array react to a member that left the line or ended.
func (e *Engine) memberMoved(ctx context.Context, member *store.Record) error {
	position, _ := member.Plan.PositionOf(member.Run.Member.Index)
	if !member.Run.Status.Final() && position%run.ProgressEvery != 0 {
		return nil
	}
	// Not Apply: of the members that move together, only the one whose write
	// opens more of the array may write those members, or all of them would.
	for conflicts := 0; ; conflicts++ {
		parent, err := e.Store.Load(ctx, store.ParentKey(member.Run))
		if err != nil || parent.Run.Nonce != member.Run.Nonce {
			return err
		}
		opened := parent.Run.Array.Opened
		switch err := e.commit(ctx, parent, run.Decide(parent.Run, parent.Plan, run.ArrayProgress{Tally: parent.Tally}, e.Now())); {
		case errors.Is(err, store.ErrChanged) && conflicts < maxConflicts:
		case err != nil:
			return err
		case parent.Run.Array.Opened > opened:
			return e.writeMembers(ctx, parent)
		default:
			return e.deliver(ctx, parent)
		}
	}
}

// writeMembers creates the members that a parent has opened.
func (e *Engine) writeMembers(ctx context.Context, parent *store.Record) error {
	for parent.Run.Array.Written < parent.Run.Array.Opened && e.HasTime(ctx, 0) {
		array := *parent.Run.Array
		members := positions(array.Written, array.Opened)
		line, err := e.JoinQueueOf(ctx, e.member(parent, &run.Run{}, members[0]), parent.Plan)
		if err != nil {
			return err
		}
		if err := Each(e, members, func(position int) error { return e.writeMember(ctx, parent, position) }); err != nil {
			return err
		}
		e.Log.Fault(parent.Run.ID, e.WakeQueue(ctx, line))
		if err := e.retally(ctx, parent, run.ArrayProgress{Written: array.Opened}); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) member(parent *store.Record, replaced *run.Run, position int) *run.Run {
	index := parent.Plan.IndexAt(position)
	return run.Accept(replaced, parent.Plan, run.Arrival{
		Stack: e.Stack.Name, ID: run.MemberID(parent.Run.ID, index), Member: &run.Member{Index: index},
		Nonce: parent.Run.Nonce, SentAt: parent.Run.SubmittedAt,
	}, e.Now())
}

func (e *Engine) writeMember(ctx context.Context, parent *store.Record, position int) error {
	id := run.MemberID(parent.Run.ID, parent.Plan.IndexAt(position))
	for existing := store.Blank(id); existing.Run.Nonce != parent.Run.Nonce; {
		member := existing.Replace(e.member(parent, existing.Run, position), parent.Plan)
		err := e.Advance(ctx, member, run.EnqueueBehindOthers)
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
		if existing, err = e.Store.LoadID(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// cancelMembers passes an array's cancel on, from the last member down, since
// the early ones have mostly ended.
func (e *Engine) cancelMembers(ctx context.Context, parent *store.Record) error {
	for parent.Run.Ending != nil {
		array := *parent.Run.Array
		if array.Written < array.Opened || array.CancelledUpTo == array.Opened {
			return nil
		}
		if !e.HasTime(ctx, cancelStride/Width*stopPause) {
			return e.Wake(ctx, wake.Wake{Run: parent.Key}, 0)
		}
		swept := min(array.CancelledUpTo+cancelStride, array.Opened)
		err := Each(e, positions(array.Opened-swept, array.Opened-array.CancelledUpTo), func(position int) error {
			return e.cancelMember(ctx, parent, position)
		})
		if err != nil {
			return err
		}
		if err := e.retally(ctx, parent, run.ArrayProgress{CancelledUpTo: swept}); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) cancelMember(ctx context.Context, parent *store.Record, position int) error {
	member, err := e.Store.LoadID(ctx, run.MemberID(parent.Run.ID, parent.Plan.IndexAt(position)))
	if err != nil || member.Run.Nonce != parent.Run.Nonce {
		return err
	}
	if err := e.Apply(ctx, member, run.Cancel{}); err != nil {
		return err
	}
	stops := len(member.Run.ToStop())
	e.Log.Fault(member.Run.ID, e.Act(ctx, member)) // it is stored, so the sweep will see it through
	return e.Clock.Sleep(ctx, time.Duration(stops)*stopPause)
}

// retally records progress with a fresh tally, since members may have ended.
func (e *Engine) retally(ctx context.Context, parent *store.Record, progress run.ArrayProgress) error {
	current, err := e.Store.LoadID(ctx, parent.Run.ID)
	if err != nil {
		return err
	}
	*parent, progress.Tally = *current, current.Tally
	return e.Apply(ctx, parent, progress)
}

func positions(from, to int) []int {
	all := make([]int, to-from)
	for i := range all {
		all[i] = from + i
	}
	return all
}
