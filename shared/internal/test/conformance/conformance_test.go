package conformance

import (
	"io"
	"testing"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
)

func TestOnTheEmbeddedAWS(t *testing.T) {
	Run(t, func(t *testing.T) Stack {
		world := localaws.New(localaws.Options{Seed: 1})
		t.Cleanup(world.Close)
		stack, err := world.Deploy("ecsq", nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return Stack{
			Platform: platform.Platform{AWS: world.Config(), Log: io.Discard, Clock: world.Clock, Random: world.Random},
			Outputs:  stack.Outputs,
		}
	})
}
