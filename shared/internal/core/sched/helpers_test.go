package sched

import (
	"fmt"
	"slices"
	"time"

	"ecsq/shared/internal/core/run"
)

const now = run.Instant(1_800_000_000_000)

// slots returns the size of so many tasks of 1 vCPU and 2 GiB.
func slots(n int) run.Size { return run.Size{CPU: n * 1024, Memory: n * 2048} }

func instance(id string, free, registered int) Instance {
	return Instance{ID: id, Free: slots(free), Registered: slots(registered), Tasks: registered - free}
}

// job is a waiting run.
type job struct {
	id       string
	size     run.Size
	share    string
	priority int
	waited   time.Duration
	timeout  time.Duration
	limit    int
	tasks    int
	atLimit  bool
}

func (j job) entry() run.QueueEntry {
	since := now.Add(-j.waited)
	return run.QueueEntry{Key: run.Key(j.id), SortKey: run.SortKey{Priority: j.priority, SubmittedAt: since, WaitingSince: since, Timeout: j.timeout, Tasks: j.tasks}}
}

func (j job) queue() run.Queue {
	q := run.Queue{Cluster: "batch", Share: run.Gauge{Share: j.share}.ShareName(), Size: j.size, RunSize: &j.size, HasTimeouts: j.timeout > 0}
	if j.limit > 0 {
		q.Semaphores = []run.Semaphore{{Kind: run.LimitSemaphore, Key: "db", Max: j.limit}}
	}
	q.ID = run.QueueID(fmt.Sprint(q.Share, q.Size, q.HasTimeouts, j.limit))
	return q
}

// many returns copies of a job, "id1" and so on, each a second younger than the last.
func many(n int, j job) []job {
	jobs := make([]job, n)
	for i := range jobs {
		jobs[i] = j
		jobs[i].id, jobs[i].waited = fmt.Sprint(j.id, i+1), j.waited+time.Duration(n-i)*time.Second
	}
	return jobs
}

// pool is the truth about a pool, of which a decision gets what it asks for.
type pool struct {
	Snapshot
	capacity Capacity
	jobs     []job
	active   []Active
	// held is the use of each kind of semaphore.
	held map[run.SemaphoreKind]run.Held
	// misses are by the id of a run of the queue.
	misses map[string]*Miss
	// page is how many more runs a read of a queue brings.
	page int
}

// decide answers the decision's needs as a pass does. It also returns the queues
// that it had to read.
func (p pool) decide() (decision Decision, read map[run.QueueID]bool) {
	s, entries := p.snapshot()
	read = map[run.QueueID]bool{}
	for range 10_000 {
		if decision = Decide(s); decision.Needs.Empty() {
			return decision, read
		}
		for _, q := range decision.Needs.MoreRuns {
			all, wanted := entries[q.ID], len(q.Runs)+max(p.page, 1)
			q.Runs, q.Complete, read[q.ID] = all[:min(wanted, len(all))], wanted > len(all), true
		}
		for _, semaphore := range decision.Needs.Semaphores {
			s.Held[semaphore.ID()] = p.held[semaphore.Kind]
		}
		if decision.Needs.Active {
			s.Active = &p.active
		}
	}
	panic("the decision's needs never end")
}

func (p pool) snapshot() (Snapshot, map[run.QueueID][]run.QueueEntry) {
	s, entries := p.Snapshot, map[run.QueueID][]run.QueueEntry{}
	s.Held = map[string]run.Held{}
	if s.Now == 0 {
		s.Now = now
	}
	if s.MaxLaunches == 0 {
		s.MaxLaunches = 1000
	}
	for _, j := range p.jobs {
		queue := j.queue()
		if entries[queue.ID] == nil {
			s.Queues = append(s.Queues, &Queue{Queue: queue, Capacity: p.capacity, Miss: p.misses[j.id], WasAtLimit: j.atLimit})
		}
		entries[queue.ID] = append(entries[queue.ID], j.entry())
	}
	for _, q := range s.Queues {
		slices.SortFunc(entries[q.ID], run.QueueEntry.Compare)
		q.Head = entries[q.ID][0]
	}
	return s, entries
}

// launched spells the launches: "run@instance", "run" where ECS is to find the
// room, and "run+" for a task that is to wait in ECS.
func launched(d Decision) []string {
	var spelt []string
	for _, launch := range d.Launches {
		text := string(launch.Run.Key)
		if len(launch.Instances) > 0 {
			text += "@" + launch.Instances[0].ID
		} else if launch.Demand {
			text += "+"
		}
		spelt = append(spelt, text)
	}
	return spelt
}

func running(instance, share string, size run.Size, endsIn time.Duration) Active {
	active := Active{Use: run.Use{Active: true, Share: run.Gauge{Share: share}.ShareName(), Size: size, Instance: instance}}
	if endsIn > 0 {
		active.EndsBy = now.Add(endsIn)
	}
	return active
}

func unplaced(jobs ...job) []Active {
	var tasks []Active
	for _, j := range jobs {
		tasks = append(tasks, Active{Key: run.Key(j.id), Use: run.Use{Share: run.DefaultShare, Size: j.size, Unplaced: j.entry().SortKey}})
	}
	return tasks
}
