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
	const runs, slots = 200, 20
	s.AddSlots("batch", slots)
	ids, err := s.sendSmall(runs)
	if err != nil {
		return err
	}
	ended := func() int { return s.count(run.Succeeded, run.Failed, run.Cancelled) }
	err = s.until(func() bool { return ended() == runs }, func() string {
		const width = 20
		done := ended() * width / runs
		return fmt.Sprintf("[%s%s] %3d waiting %2d running %3d ended", strings.Repeat("#", done), strings.Repeat(".", width-done),
			s.count(run.Waiting), s.count(run.Starting, run.Running, run.Stopping), ended())
	})
	if err != nil {
		return err
	}
	s.say("%d of %d have ended", ended(), runs)
	s.checkOnceEach(ids)
	s.checkClean()
	s.measureWaits(runs)
	return nil
}

// sendSmall sends runs that each take a slot for 30 to 90 seconds.
func (s *stage) sendSmall(runs int) ([]string, error) {
	if err := s.AddDefinition("etl", 0); err != nil {
		return nil, err
	}
	ids, bodies := make([]string, runs), make([]string, runs)
	for i := range runs {
		ids[i] = fmt.Sprint("etl-", i)
		bodies[i] = fmt.Sprintf(`{"id": %q, "cluster": "batch", "taskDefinition": "etl", "command": ["sleep", "%d"]}`, ids[i], 30+s.Random.IntN(61))
	}
	return ids, s.submit(bodies...)
}

func largeRun(s *stage) error {
	const id, small, slots = "report", 100, 8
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
	err = s.submit(fmt.Sprintf(`{"id": %q, "cluster": "batch", "taskDefinition": "etl", "cpu": %d, "priority": 1, "command": ["sleep", "60"]}`, id, slots*sandbox.Slot.CPU))
	if err != nil {
		return err
	}
	s.say("%s; %s is sent", progress(), id)
	if err := s.until(func() bool { return !s.latest[id].StartedAt.IsZero() }, progress); err != nil {
		return err
	}
	s.say("%s; %s is %s", progress(), id, s.latest[id].Status)
	passed := small + 1 - len(s.ECS.Tasks())
	if err := s.until(func() bool { return s.count(run.Succeeded, run.Failed, run.Cancelled) > small }, progress); err != nil {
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
		switch {
		case task.EC2InstanceID != localecs.EC2InstanceID(arn) || !task.StoppedAt.IsZero():
		case task.Resources.CPU > sandbox.Slot.CPU:
			used = strings.Repeat("#", slots)
		default:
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
		waits = append(waits, task.CreatedAt.Sub(s.latest[task.Env["ECSQ_RUN_ID"]].SubmittedAt).Round(time.Second))
	}
	if slices.Sort(waits); len(waits) > 0 {
		s.print("", "waited %s at the median, %s at the longest", waits[len(waits)/2], waits[len(waits)-1])
	}
}

func emptyCluster(s *stage) error {
	const id, bootTime = "train", 4 * time.Minute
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
		return fmt.Sprintf("%s is %s after %d RunTask calls", id, s.latest[id].Status, s.ECS.Counts().RunTask)
	}
	if err := s.until(func() bool { return s.elapsed() >= bootTime }, progress); err != nil {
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
	const bad, good = "dask-1", "dask-2"
	s.ECS.Script = func(*localecs.Task) localecs.Behaviour {
		return localecs.Behaviour{StartAfter: 20 * time.Second, Forever: true}
	}
	await := func(id string, done func() bool) error {
		if err := s.until(done, func() string { return fmt.Sprint(id, " is ", s.latest[id].Status) }); err != nil {
			return err
		}
		return s.show(id)
	}

	if err := s.submit(fmt.Sprintf(daskRequest, bad, "8 GB")); err != nil {
		return err
	}
	if err := await(bad, s.ended(bad)); err != nil {
		return err
	}
	created := len(s.ECS.Tasks()) + len(s.ECS.ActiveClusters()) + len(s.ECS.Revisions())

	running := func() bool { return s.latest[good].Status == run.Running || s.ended(good)() }
	if err := s.submit(fmt.Sprintf(daskRequest, good, "16 GB")); err != nil {
		return err
	}
	if err := await(good, running); err != nil {
		return err
	}
	up, clusters := s.latest[good], len(s.ECS.ActiveClusters())
	s.say("its scheduler is at %s; the client finishes and cancels it", up.Address)
	if _, err := s.Send(fmt.Sprintf(`{"cancel": %q}`, good)); err != nil {
		return err
	}
	if err := await(good, s.ended(good)); err != nil {
		return err
	}

	s.check(s.latest[bad].Reason == run.InvalidRequest && created == 0, "the bad size created %d tasks, definitions or clusters", created)
	s.check(up.Status == run.Running && len(s.ECS.Tasks()) == 5 && clusters == 1,
		"the corrected request was %s under the same name, with %d tasks in %d cluster of its own", up.Status, len(s.ECS.Tasks()), clusters)
	s.checkClean()
	return nil
}
