package service

import (
	"context"
	"errors"
	"slices"

	"ecsq/shared/internal/aws/wake"
	"ecsq/shared/internal/core/run"
)

// Unfit is the error for something that cannot be done to this run as it stands.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// Pause stops launches in a cluster, or in the stack if cluster is "". It
// returns the pauses that are then in force.
func (o *Service) Pause(ctx context.Context, cluster string) (run.Pauses, error) {
	pauses, err := o.Store.EditPauses(ctx, func(ps run.Pauses) run.Pauses { return ps.Begin(cluster, o.Now()) })
	return InForce(pauses), err
}

// Resume ends a cluster's pause, or every pause if cluster is "", and wakes the
// lines that may now launch. It returns the pauses that it ended, and those that
// remain in force.
func (o *Service) Resume(ctx context.Context, cluster string) (ended, left run.Pauses, err error) {
	pauses, err := o.Store.EditPauses(ctx, func(ps run.Pauses) run.Pauses {
		ended = slices.DeleteFunc(InForce(ps), func(p run.Pause) bool { return cluster != "" && p.Cluster != cluster })
		return ps.End(cluster, o.Now())
	})
	if err != nil {
		return nil, nil, err
	}
	lines, err := o.Store.WaitQueues(ctx, "") // a gate's line holds runs of any cluster
	if err == nil {
		err = o.Each(len(lines), func(i int) error {
			line := lines[i]
			_, atGate := line.ID.Semaphore()
			if scope := line.ID.Scope(); !line.Occupied() || pauses.Stops(scope) || !atGate && cluster != "" && scope != cluster {
				return nil
			}
			if err := o.Store.EndBackoff(ctx, line.ID); err != nil {
				return err
			}
			return wake.Send(ctx, o.SQS, o.Stack.Outputs[OutputWakeQueue], wake.Wake{Queue: line.ID}, 0)
		})
	}
	if err != nil {
		err = errors.Join(errors.New("resumed, but launches start only with the next sweep, within a minute"), err)
	}
	return ended, InForce(pauses), err
}

// InForce returns the pauses that have not ended.
func InForce(pauses run.Pauses) run.Pauses {
	var lasting run.Pauses
	for _, pause := range pauses {
		if pause.Until == 0 {
			lasting = append(lasting, pause)
		}
	}
	return lasting
}

// Paused names what a pause covers.
func Paused(pause run.Pause) string {
	if pause.Cluster == "" {
		return "the whole stack"
	}
	return "cluster " + pause.Cluster
}
