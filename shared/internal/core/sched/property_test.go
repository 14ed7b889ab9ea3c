package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
)

// history plays a pool through time, with no latency: runs arrive, and hold their
// room for a while. It checks each decision before it carries that out.
type history struct {
	*testing.T
	random *rand.Rand
	pool
	// lasts returns how long a run takes.
	lasts func(job) time.Duration
	// leaders are the gangs whose workers have yet to ask for their room.
	leaders []job
	endsAt  map[run.Key]run.Instant
	// blockers has, for each hold in force against all, the runs that may delay it.
	blockers map[run.Key]blockers
	sizes    []run.Size
	drawn    int
}

type blockers struct {
	since run.Instant
	runs  map[run.Key]bool
}

func emptyHistory(t *testing.T, instances []Instance) *history {
	h := &history{T: t, pool: on(instances), endsAt: map[run.Key]run.Instant{}, blockers: map[run.Key]blockers{}}
	h.Now = now
	return h
}

func newHistory(t *testing.T, seed uint64) *history {
	random := rand.New(rand.NewPCG(seed, 0))
	kinds := []run.Size{slots(4 + random.IntN(5)), withGPUs(slots(8), 2*random.IntN(3))}
	var instances []Instance
	for i := range 1 + random.IntN(9) {
		size := kinds[random.IntN(len(kinds))]
		id := fmt.Sprint("i", i)
		instances = append(instances, Instance{ID: id, EC2ID: id, Registered: size, Free: size})
	}
	h := emptyHistory(t, instances)
	h.random = random
	h.page = 1 + random.IntN(8)
	h.Shares = run.Shares{"ml": {Weight: 1 + random.IntN(4)}}
	h.lasts = func(job) time.Duration { return time.Duration(5+random.IntN(25)) * time.Minute }
	for range 2 + random.IntN(5) {
		h.sizes = append(h.sizes, run.Size{CPU: 512 << random.IntN(5), Memory: 1024 << random.IntN(4), GPU: random.IntN(6) / 4})
	}
	return h
}

func (h *history) anySize() run.Size { return h.sizes[h.random.IntN(len(h.sizes))] }

func (h *history) arrive(j job) {
	h.drawn++
	j.id = fmt.Sprint("r", h.drawn)
	j.share = []string{"", "ml", "etl"}[h.random.IntN(3)]
	j.waited = now.Since(h.Now)
	if j.workers == 0 && h.random.IntN(2) == 0 {
		j.timeout = time.Duration(2+h.random.IntN(40)) * time.Minute
	}
	h.jobs = append(h.jobs, j)
}

func (h *history) drawJob() job {
	j := job{size: h.anySize()}
	if h.random.IntN(8) == 0 {
		j.workers = 1 + h.random.IntN(6)
		j.workerSize = h.anySize()
	}
	return j
}

func (h *history) instance(id string) *Instance {
	at := slices.IndexFunc(h.Cluster.Instances, func(i Instance) bool { return i.ID == id })
	return &h.Cluster.Instances[at]
}

// endRuns frees the room of the runs that are due.
func (h *history) endRuns() {
	var left []Running
	for _, r := range h.running {
		if end, ends := h.endsAt[r.Key]; !ends || end > h.Now {
			left = append(left, r)
			continue
		}
		for _, placed := range r.On {
			instance := h.instance(placed.Instance)
			instance.Free = instance.Free.Plus(placed.Size, 1)
			instance.Tasks--
		}
	}
	h.running = left
}

// step lets a minute pass, in which the leaders start.
func (h *history) step() {
	h.Now = h.Now.Add(time.Minute)
	h.endRuns()
	h.leadersStart()
	var launches []Launch
	for round := 0; ; round++ {
		d := h.decideAndCheck()
		h.carryOut(d)
		launches = append(launches, d.Launches...)
		if !d.Again {
			break
		}
		if round == 5 {
			h.Fatal("the plan does not settle")
		}
	}
	h.everyWorkerStarted()
	h.nothingIdles()
	h.holdsKeepTheirBound(launches)
}

func (h *history) decideAndCheck() Decision {
	before := slices.Clone(h.Cluster.Instances)
	d, _ := h.decide()
	if !slices.EqualFunc(before, h.Cluster.Instances, func(a, b Instance) bool { return a.Free == b.Free && a.Tasks == b.Tasks }) {
		h.Fatal("the decision changed its snapshot")
	}
	whole, _ := h.with(func(p *pool) { p.page = len(p.jobs) + 1 }).decide()
	if launched(whole) != launched(d) {
		h.Fatalf("reading %d runs at a time launches %q, and reading all %q", h.page, launched(d), launched(whole))
	}
	return d
}

func (h *history) leadersStart() {
	for _, j := range h.leaders {
		j.assembling = true
		h.jobs = append(h.jobs, j)
	}
	h.leaders = nil
}

func (h *history) carryOut(d Decision) {
	h.Memory = d.Memory
	for _, launch := range d.Launches {
		if len(launch.Tasks[0].Instances) > 0 { // else it doubts the instances, and ECS says no
			h.start(launch)
			h.Memory = h.Memory.Launched(launch, launch.Tasks, h.Now)
		}
	}
}

func (h *history) start(launch Launch) {
	key := launch.Run.Key
	at := slices.IndexFunc(h.jobs, func(j job) bool { return j.id == string(key) })
	if at < 0 {
		h.Fatalf("%s is launched twice", key)
	}
	j := h.jobs[at]
	h.jobs = slices.Delete(h.jobs, at, at+1)
	if !j.assembling {
		if launch.size() != j.total() {
			h.Fatalf("%s needs %v, and gets %v", key, j.total(), launch.size())
		}
		h.running = append(h.running, Running{Key: key, Use: run.Use{Share: j.shareName(), Size: j.total(), Since: h.Now, WasHeld: launch.WasHeld}})
	}
	r := &h.running[slices.IndexFunc(h.running, func(r Running) bool { return r.Key == key })]
	for _, task := range launch.Tasks {
		instance := h.instance(task.Instances[0].ID)
		if !instance.Free.Covers(task.Size) {
			h.Fatalf("%s needs %v, and %s has %v", key, task.Size, instance.ID, instance.Free)
		}
		instance.Free = instance.Free.Plus(task.Size, -1)
		instance.Tasks++
		r.On = append(r.On, run.InstanceUse{Instance: instance.ID, Size: task.Size})
	}
	if j.workers > 0 && !j.assembling {
		h.leaders = append(h.leaders, j)
		return
	}
	h.endsAt[key] = h.Now.Add(h.lasts(j))
	if j.timeout > 0 {
		r.EndsBy = h.Now.Add(j.timeout)
		h.endsAt[key] = min(h.endsAt[key], r.EndsBy)
	}
}

func (h *history) everyWorkerStarted() {
	if at := slices.IndexFunc(h.jobs, func(j job) bool { return j.assembling }); at >= 0 {
		h.Fatalf("the workers of %s found their room taken", h.jobs[at].id)
	}
}

func (h *history) nothingIdles() {
	for _, instance := range h.Cluster.Instances {
		free := instance.Free
		for _, hold := range slices.Concat(h.Memory.Holds, h.Memory.Kept) {
			free = free.Plus(hold.sizeOn(instance.EC2ID), -1)
		}
		for _, j := range h.jobs {
			if j.workers == 0 && free.Fits(j.size) > 0 {
				h.Fatalf("%s waits, although %s has room for it; the holds are %+v", j.id, instance.ID, h.Memory.Holds)
			}
		}
	}
}

// holdsKeepTheirBound checks that a held run starts once the tasks that were on its
// instances have ended, with those that may take its room: backfills and higher priorities.
func (h *history) holdsKeepTheirBound(launches []Launch) {
	known := h.blockers
	h.blockers = map[run.Key]blockers{}
	for _, hold := range h.Memory.Holds {
		if h.Now.Since(hold.Run.WaitingSince) < reserveAfter {
			continue
		}
		b, wasInForce := known[hold.Run.Key]
		isNew := !wasInForce || b.since != hold.Since
		if isNew {
			b = blockers{since: hold.Since, runs: map[run.Key]bool{}}
		}
		for _, launch := range launches {
			backfills := launch.Run.Timeout > 0 && h.Now.Add(launch.Run.Timeout) <= hold.StartsBy
			if backfills || launch.Queue.Share == hold.Share && launch.Run.Priority > hold.Run.Priority {
				b.runs[launch.Run.Key] = true
			}
		}
		blocked := false
		for _, r := range h.running {
			b.runs[r.Key] = b.runs[r.Key] || isNew
			blocked = blocked || b.runs[r.Key] && h.isOn(r, hold.Instances())
		}
		if !blocked {
			h.Fatalf("%s still waits, although all has ended that was in the way of %+v", hold.Run.Key, hold)
		}
		h.blockers[hold.Run.Key] = b
	}
}

func (h *history) isOn(r Running, instances []string) bool {
	kept, _ := h.Memory.HoldOf(r.Key)
	return overlap(kept.Instances(), instances) ||
		slices.ContainsFunc(r.On, func(placed run.InstanceUse) bool { return slices.Contains(instances, placed.Instance) })
}

func forSeeds(t *testing.T, seeds uint64, play func(*history)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { play(newHistory(t, seed)) })
	}
}

func TestRunsStartWholeOverfillNothingAndLeaveNoRoomIdleOutsideAHold(t *testing.T) {
	holds := 0
	forSeeds(t, 80, func(h *history) {
		for range 90 {
			for range min(h.random.IntN(4), 30-len(h.jobs)) {
				j := h.drawJob()
				j.priority = h.random.IntN(8) / 6
				h.arrive(j)
			}
			h.step()
			holds += len(h.blockers)
		}
	})
	if holds < 1000 {
		t.Errorf("the bound was checked only %d times", holds)
	}
}

// Small runs of every share keep the instances full, so that a whole one is never
// free by chance.
func TestNoRunThatCanFitWaitsForEver(t *testing.T) {
	forSeeds(t, 30, func(h *history) {
		keepBusy := func() {
			for len(h.jobs) < 40 {
				h.arrive(job{size: slots(1)})
			}
			h.step()
		}
		for range 20 {
			keepBusy()
		}
		for _, j := range []job{{size: h.Cluster.Instances[0].Registered}, h.drawJob(), h.drawJob(), {size: slots(1), workers: 3, workerSize: slots(2)}} {
			queue := j.queue()
			if ObstacleTo(queue.Needs(), *h.Cluster, h.running) == nil {
				h.arrive(j)
			}
		}
		waiting := slices.Clone(h.jobs)
		for minutes := 0; len(waiting) > 0; minutes++ {
			if minutes == 8*60 {
				h.Fatalf("after 8 hours, %+v still wait", waiting)
			}
			keepBusy()
			waiting = slices.DeleteFunc(waiting, func(j job) bool { return !slices.Contains(h.jobs, j) })
		}
	})
}
