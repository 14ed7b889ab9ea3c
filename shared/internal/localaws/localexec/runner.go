// Package localexec runs the tasks of the embedded ECS as real processes.
package localexec

import (
	"context"
	"errors"

	"ecsq/shared/internal/localaws/localecs"
	"ecsq/shared/internal/localaws/vtime"
)

type Runner struct{}

func New(ctx context.Context, clock *vtime.Scheduler, writeLog func(group, stream, line string)) *Runner {
	return &Runner{}
}
func (r *Runner) Start(localecs.Program, func(int)) (func(), error) {
	return nil, errors.ErrUnsupported
}
func (r *Runner) Close() {}
