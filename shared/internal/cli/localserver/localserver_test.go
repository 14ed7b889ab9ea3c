package localserver

import (
	"fmt"
	"testing"
	"time"

	"ecsq/shared/internal/local/localaws"
)

func TestAnEmptyClusterGrowsUpToMaxInstances(t *testing.T) {
	world := localaws.New(localaws.Options{Latency: latency, DiscardFunctionLogs: true})
	defer world.Close()
	options := Options{Stack: "ecsq", Parameters: map[string]string{}, ManagedScaling: true, MaxInstances: 3, CPU: 1024, Memory: 2048}
	box, err := options.deploy(world)
	if err != nil {
		t.Fatal(err)
	}
	if err := box.AddDefinition("job", 0); err != nil {
		t.Fatal(err)
	}
	box.Pass(time.Minute)
	if got := world.ECS.Instances("default"); got != 0 {
		t.Errorf("the cluster has %d instances before any run", got)
	}
	for i := range 5 {
		if _, err := box.Send(fmt.Sprintf(`{"id": "r%d", "taskDefinition": "job", "command": ["sleep", "600"]}`, i)); err != nil {
			t.Fatal(err)
		}
	}
	box.Pass(45 * time.Second)
	placed := 0
	for _, task := range world.ECS.Tasks() {
		if !task.PlacedAt.IsZero() {
			placed++
		}
	}
	if got := world.ECS.Instances("default"); got != 3 || placed != 3 {
		t.Errorf("%d instances have %d tasks, want 3 of each", got, placed)
	}
}
