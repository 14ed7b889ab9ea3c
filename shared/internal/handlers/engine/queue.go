package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// Wake sends a wake on the queue that is kept clear for them.
func (e *Engine) Wake(ctx context.Context, w wake.Wake, delay time.Duration) error {
	return wake.Send(ctx, e.SQS, e.Stack.WakeQueueURL, w, delay)
}

// join is the latest time this process told the store that a line is in use.
type join struct {
	line run.QueueID
	at   run.Instant
}

// joinQueue marks a run's line as in use, at most once a second in a burst.
func (e *Engine) joinQueue(ctx context.Context, r *run.Run, plan *run.Plan) error {
	now := e.Now()
	e.mu.Lock()
	last := e.lastJoin
	e.mu.Unlock()
	if last.line == r.Queue && now.Since(last.at) < time.Second {
		return nil
	}
	var task run.Option
	if _, wanted := r.CapacityQueue(plan, now); wanted != nil {
		task = *wanted
	}
	if err := e.Store.Join(ctx, r.Queue, task.Size, task.Fargate); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastJoin = join{line: r.Queue, at: now}
	return nil
}

// JoinQueueOf marks the line that a run wants as in use, ahead of runs that are
// about to join it side by side and would each do so.
func (e *Engine) JoinQueueOf(ctx context.Context, r *run.Run, plan *run.Plan) (run.QueueID, error) {
	joining := *r
	if joining.Queue, _ = r.CapacityQueue(plan, e.Now()); joining.Queue == "" {
		return "", nil
	}
	return joining.Queue, e.joinQueue(ctx, &joining, plan)
}

// WakeQueue makes sure that someone will launch from a line that runs have joined.
// A line that is resting or leased has someone already.
func (e *Engine) WakeQueue(ctx context.Context, id run.QueueID) error {
	line, err := e.Store.WaitQueue(ctx, id)
	if err != nil || !line.Occupied() || !line.Ready(e.Now()) {
		return err
	}
	return e.Wake(ctx, wake.Wake{Queue: id}, 0)
}

// WakeScope sends a wake for a cluster or a gate, if any run waits for it.
func (e *Engine) WakeScope(ctx context.Context, w wake.Wake) error {
	lines, err := e.Store.WaitQueues(ctx, w.Scope)
	if err != nil || !slices.ContainsFunc(lines, func(line *store.WaitQueue) bool { return Concerns(w, line) }) {
		return err
	}
	return e.Wake(ctx, w, 0)
}

// Concerns reports whether a line in a wake's scope could use what came free.
func Concerns(w wake.Wake, line *store.WaitQueue) bool {
	if _, atGate := line.ID.Semaphore(); atGate {
		return line.Occupied()
	}
	// A Fargate line that ECS has not turned away is waiting only for its pace.
	return line.Occupied() && line.Fargate == w.Fargate && (!line.Fargate || line.MissedAt != 0)
}

func (e *Engine) semaphoreReleased(ctx context.Context, gate run.Semaphore) error {
	err := e.WakeScope(ctx, wake.Wake{Scope: gate.ID()})
	if gate.Kind == run.LimitSemaphore {
		err = errors.Join(err, e.Store.DropSemaphore(ctx, gate))
	}
	return err
}

// noteLateMiss warns the runs behind one whose task stopped for want of room.
func (e *Engine) noteLateMiss(ctx context.Context, r *run.Run, plan *run.Plan, cause string) error {
	const afterItsPause = time.Hour
	line, task := r.CapacityQueue(plan, e.Now().Add(afterItsPause))
	if line == "" {
		return nil
	}
	if err := e.Store.Join(ctx, line, task.Size, task.Fargate); err != nil {
		return err
	}
	return e.Store.NoteLateMiss(ctx, line, cause)
}
