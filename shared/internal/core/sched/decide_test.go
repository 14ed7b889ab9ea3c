package sched

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
)

const reserveAfter = 10 * time.Minute

// rule is one sentence of docs/scheduling.md, with an example.
type rule struct {
	name string
	pool pool
	// launches is as launched spells them; hold is "run@instance".
	launches, hold string
	// waits has the cause, or else the reason, of some runs' queues.
	waits map[string]string
}

func check(t *testing.T, rules []rule) {
	t.Helper()
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			d, _ := r.pool.decide()
			if got := strings.Join(launched(d), " "); got != r.launches {
				t.Errorf("launches %q, want %q", got, r.launches)
			}
			held := ""
			if hold := d.Memory.Hold; hold != nil {
				held = string(hold.Run.Key) + "@" + hold.Instance
			}
			if held != r.hold {
				t.Errorf("holds %q, want %q", held, r.hold)
			}
			for id, want := range r.waits {
				why := d.Waits[r.pool.jobs[slices.IndexFunc(r.pool.jobs, func(j job) bool { return j.id == id })].queue().ID]
				if got := cmp.Or(string(why.Cause), string(why.Reason)); got != want {
					t.Errorf("%s waits for %q (%s), want %q", id, got, why.Message, want)
				}
			}
		})
	}
}

func on(instances []Instance, jobs ...job) pool {
	return pool{Snapshot: Snapshot{ReserveAfter: reserveAfter, Instances: instances}, capacity: Fixed, jobs: jobs}
}

func (p pool) with(change func(*pool)) pool {
	change(&p)
	return p
}

func TestTheOrder(t *testing.T) {
	oneSlot, twoSlots := []Instance{instance("a", 1, 4)}, []Instance{instance("a", 2, 4)}
	check(t, []rule{{
		name:     "the older run goes first",
		pool:     on(oneSlot, job{id: "new", size: slots(1)}, job{id: "old", size: slots(1), waited: time.Second}),
		launches: "old@a", waits: map[string]string{"new": "Full"},
	}, {
		name:     "priority goes before age, whatever the sizes",
		pool:     on(twoSlots, job{id: "old", size: slots(1), waited: time.Minute}, job{id: "urgent", size: slots(2), priority: 1}),
		launches: "urgent@a",
	}, {
		name:     "a run takes the instance that it fits most tightly",
		pool:     on([]Instance{instance("empty", 4, 4), instance("tight", 1, 4)}, job{id: "small", size: slots(1), waited: time.Second}, job{id: "whole", size: slots(4)}),
		launches: "small@tight whole@empty",
	}, {
		name:     "room on two instances does not add up",
		pool:     on([]Instance{instance("a", 1, 4), instance("b", 1, 4)}, job{id: "double", size: slots(2)}),
		launches: "", waits: map[string]string{"double": "Full"},
	}, {
		name: "a GPU run needs a free GPU",
		pool: on([]Instance{instance("cpu", 4, 4), {ID: "gpu", Free: run.Size{CPU: 8192, Memory: 16384, GPU: 1}, Registered: run.Size{CPU: 8192, Memory: 16384, GPU: 1}}},
			many(2, job{id: "train", size: run.Size{CPU: 1024, Memory: 2048, GPU: 1}})...),
		launches: "train1@gpu", waits: map[string]string{"train2": "Full"},
	}, {
		name:     "a role's tasks go together, as far as there is room",
		pool:     on([]Instance{instance("a", 3, 4)}, job{id: "workers", size: slots(1), tasks: 5, waited: time.Second}, job{id: "later", size: slots(1)}),
		launches: "workers@a workers@a workers@a",
	}, {
		name:     "a decision is bounded",
		pool:     on([]Instance{instance("a", 4, 4)}, many(3, job{id: "r", size: slots(1)})...).with(func(p *pool) { p.MaxLaunches = 2 }),
		launches: "r1@a r2@a", waits: map[string]string{"r3": "Throttled"},
	}})
}

func TestWhyARunWaits(t *testing.T) {
	empty := []Instance{instance("a", 4, 4)}
	check(t, []rule{{
		name: "there is no instance", pool: on(nil, job{id: "r", size: slots(1)}), waits: map[string]string{"r": "NoInstances"},
	}, {
		name:     "a run that can never fit holds nothing and blocks nobody",
		pool:     on(empty, job{id: "huge", size: slots(5), priority: 9, waited: time.Hour}, job{id: "small", size: slots(1)}),
		launches: "small@a", waits: map[string]string{"huge": "TooLarge"},
	}, {
		name:     "a limit counts the launches of the decision itself",
		pool:     on(empty, append(many(3, job{id: "db", size: slots(1), limit: 3}), job{id: "free", size: slots(1)})...).with(func(p *pool) { p.held = map[run.SemaphoreKind]run.Held{run.LimitSemaphore: {Runs: 1}} }),
		launches: "db1@a db2@a free@a", waits: map[string]string{"db3": "Limit"},
	}, {
		name: "a limit that still binds stays the reason on a full pool",
		pool: on([]Instance{instance("a", 0, 4)}, job{id: "bound", size: slots(1), limit: 1, atLimit: true}, job{id: "freed", size: slots(1), limit: 2, atLimit: true}).with(func(p *pool) {
			p.held = map[run.SemaphoreKind]run.Held{run.LimitSemaphore: {Runs: 1}}
		}),
		waits: map[string]string{"bound": "Limit", "freed": "Full"},
	}, {
		name:     "a paused share waits, and no other",
		pool:     on(empty, job{id: "ml", share: "ml", size: slots(1)}, job{id: "etl", share: "etl", size: slots(1)}).with(func(p *pool) { p.Pauses = run.Pauses{}.Begin(run.Scope{Share: "ml"}, now) }),
		launches: "etl@a", waits: map[string]string{"ml": "Paused"},
	}})
}

func TestRoomIsHeldForALargeRun(t *testing.T) {
	instances := []Instance{instance("a", 1, 4), instance("b", 2, 4)}
	small := many(3, job{id: "s", size: slots(1)})
	behind := func(large job) pool { return on(instances, append([]job{large}, small...)...) }
	overdue := job{id: "large", size: slots(4), waited: reserveAfter}
	heldSince := func(ago time.Duration, tried ...string) func(*pool) {
		return func(p *pool) {
			p.Memory.Hold = &Hold{Run: overdue.entry(), Share: run.DefaultShare, Instance: "a", Since: now.Add(-ago), Tried: tried}
		}
	}
	check(t, []rule{{
		name: "at first, later runs go by", pool: behind(job{id: "large", size: slots(4), waited: time.Minute}),
		launches: "s1@a s2@b s3@b", waits: map[string]string{"large": "Full"},
	}, {
		name: "after ReserveAfter, the instance closest to having room is held", pool: behind(overdue),
		launches: "s1@a", hold: "large@b", waits: map[string]string{"large": "Full", "s2": "Reserved"},
	}, {
		name: "it is chosen then, although no smaller run could start yet", pool: on([]Instance{instance("a", 0, 4)}, overdue, small[0]),
		hold: "large@a",
	}, {
		name: "but not where only runs as large wait", pool: on([]Instance{instance("a", 0, 4)}, overdue, job{id: "next", size: slots(4)}),
	}, {
		name: "against lower priorities it is held at once", pool: behind(job{id: "large", size: slots(4), priority: 1}),
		launches: "s1@a", hold: "large@b",
	}, {
		name: "with ReserveAfter 0 nothing is held", pool: behind(overdue).with(func(p *pool) { p.ReserveAfter = 0 }),
		launches: "s1@a s2@b s3@b",
	}, {
		name:     "a pool has one hold",
		pool:     on(instances, overdue, job{id: "next", size: slots(3), waited: reserveAfter - 1*time.Second}, small[0], small[1]),
		launches: "s1@a", hold: "large@b",
	}, {
		name: "nothing is held for a run at its limit",
		pool: behind(job{id: "large", size: slots(4), waited: time.Hour, limit: 1}).with(func(p *pool) {
			p.held = map[run.SemaphoreKind]run.Held{run.LimitSemaphore: {Runs: 1}}
		}),
		launches: "s1@a s2@b s3@b", waits: map[string]string{"large": "Limit"},
	}, {
		name: "a hold stays on its instance", pool: behind(overdue).with(heldSince(time.Hour)),
		launches: "s1@b s2@b", hold: "large@a",
	}, {
		name: "it moves when the instance has not drained in two hours", pool: behind(overdue).with(heldSince(2 * time.Hour)),
		launches: "s1@a", hold: "large@b",
	}, {
		name: "after a move it stays twice as long", pool: behind(overdue).with(heldSince(3*time.Hour, "b")),
		launches: "s1@b s2@b", hold: "large@a",
	}, {
		name:     "it ends when the run fits",
		pool:     on([]Instance{instance("a", 4, 4)}, overdue, small[0]).with(heldSince(time.Hour)),
		launches: "large@a",
	}, {
		name: "another share can't take the instance once it has drained",
		pool: on([]Instance{instance("a", 4, 4)}, overdue, job{id: "newcomer", share: "etl", size: slots(1)}).with(heldSince(time.Hour)).with(func(p *pool) {
			p.active = []Active{running("b", "", slots(4), 0)}
		}),
		launches: "large@a",
	}})
}

func TestBackfill(t *testing.T) {
	behindAHold := func(endsIn time.Duration, jobs ...job) pool {
		return on([]Instance{instance("a", 2, 4)}, append(jobs, job{id: "large", size: slots(4), waited: time.Hour})...).with(func(p *pool) {
			p.active = []Active{running("a", "", slots(1), time.Minute), running("a", "", slots(1), endsIn)}
		})
	}
	short, long := job{id: "short", size: slots(1), timeout: 10 * time.Minute}, job{id: "long", size: slots(1), timeout: time.Hour, waited: time.Minute}
	check(t, []rule{
		{name: "a run that ends before the room is ready may use it", pool: behindAHold(30*time.Minute, short, long), launches: "short@a", hold: "large@a"},
		{name: "one that may end later may not", pool: behindAHold(9*time.Minute, short), hold: "large@a", waits: map[string]string{"short": "Reserved"}},
		{name: "nor one with no timeout", pool: behindAHold(30*time.Minute, job{id: "open", size: slots(1)}), hold: "large@a"},
		{name: "nor any, if a task there has no timeout", pool: behindAHold(0, short), hold: "large@a"},
	})
}

func TestShares(t *testing.T) {
	ml, etl := job{id: "ml", share: "ml", size: slots(1), waited: time.Minute}, job{id: "etl", share: "etl", size: slots(1)}
	both := func(free int) pool {
		return on([]Instance{instance("a", free, 8)}, append(many(8, ml), many(8, etl)...)...)
	}
	capped := func(share run.Share, held run.Held) pool {
		return on([]Instance{instance("a", 8, 8)}, append(many(4, ml), etl)...).with(func(p *pool) {
			p.Shares, p.held = run.Shares{"ml": share}, map[run.SemaphoreKind]run.Held{run.ShareSemaphore: held}
		})
	}
	check(t, []rule{{
		name: "equal shares take turns", pool: both(4), launches: "ml1@a etl1@a ml2@a etl2@a",
	}, {
		name: "weights divide the room", pool: both(8).with(func(p *pool) { p.Shares = run.Shares{"ml": {Weight: 3}} }),
		launches: "ml1@a etl1@a ml2@a ml3@a ml4@a etl2@a ml5@a ml6@a",
	}, {
		name: "a newcomer gets the next free room", pool: both(1).with(func(p *pool) { p.active = []Active{running("a", "ml", slots(7), 0)} }),
		launches: "etl1@a",
	}, {
		name: "past use counts",
		pool: both(2).with(func(p *pool) { p.Memory = Memory{UsageAt: now, Usage: map[string]Usage{"ml": {Average: 0.5}}} }), launches: "etl1@a etl2@a",
	}, {
		name: "and fades",
		pool: both(2).with(func(p *pool) {
			p.Memory = Memory{UsageAt: now.Add(-3 * usageHalfLife), Usage: map[string]Usage{"ml": {Average: 0.5}}}
		}),
		launches: "etl1@a ml1@a",
	}, {
		name: "use is of the scarcest resource",
		pool: both(1).with(func(p *pool) {
			p.Instances[0].Registered.GPU = 2
			p.active = []Active{running("a", "ml", run.Size{CPU: 1024, GPU: 2}, 0), running("a", "etl", slots(6), 0)}
		}),
		launches: "etl1@a",
	}, {
		name: "priority does not cross shares",
		pool: on([]Instance{instance("a", 1, 8)}, job{id: "ml", share: "ml", size: slots(1), priority: 100}, etl).with(func(p *pool) {
			p.active = []Active{running("a", "ml", slots(7), 0)}
		}),
		launches: "etl@a",
	}, {
		name: "a share that is alone takes all", pool: on([]Instance{instance("a", 3, 8)}, many(4, ml)...), launches: "ml1@a ml2@a ml3@a",
	}, {
		name: "a cap on runs", pool: capped(run.Share{MaxRunning: 3}, run.Held{Runs: 1}), launches: "ml1@a etl@a ml2@a", waits: map[string]string{"ml3": "Limit"},
	}, {
		name: "a cap on CPU", pool: capped(run.Share{MaxCPU: 3072}, run.Held{Runs: 1, Size: slots(2)}), launches: "ml1@a etl@a", waits: map[string]string{"ml2": "Limit"},
	}})
}

func TestAMissHoldsItsQueueBack(t *testing.T) {
	quota := run.Wait{Reason: run.NoCapacity, Cause: run.CauseQuota}
	onFargate := func(miss *Miss, freed int) pool {
		return pool{Snapshot: Snapshot{Freed: freed}, jobs: many(3, job{id: "r", size: slots(1)}), misses: map[string]*Miss{"r1": miss}}
	}
	refusedBy := func(instances ...Instance) pool {
		miss := &Miss{Wait: run.Wait{Reason: run.NoCapacity, Cause: run.CauseConstraint}, RetryAt: now + 1, Probes: 1, MaxTasks: map[string]int{"a": 2}}
		return on(instances, job{id: "r", size: slots(1)}).with(func(p *pool) { p.misses = map[string]*Miss{"r": miss} })
	}
	check(t, []rule{
		{name: "with no miss, Fargate gets every run", pool: onFargate(nil, 0), launches: "r1 r2 r3"},
		{name: "after one, none", pool: onFargate(&Miss{Wait: quota, RetryAt: now + 1, Probes: 1}, 0), waits: map[string]string{"r1": "Quota"}},
		{name: "but one for each task that stops", pool: onFargate(&Miss{Wait: quota, RetryAt: now + 1, Probes: 1}, 2), launches: "r1 r2"},
		{name: "a stop does nothing for a throttle", pool: onFargate(&Miss{Wait: run.WaitForRateLimit, RetryAt: now + 1, Probes: 1}, 2)},
		{name: "after the backoff, one run tries", pool: onFargate(&Miss{Wait: quota, RetryAt: now, Probes: 1}, 0), launches: "r1"},
		{name: "an instance that refused is not asked again", pool: refusedBy(instance("a", 2, 4)), waits: map[string]string{"r": "Constraint"}},
		{name: "until it has fewer tasks", pool: refusedBy(instance("a", 3, 4)), launches: "r@a"},
		{name: "and the others still are", pool: refusedBy(instance("a", 2, 4), instance("b", 4, 4)), launches: "r@b"},
		{
			name:     "every 15 minutes ECS judges a run that seems not to fit",
			pool:     on([]Instance{instance("a", 0, 4)}, many(2, job{id: "r", size: slots(1)})...).with(func(p *pool) { p.Memory.DoubtedAt = now.Add(-doubtEvery) }),
			launches: "r1",
		},
	})
}

func scaling(instances []Instance, inECS []Active, jobs ...job) pool {
	return on(instances, jobs...).with(func(p *pool) { p.capacity, p.active = Scaling, inECS })
}

func TestManagedScalingGetsAWindow(t *testing.T) {
	full := []Instance{instance("a", 0, 4)}
	r, handed := job{id: "r", size: slots(1)}, job{id: "handed", size: slots(1), waited: time.Hour}
	check(t, []rule{
		{name: "from zero, one task asks for an instance", pool: scaling(nil, nil, many(5, r)...), launches: "r1+"},
		{name: "free room is used, and two tasks ask for more", pool: scaling([]Instance{instance("a", 1, 4)}, nil, many(5, r)...), launches: "r1@a r2+ r3+"},
		{name: "the window is refilled only when it is empty", pool: scaling(full, unplaced(handed), many(5, r)...), waits: map[string]string{"r1": "Full"}},
		{name: "a higher priority goes at once", pool: scaling(full, unplaced(handed), job{id: "urgent", size: slots(1), priority: 1}, r), launches: "urgent+"},
		{name: "room that ECS is about to fill is not free", pool: scaling([]Instance{instance("a", 1, 4)}, unplaced(many(2, handed)...), r)},
		{
			name: "a size that no instance takes gets one place, and blocks no other",
			pool: scaling(full, nil, append(many(9, job{id: "huge", size: slots(5), waited: time.Hour}), many(3, r)...)...), launches: "huge1+ r1+ r2+",
		},
	})
}

func TestTheWindowIsWideOnlyWhileTheClusterGrows(t *testing.T) {
	joinedAgo := func(ago time.Duration, inECS int) Decision {
		p := scaling([]Instance{instance("a", 0, 4)}, unplaced(many(inECS, job{id: "handed", size: slots(1), waited: time.Hour})...), many(600, job{id: "r", size: slots(1)})...)
		p.Instances[0].RegisteredAt, p.Memory.DemandSince, p.page = now.Add(-ago), now.Add(-time.Hour), 100
		d, _ := p.decide()
		return d
	}
	if d := joinedAgo(time.Minute, 10); len(d.Launches) != 390 || d.Withdraw != nil {
		t.Errorf("a growing cluster with 10 tasks in ECS gets %d more and gives back %v, want 390 and none", len(d.Launches), d.Withdraw)
	}
	if d := joinedAgo(growthPause, 8); len(d.Launches) != 0 || !slices.Equal(d.Withdraw, []run.Key{"handed7", "handed8"}) {
		t.Errorf("one that has stopped gets %d more and gives back %v, want none and its two youngest", len(d.Launches), d.Withdraw)
	}
}

func TestOnlyTheQueuesThatGetRoomAreRead(t *testing.T) {
	var jobs []job
	for i := range 500 {
		jobs = append(jobs, job{id: "r" + strings.Repeat("'", i), size: run.Size{CPU: 1024, Memory: 2048 - i}, waited: time.Duration(i) * time.Second})
	}
	for free := range 3 {
		if d, read := on([]Instance{instance("a", free, 4)}, jobs...).decide(); len(d.Launches) != free || len(read) != free {
			t.Errorf("%d free slots and 500 sizes: %d launches, %d queues read", free, len(d.Launches), len(read))
		}
	}
}

func TestAPoolIsWokenOnlyForRoomThatARunCanUse(t *testing.T) {
	d, _ := on([]Instance{instance("a", 0, 4)}, job{id: "double", size: slots(2)}, job{id: "triple", size: slots(3)}).decide()
	state, _ := PoolState{}.After(Pass{Last: d}, now)
	if state.Wants(slots(1), now) || !state.Wants(slots(2), now) {
		t.Errorf("runs of 2 and 3 slots wake for %v", state.WakeFor)
	}
}

func TestAPoolThatEventsWakeInVainIgnoresThemUntilItsNextLook(t *testing.T) {
	fruitless := Pass{ForRoom: true, Last: Decision{WakeFor: []run.Size{slots(1)}}}
	state, at := PoolState{WakeFor: fruitless.Last.WakeFor}, now
	for range fruitlessPasses {
		if !state.Wants(slots(1), at) {
			t.Fatal("it ignores events too soon")
		}
		at = at.Add(100 * time.Millisecond)
		state, _ = state.After(fruitless, at)
	}
	if state.Wants(slots(1), at) || !state.Wants(slots(1), state.NextLook) || state.NextLook.Since(at) > quietTime {
		t.Errorf("quiet for %v, with a look in %v", state.QuietUntil.Since(at), state.NextLook.Since(at))
	}
}
