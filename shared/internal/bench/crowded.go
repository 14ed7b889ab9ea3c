package main

import (
	"context"
	"fmt"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/cli/replay/replaytest"
)

func crowdedRow(cases func(seed uint64) []replaytest.Case) func(*bench) error {
	return func(b *bench) error {
		var calls, tasks int
		for _, c := range cases(b.seed) {
			result, err := replay.Replay(context.Background(), c.Runs, c.Options, nil)
			if err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			figure, err := c.Measure(result)
			if err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			b.note(c.Name, "")
			b.atMost("  "+c.Figure, "%.1f", figure, c.Most)
			calls += result.RunTaskCalls
			tasks += result.Tasks()
		}
		b.atMost("RunTask calls a task, in all of these", "%.3f", per(calls, tasks), mostRunTaskCalls)
		return nil
	}
}
