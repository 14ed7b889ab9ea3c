package service_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service"
	"ecsq/shared/internal/service/servicetest"
)

func TestOverviewSaysWhoHasTheRoomAndWhyRunsWait(t *testing.T) {
	r := servicetest.New(t, nil)
	r.ECS.AddInstance("gpu", localecs.Resources{CPU: 8192, Memory: 16384, GPU: 4})
	r.Must(r.AddDefinition("notebook", 1))
	r.ECS.Script = func(*localecs.Task) localecs.Behaviour { return localecs.Behaviour{Forever: true} }
	_, err := ecs.NewFromConfig(r.Config()).RunTask(t.Context(), &ecs.RunTaskInput{Cluster: new("gpu"), TaskDefinition: new("notebook")})
	r.Must(err)
	_, err = r.Service.Pause(t.Context(), run.Scope{Share: "etl"})
	r.Must(err)
	began := r.Clock.Now()
	r.Submit(slices.Concat(
		jobs(1, "array", `"cluster": "gpu", "share": "ml", "gpu": 1, "count": 700`),
		jobs(1, "giant", `"cluster": "gpu", "share": "ml", "gpu": 8`),
		jobs(2, "held", `"cluster": "gpu", "share": "etl"`),
		[]string{`{"image": "a", "cluster": "gpu"}`, `{"image": "a", "roles": [{"name": "head"}, {"name": "worker", "count": 2}]}`},
	)...)
	r.Pass(2 * time.Minute)

	overview, err := r.Service.Overview(t.Context(), "")
	r.Must(err)
	var got []string
	for _, c := range overview.Clusters {
		for _, share := range c.Shares {
			var waits []string
			for _, why := range share.Waits {
				waits = append(waits, string(why.Reason)+string(why.Cause))
			}
			slices.Sort(waits)
			got = append(got, fmt.Sprintf("%s/%s %d %d %v %s", c.Name, share.Name, share.Running, share.Waiting, share.Size, strings.Join(waits, " ")))
		}
	}
	if diff := cmp.Diff([]string{
		"gpu/ml 3 698 {3072 6144 3} NoCapacityFull NoCapacityTooLarge", "gpu/default 1 0 {256 512 0} ", "gpu/etl 0 2 {0 0 0} Paused", "/default 1 0 {768 1536 0} ",
	}, got); diff != "" {
		t.Error(diff)
	}
	want := service.Instances{
		Count: 1, Total: run.Size{CPU: 8192, Memory: 16384, GPU: 4}, Free: run.Size{CPU: 4096, Memory: 8192}, Others: run.Size{CPU: 1024, Memory: 2048, GPU: 1},
	}
	if got := overview.Clusters[0].Instances; got == nil || *got != want {
		t.Errorf("the instances are %+v, want %+v", got, want)
	}
	if since := overview.WaitingSince.Sub(began); overview.Waiting != 700 || overview.Running != 5 || since < 0 || since > 2*time.Second {
		t.Errorf("in all: %+v", overview.Load)
	}
	if one, err := r.Service.Overview(t.Context(), "gpu"); err != nil || len(one.Clusters) != 1 || one.Running != 4 {
		t.Errorf("one cluster: %+v, %v", one, err)
	}
}

func TestOverviewGivesNoReasonForRunsThatHaveJustStarted(t *testing.T) {
	r := servicetest.New(t, nil)
	r.ECS.AddInstance("c", localecs.Resources{CPU: 4096, Memory: 16384})
	r.ECS.Script = func(*localecs.Task) localecs.Behaviour { return localecs.Behaviour{Forever: true} }
	const where = `"cluster": "c", "launchType": "EC2", `
	r.Submit(jobs(1, "giant", where+`"cpu": 16384`)...)
	r.Pass(10 * time.Second)
	r.Submit(jobs(1, "array", where+`"count": 3`)...)
	looks := 0
	for range 20 {
		r.Pass(time.Second / 2)
		overview, err := r.Service.Overview(t.Context(), "")
		r.Must(err)
		share := overview.Clusters[0].Shares[0]
		if share.Waiting != 1 {
			continue
		}
		looks++
		if len(share.Waits) != 1 || share.Waits[0].Cause != run.CauseTooLarge {
			t.Fatalf("only the giant waits, but the reasons are %+v", share.Waits)
		}
	}
	if looks == 0 {
		t.Error("the array's members never started")
	}
}

func TestOverviewReadsLittleOfManyClusters(t *testing.T) {
	r := servicetest.New(t, nil)
	for i := range 60 {
		name := fmt.Sprint("c", i)
		r.ECS.AddInstance(name, localecs.Resources{CPU: 128, Memory: 128})
		r.Submit(jobs(1, name, fmt.Sprintf(`"cluster": %q`, name))...)
		r.Pass(time.Second / 2)
	}
	r.Pass(15 * time.Second)
	clear(r.Made)
	overview, err := r.Service.Overview(t.Context(), "")
	r.Must(err)
	calls := 0
	for _, n := range r.Made {
		calls += n
	}
	if len(overview.Clusters) != 60 || overview.Waiting != 60 || calls > 40 {
		t.Errorf("%d clusters with %d waiting took %v", len(overview.Clusters), overview.Waiting, r.Made)
	}
}
