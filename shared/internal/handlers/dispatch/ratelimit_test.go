package dispatch

import (
	"testing"
	"time"
)

func TestPermitsInASecond(t *testing.T) {
	for rule, c := range map[string]struct {
		share       float64
		taken, cost int
		permits     int
		first       time.Duration
	}{
		"all of Fargate's rate":             {100, 0, fargateCost, 20, 0},
		"instances leave some to StopTask":  {100, 0, instanceCost, 30, 0},
		"a share takes its part":            {25, 0, fargateCost, 5, 0},
		"the smallest share still launches": {1, 0, fargateCost, 1, 0},
		"others' permits come first":        {100, 30, fargateCost, 10, 500 * time.Millisecond},
	} {
		if got := permitsInSecond(c.share, c.taken, 100, c.cost); len(got) != c.permits || got[0] != c.first {
			t.Errorf("%s: got %v", rule, got)
		}
	}
	if got := permitsInSecond(100, fullBudget, 1, instanceCost); got != nil {
		t.Errorf("a spent second gave %v", got)
	}
}
