package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
)

func gpuInstance(gpus int) localecs.Instance {
	return localecs.Instance{Size: localecs.Resources{CPU: 32 << 10, Memory: 64 << 10, GPU: gpus}, GPUMemory: 16 << 10}
}

func asksFor(gpu string) string {
	return `"overrides":{"containerOverrides":[{"name":"app","resourceRequirements":[{"type":"GPU",` + gpu + `}]}]}`
}

func sharing(memory int) string {
	return asksFor(fmt.Sprintf(`"sharingStrategy":{"nvidiaMps":{"memory":%d}}`, memory))
}

func TestEachKindOfGPUWaitsInAQueueOfItsOwn(t *testing.T) {
	s := newStack(t)
	queues := map[run.QueueID]string{}
	for i, key := range []string{`"gpu":1`, `"gpu":0.25`, `"gpu":0.5`, `"gpu":"ALL"`, sharing(1024), sharing(2048), `"gpu":0`} {
		id := fmt.Sprint("run-", i)
		s.send(job(id, key))
		s.Pass(5 * time.Second)
		record, err := s.Store.LoadID(t.Context(), id)
		s.must(err)
		if other, taken := queues[record.Run.Queue]; taken || record.Run.Queue == "" {
			t.Errorf("%s waits in %q, as %s does: %s", key, record.Run.Queue, other, record.Run.Message)
		}
		queues[record.Run.Queue] = key
	}
}

func TestAFractionThatNoInstanceHasHoldsUpNoOtherRun(t *testing.T) {
	s := newStack(t)
	s.send(job("half", asksFor(`"value":"0.5"`)))
	s.Pass(5 * time.Second)
	s.send(job("whole", asksFor(`"value":"1"`)), job("quarter", asksFor(`"value":"0.25"`)))
	s.Pass(5 * time.Second)
	slice := gpuInstance(1)
	slice.GPUFraction = 0.25
	s.ECS.Join("batch", slice)
	s.ECS.Join("batch", gpuInstance(1))
	s.allSucceedOnce([]string{"whole", "quarter"}, 5*time.Minute)
	s.is("half", "WAITING NoCapacity")
}

func TestARunForAllGPUsGetsAnInstanceHeld(t *testing.T) {
	s := newStack(t)
	s.ECS.Join("batch", gpuInstance(4))
	for i := range 4 { // they end at different times, so the instance is never empty by chance
		s.send(job(fmt.Sprint("first-", i), `"gpu":1`, sleeps(60+50*i)))
	}
	s.Pass(10 * time.Second)
	s.send(job("all", asksFor(`"value":"ALL"`), `"priority":1`, sleeps(60)))
	s.Pass(10 * time.Second)
	s.sendMany("later", 20, `"gpu":1`, `"cpu":512`, sleeps(200))
	s.reaches("all", "RUNNING", 5*time.Minute)
	if got := s.shown("later-0", "later-1", "later-2"); got["RUNNING"] > 0 {
		t.Errorf("others run beside it: %v", got)
	}
	for _, line := range s.logLines() {
		if strings.Contains(line, "RESOURCE:GPU") && strings.Contains(line, `"later-`) {
			t.Fatalf("a launch was wasted: %s", line)
		}
	}
}

func TestRunsShareAGPUAsFarAsItsMemoryGoes(t *testing.T) {
	s := newStack(t)
	s.AddSlots("batch", 8)
	s.ECS.Join("batch", gpuInstance(1))
	ids := s.sendMany("infer", 6, sharing(4096), sleeps(120))
	s.Pass(time.Minute)
	if got := s.shown(ids...); got["RUNNING"] != 4 {
		t.Errorf("got %v, want 4 running", got)
	}
	s.allSucceedOnce(ids, 5*time.Minute)
	s.isClean()
}
