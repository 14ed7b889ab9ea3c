package replay_test

import (
	"testing"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/cli/replay/replaytest"
)

func TestLargeRunsGetTheirTurnOnACrowdedCluster(t *testing.T) {
	for _, c := range replaytest.Crowded(1) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			result, err := replay.Replay(t.Context(), c.Runs, c.Options, nil)
			if err != nil {
				t.Fatal(err)
			}
			figure, err := c.Measure(result)
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("%s: %.1f", c.Figure, figure)
			if figure > c.Most {
				t.Errorf("want at most %g", c.Most)
			}
		})
	}
}
