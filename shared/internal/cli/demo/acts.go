package demo

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

func fullCluster(s *stage) error {
	const (
		runs  = 200
		slots = 20
	)
	s.AddSlots("batch", slots)
	ids, err := s.sendSmall(runs)
	if err != nil {
		return err
	}
	allEnded := func() bool { return s.countEnded() == runs }
	progress := func() string { return s.drawProgress(runs) }
	if err := s.until(allEnded, progress); err != nil {
		return err
	}
	s.say("%d of %d have ended", s.countEnded(), runs)
	s.checkOnceEach(ids)
	s.checkClean()
	s.measureWaits(runs)
	return nil
}

func (s *stage) drawProgress(runs int) string {
	const width = 20
	done := s.countEnded() * width / runs
	bar := strings.Repeat("#", done) + strings.Repeat(".", width-done)
	running := s.count(run.Starting, run.Running, run.Stopping)
	return fmt.Sprintf("[%s] %3d waiting %2d running %3d ended", bar, s.count(run.Waiting), running, s.countEnded())
}

const (
	smallRequest = `{"id": %q, "cluster": "batch", "taskDefinition": "etl", "command": ["sleep", "%d"]}`
	largeRequest = `{"id": %q, "cluster": "batch", "taskDefinition": "etl", "cpu": %d, "priority": 1, "command": ["sleep", "60"]}`
)

// sendSmall sends runs that each take a slot for 30 to 90 seconds.
func (s *stage) sendSmall(runs int) ([]string, error) {
	if err := s.AddDefinition("etl", 0); err != nil {
		return nil, err
	}
	ids := make([]string, runs)
	bodies := make([]string, runs)
	for i := range runs {
		ids[i] = fmt.Sprint("etl-", i)
		seconds := 30 + s.Random.IntN(61)
		bodies[i] = fmt.Sprintf(smallRequest, ids[i], seconds)
	}
	return ids, s.submit(bodies...)
}

func largeRun(s *stage) error {
	const (
		id    = "report"
		small = 100
		slots = 8
	)
	instances := []string{s.AddSlots("batch", slots), s.AddSlots("batch", slots)}
	ids, err := s.sendSmall(small)
	if err != nil {
		return err
	}
	s.Pass(20 * time.Second)
	progress := func() string {
		var bars []string
		for _, instance := range instances {
			bars = append(bars, s.drawInstance(instance, slots))
		}
		return fmt.Sprintf("%s %3d waiting", strings.Join(bars, " "), s.count(run.Waiting))
	}
	if err := s.submit(fmt.Sprintf(largeRequest, id, slots*sandbox.Slot.CPU)); err != nil {
		return err
	}
	s.say("%s; %s is sent", progress(), id)
	started := func() bool { return !s.latest[id].StartedAt.IsZero() }
	if err := s.until(started, progress); err != nil {
		return err
	}
	s.say("%s; %s is %s", progress(), id, s.latest[id].Status)
	passed := small + 1 - len(s.ECS.Tasks())
	allEnded := func() bool { return s.countEnded() > small }
	if err := s.until(allEnded, progress); err != nil {
		return err
	}
	s.check(passed > small/2, "%s started ahead of %d older runs", id, passed)
	s.checkOnceEach(append(ids, id))
	s.checkClean()
	return nil
}

// drawInstance shows a small run as "o", and a run that takes the whole instance as "#" throughout.
func (s *stage) drawInstance(arn string, slots int) string {
	var used string
	for _, task := range s.ECS.Tasks() {
		if task.EC2InstanceID != localecs.EC2InstanceID(arn) || !task.StoppedAt.IsZero() {
			continue
		}
		if task.Resources.CPU > sandbox.Slot.CPU {
			used = strings.Repeat("#", slots)
		} else {
			used += "o"
		}
	}
	return "[" + used + strings.Repeat(".", slots-len(used)) + "]"
}

func (s *stage) measureWaits(runs int) {
	calls := s.ECS.Counts().RunTask
	s.print("", "%d RunTask calls, %.2f a run", calls, float64(calls)/float64(runs))
	var waits []time.Duration
	for _, task := range s.ECS.Tasks() {
		report := s.latest[task.Env["ECSQ_RUN_ID"]]
		wait := task.CreatedAt.Sub(report.SubmittedAt)
		waits = append(waits, wait.Round(time.Second))
	}
	slices.Sort(waits)
	if len(waits) > 0 {
		s.print("", "waited %s at the median, %s at the longest", waits[len(waits)/2], waits[len(waits)-1])
	}
}

func emptyCluster(s *stage) error {
	const (
		id       = "train"
		bootTime = 4 * time.Minute
	)
	s.ECS.AddCluster(localecs.Cluster{Name: "gpu"})
	if err := s.AddDefinition("train", 1); err != nil {
		return err
	}
	if err := s.submit(`{"id": "train", "cluster": "gpu", "taskDefinition": "train", "command": ["sleep", "50"]}`); err != nil {
		return err
	}
	s.Pass(2 * time.Second)
	if err := s.show(id); err != nil {
		return err
	}
	progress := func() string {
		return fmt.Sprintf("%s is %s", id, s.latest[id].Status)
	}
	booted := func() bool { return s.elapsed() >= bootTime }
	if err := s.until(booted, progress); err != nil {
		return err
	}
	s.ECS.AddInstance("gpu", localecs.Resources{CPU: 4096, Memory: 16384, GPU: 1})
	s.say("an instance joins")
	if err := s.until(s.ended(id), progress); err != nil {
		return err
	}
	if err := s.show(id); err != nil {
		return err
	}
	s.checkOnceEach([]string{id})
	s.checkClean()
	s.measureWaits(1)
	return nil
}

const daskRequest = `{"id": %q, "name": "analysis", "image": "ghcr.io/dask/dask", "roles": [
	{"name": "scheduler", "cpu": 1024, "memory": 4096, "command": ["dask", "scheduler"]},
	{"name": "worker", "count": 4, "cpu": "8 vCPU", "memory": %q, "command": ["dask", "worker", "tcp://${ECSQ_LEADER_ADDRESS}:8786"]}]}`

func zombieCluster(s *stage) error {
	const (
		bad  = "dask-1"
		good = "dask-2"
	)
	s.ECS.Script = func(*localecs.Task) localecs.Behaviour {
		return localecs.Behaviour{StartAfter: 20 * time.Second, Forever: true}
	}

	if err := s.submit(fmt.Sprintf(daskRequest, bad, "8 GB")); err != nil {
		return err
	}
	if err := s.await(bad, s.ended(bad)); err != nil {
		return err
	}
	created := len(s.ECS.Tasks()) + len(s.ECS.ActiveClusters()) + len(s.ECS.Revisions())

	running := func() bool { return s.latest[good].Status == run.Running || s.latest[good].Status.Final() }
	if err := s.submit(fmt.Sprintf(daskRequest, good, "16 GB")); err != nil {
		return err
	}
	if err := s.await(good, running); err != nil {
		return err
	}
	up := s.latest[good]
	clusters := len(s.ECS.ActiveClusters())
	s.say("its scheduler is at %s; the client finishes and cancels it", up.Address)
	if _, err := s.Send(fmt.Sprintf(`{"cancel": %q}`, good)); err != nil {
		return err
	}
	if err := s.await(good, s.ended(good)); err != nil {
		return err
	}

	refused := s.latest[bad].Reason == run.InvalidRequest
	s.check(refused && created == 0, "the bad size created %d tasks, definitions or clusters", created)
	tasks := len(s.ECS.Tasks())
	ranWhole := up.Status == run.Running && tasks == 5
	s.check(ranWhole && clusters == 1,
		"the corrected request was %s under the same name, with %d tasks in %d cluster of its own", up.Status, tasks, clusters)
	s.checkClean()
	return nil
}
