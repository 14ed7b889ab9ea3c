package sched

import (
	"testing"
	"time"
)

// scaling puts a pool under the provider "asg", which runs have waited for since a while.
func scaling(wantedFor time.Duration, handed ...job) func(*pool) {
	return func(p *pool) {
		p.Cluster.Providers = Providers{Default: []string{"asg"}, Scaling: []string{"asg", "gpu"}}
		instances := 0
		for i := range p.Cluster.Instances {
			if p.Cluster.Instances[i].Provider == "" {
				p.Cluster.Instances[i].Provider = "asg"
				p.Cluster.Instances[i].RegisteredAt = now.Add(-time.Minute)
				instances++
			}
		}
		p.running = append(p.running, inECS(handed...)...)
		if wantedFor > 0 {
			p.Memory.Growth = map[string]Growth{"asg": {WantedSince: now.Add(-wantedFor), AskedAt: now, Instances: instances}}
		}
	}
}

func TestManagedScalingGetsAWindow(t *testing.T) {
	r := job{id: "r", size: slots(1)}
	handed := job{id: "handed", size: slots(1), waited: time.Minute}
	onGPUs := job{id: "train", size: withGPUs(slots(1), 1), provider: "gpu", waited: time.Minute}
	check(t, []rule{
		{name: "from zero, one task asks for an instance", pool: on(nil, many(5, r)...).with(scaling(0)), launches: "r1+"},
		{name: "free room is used, and one task asks for more", pool: on([]Instance{instance("a", 1, 4)}, many(5, r)...).with(scaling(0)), launches: "r1@a r2+"},
		{name: "no second one joins it", pool: on(full(1), many(5, r)...).with(scaling(time.Hour, handed)), waits: map[string]string{"r1": "Full"}},
		{name: "but a higher priority does", pool: on(full(1), job{id: "urgent", size: slots(1), priority: 1}, r).with(scaling(time.Hour, handed)), launches: "urgent+"},
		{
			name:     "a size that no instance takes gets one place, and blocks no other",
			pool:     on(full(1), append(many(9, job{id: "huge", size: slots(5), waited: time.Hour}), many(3, r)...)...).with(scaling(0)),
			launches: "huge1+ r1+",
		},
		{
			name: "each provider has a window of its own",
			pool: on([]Instance{gpuInstance("g", 12, 0), instance("a", 0, 4)}, r).
				with(func(p *pool) { p.Cluster.Instances[0].Provider = "gpu" }, scaling(time.Hour, onGPUs)),
			launches: "r+",
		},
		{name: "once it has stopped growing, the rest come back", pool: on(full(1), r).with(scaling(time.Hour, many(4, handed)...)), withdraws: "handed3 handed4"},
	})
}

func TestAProviderThatHasStoppedGrowingIsPlannedAsFixed(t *testing.T) {
	handed := job{id: "handed", size: slots(1), waited: time.Minute}
	dask := job{id: "dask", size: slots(1), workers: 4, workerSize: slots(1), waited: time.Minute}
	check(t, []rule{{
		name:     "during a hold, the task in ECS is the held run's own",
		pool:     behind(overdue).with(scaling(time.Hour, handed)),
		launches: "s1@a large+", holds: "large@b", withdraws: "handed",
	}, {
		name:     "a run whose task waits in ECS gets a hold too",
		pool:     behind().with(scaling(time.Hour, overdue)),
		launches: "s1@a", holds: "large@b",
	}, {
		name: "a multi-role run starts whole", pool: on([]Instance{instance("a", 4, 4), instance("b", 0, 4)}, dask).with(scaling(growthPause)),
		waits: map[string]string{"dask": "Full"},
	}, {
		name:     "no task asks for more while its workers' room is kept",
		pool:     on([]Instance{instance("a", 4, 4), instance("b", 1, 4)}, dask, job{id: "r", size: slots(1)}).with(scaling(growthPause)),
		launches: "dask@a [aaab]",
	}, {
		name: "a task that only asks for more is not its share's use",
		pool: on([]Instance{instance("a", 1, 4)}, job{id: "ml", share: "ml", size: slots(1)}, job{id: "etl", share: "etl", size: slots(1)}).with(
			runningOnly(running("a", "ml", slots(1), 0), running("a", "etl", slots(2), 0)),
			scaling(time.Hour, job{id: "huge", share: "ml", size: slots(9)})),
		launches: "ml@a etl+",
	}, {
		name: "until then it assembles, since its workers may bring instances", pool: on([]Instance{instance("a", 4, 4)}, dask).with(scaling(time.Minute)),
		launches: "dask@a",
	}})
}

func TestAProvidersMaximumOutlastsAShortBreakInTheBacklog(t *testing.T) {
	for name, c := range map[string]struct {
		wantedFor, breakFor time.Duration
		remembered          bool
	}{
		"a short break":     {growthPause, maximumMemory, true},
		"a long one":        {growthPause, maximumMemory + time.Second, false},
		"it may still grow": {growthPause - time.Second, time.Second, false},
	} {
		idle := on(full(1)).with(scaling(c.wantedFor))
		first, _ := idle.decide()
		idle.Memory = first.Memory
		idle.Now = now.Add(c.breakFor)
		second, _ := idle.decide()
		if _, remembered := second.Memory.Growth["asg"]; remembered != c.remembered {
			t.Errorf("%s: it remembers %+v", name, second.Memory.Growth)
		}
	}
}

func TestTheWindowIsWideOnlyWhileTheProviderGrows(t *testing.T) {
	for had, want := range map[int]int{1: 390, 2: 0} {
		p := on(full(2), many(600, job{id: "r", size: slots(1)})...).with(scaling(time.Hour, many(10, job{id: "handed", size: slots(1), waited: time.Minute})...))
		p.Memory.Growth["asg"] = Growth{WantedSince: now.Add(-time.Hour), AskedAt: now, Instances: had}
		p.page = 100
		if d, _ := p.decide(); len(d.Launches) != want {
			t.Errorf("with 10 tasks in ECS, a provider that went from %d instances to 2 gets %d more, want %d", had, len(d.Launches), want)
		}
	}
}

func TestATaskIsSteeredOnlyWhereThatIsHarmless(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*pool)
		want   bool
	}{
		"at its maximum":    {func(*pool) {}, true},
		"while it grows":    {func(p *pool) { p.Memory.Growth["asg"] = Growth{WantedSince: now - 1} }, false},
		"Managed Instances": {func(p *pool) { p.Cluster.Providers.Managed = []string{"asg"} }, false},
		"with holds off":    {func(p *pool) { p.ReserveAfter = 0 }, false},
	} {
		d, _ := on([]Instance{instance("a", 1, 4)}, job{id: "r", size: slots(1)}).with(scaling(time.Hour), c.change).decide()
		if got := d.Launches[0].Tasks[0].Steer; got != c.want {
			t.Errorf("%s, it is steered: %v", name, got)
		}
	}
}

func TestAHoldOutlastsTheWithdrawalOfItsRunsTask(t *testing.T) {
	hold := holdFor(overdue, "a", time.Minute)
	hold.OutOfQueue = true
	withdrawn := inECS(overdue)[0]
	withdrawn.Unplaced = nil
	placed := running("a", "", overdue.size, 0)
	placed.Key = withdrawn.Key
	waiting := on(full(1), job{id: "r", size: slots(1)}).with(holding(hold))
	check(t, []rule{
		{name: "while it stops", pool: waiting.with(runningOnly(withdrawn), scaling(time.Hour)), holds: "large@a"},
		{name: "but not its placement", pool: waiting.with(runningOnly(placed), scaling(time.Hour)), launches: "r+"},
	})
}
