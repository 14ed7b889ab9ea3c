package service

import (
	"context"
	"errors"
	"slices"

	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// Pause stops launches in a cluster, or in the stack if cluster is "". It
// returns the pauses that are then in force.
func (s *Service) Pause(ctx context.Context, cluster string) (run.Pauses, error) {
	pauses, err := s.Store.EditPauses(ctx, func(ps run.Pauses) run.Pauses { return ps.Begin(cluster, s.Now()) })
	return InForce(pauses), err
}

// Resume ends a cluster's pause, or every pause if cluster is "", and tells the
// submitter to try the wait queues that may now launch. It returns the pauses
// that it ended, and those that remain in force.
func (s *Service) Resume(ctx context.Context, cluster string) (ended, left run.Pauses, err error) {
	pauses, err := s.Store.EditPauses(ctx, func(ps run.Pauses) run.Pauses {
		ended = slices.DeleteFunc(InForce(ps), func(p run.Pause) bool { return cluster != "" && p.Cluster != cluster })
		return ps.End(cluster, s.Now())
	})
	if err != nil {
		return nil, nil, err
	}
	queues, err := s.Store.WaitQueues(ctx, "") // all of them, as runs of any cluster wait for a semaphore
	if err == nil {
		err = s.each(len(queues), func(i int) error {
			queue := queues[i]
			_, forSemaphore := queue.ID.Semaphore()
			if scope := queue.ID.Scope(); !queue.Occupied() || pauses.Stops(scope) || !forSemaphore && cluster != "" && scope != cluster {
				return nil
			}
			if err := s.Store.EndBackoff(ctx, queue.ID); err != nil {
				return err
			}
			return wake.Send(ctx, s.SQS, s.Stack.Outputs[OutputWakeQueue], wake.Wake{Queue: queue.ID}, 0)
		})
	}
	if err != nil {
		err = errors.Join(errors.New("resumed, but launches start only with the next sweep, within a minute"), err)
	}
	return ended, InForce(pauses), err
}

// InForce returns the pauses that have not ended.
func InForce(pauses run.Pauses) run.Pauses {
	return slices.DeleteFunc(slices.Clone(pauses), func(pause run.Pause) bool { return pause.Until != 0 })
}

// Paused names what a pause covers.
func Paused(pause run.Pause) string {
	if pause.Cluster == "" {
		return "the whole stack"
	}
	return "cluster " + pause.Cluster
}
