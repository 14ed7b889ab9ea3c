package plan

import (
	"testing"

	"ecsq/shared/internal/core/run"
)

func TestGPUsOfATask(t *testing.T) {
	const shared = `"sharingStrategy": {"nvidiaMps": {"memory": 1024}}`
	container := func(name, gpu string) string {
		return `{"name": "` + name + `", "image": "i", "memory": 64, "resourceRequirements": [{"type": "GPU", ` + gpu + `}]}`
	}
	type gpus struct {
		count int
		kind  run.GPUKind
	}
	for containers, want := range map[string]gpus{
		container("a", `"value": "2"`) + "," + container("b", `"value": "1"`): {3, ""},
		container("a", shared) + "," + container("b", shared):                 {0, run.SharedGPU},
		container("a", `"value": "0.25"`):                                     {1, run.FractionalGPU},
		container("a", `"value": "ALL"`):                                      {1, run.AllGPUs},
	} {
		option := firstOption(t, `"taskDefinition": {"containerDefinitions": [`+containers+`]}`)
		if got := (gpus{option.Size.GPU, option.GPUKind}); got != want {
			t.Errorf("%s: got %v, want %v", containers, got, want)
		}
	}
}

// New runs of whole GPUs must join the queues in which earlier releases left theirs.
func TestWholeGPUsKeepTheirShape(t *testing.T) {
	if got := firstOption(t, `"image": "a", "gpu": 2`).Shape; got != "170d7ebc926d" {
		t.Errorf("got the shape %s", got)
	}
}
