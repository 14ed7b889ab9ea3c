package main

import (
	"context"
	"fmt"
	"time"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/service"
)

// topRow measures one refresh of `ecsq top`, over single runs of 100 sizes in five shares.
func topRow(waiting int) func(*bench) error {
	const slots = 20
	return func(b *bench) error {
		return b.with(setup{}, func(t *trial) error {
			bodies := make([]string, max(waiting/int(b.shrink), 1)+slots)
			for i := range bodies {
				bodies[i] = fmt.Sprintf(`{"cluster":%q,"taskDefinition":%q,"command":["sleep","86400"],"memory":%d,"share":"team-%d"}`, cluster, definition, 1024+i%100, i%5)
			}
			t.startWith(slots, slotsPerInstance)
			if err := t.send(bodies...); err != nil {
				return err
			}
			err := t.passUntil("all runs were stored", func() bool { return len(t.SQS.Messages(t.Stack.Outputs["QueueUrl"])) == 0 })
			if err != nil {
				return err
			}
			return b.refreshTop(t, len(bodies)-slots)
		})
	}
}

func (b *bench) refreshTop(t *trial, waiting int) error {
	m := &meter{}
	s, err := service.Open(context.Background(), m.attach(t.Platform()), t.Stack.Name)
	if err != nil {
		return err
	}
	t.PausePollers(true) // the meter would count the handlers too
	defer m.collectBetweenHandlers(t.Clock)()
	t.Pass(time.Minute)
	reads := 0
	t.Observe = func(call *localaws.Call, _ []byte, _ error) {
		if call.Function == "" {
			reads++
		}
	}
	var overview service.Overview
	began := t.Clock.Now()
	*m = meter{}
	m.counting(func() { overview, err = s.Overview(context.Background(), "") })
	if err != nil {
		return err
	}
	if overview.Waiting != waiting {
		return fmt.Errorf("it counted %d waiting, not %d", overview.Waiting, waiting)
	}
	calls := t.Clock.Now().Sub(began)
	b.atMost("a refresh: its calls and its own CPU time", "%.2f s", (calls + m.total).Seconds(), 2)
	b.note("  each of those", "%.2f s, %.2f s", calls.Seconds(), m.total.Seconds())
	b.atMost("calls to AWS", "%.0f", float64(reads), 100)
	return nil
}
