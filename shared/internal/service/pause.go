package service

import (
	"context"
	"errors"
	"slices"

	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// Pause stops launches in a scope. It returns the pauses that are then in force.
func (s *Service) Pause(ctx context.Context, scope run.Scope) (run.Pauses, error) {
	pauses, err := s.Store.EditPauses(ctx, func(ps run.Pauses) run.Pauses { return ps.Begin(scope, s.Now()) })
	return InForce(pauses), err
}

// Resume ends every pause within a scope. It returns the pauses that it ended,
// and those that remain in force.
func (s *Service) Resume(ctx context.Context, scope run.Scope) (ended, left run.Pauses, err error) {
	pauses, err := s.Store.EditPauses(ctx, func(ps run.Pauses) run.Pauses {
		ended = slices.DeleteFunc(InForce(ps), func(p run.Pause) bool { return !scope.Covers(p.Scope) })
		return ps.End(scope, s.Now())
	})
	if err != nil {
		return nil, nil, err
	}
	return ended, InForce(pauses), s.controlsChanged(ctx)
}

// controlsChanged has the scheduler look at every pool.
func (s *Service) controlsChanged(ctx context.Context) error {
	if err := wake.Send(ctx, s.SQS, s.Stack.Outputs[OutputWakeQueue], wake.Wake{Controls: true}, 0); err != nil {
		return errors.Join(errors.New("the change is stored, but acts only with the next sweep, within a minute"), err)
	}
	return nil
}

// InForce returns the pauses that have not ended.
func InForce(pauses run.Pauses) run.Pauses {
	return slices.DeleteFunc(slices.Clone(pauses), func(pause run.Pause) bool { return pause.Until != 0 })
}

// Paused names what a pause covers.
func Paused(pause run.Pause) string {
	switch {
	case pause.Share != "" && pause.Cluster != "":
		return "share " + pause.Share + " in cluster " + pause.Cluster
	case pause.Share != "":
		return "share " + pause.Share
	case pause.Cluster != "":
		return "cluster " + pause.Cluster
	}
	return "the whole stack"
}
