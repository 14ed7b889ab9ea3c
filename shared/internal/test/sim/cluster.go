package sim

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

const (
	// largestInstance is in slots.
	largestInstance = 4
	// cappedShare may have one run at a time.
	cappedShare = "capped"
	// someoneElse looks like ecsq's own startedBy, and is not.
	someoneElse = "ecsq/someone-else"
)

// instance is an instance of the cluster "batch".
type instance struct {
	arn   string
	slots int
}

// setUp makes the clusters and shares, and things of someone else's that must survive.
func (s *simulation) setUp() error {
	scaling := localecs.Cluster{Name: "scaling", ManagedScaling: true}
	if s.chance(0.5) {
		scaling.Scaling = localecs.Scaling{Max: 3, Instance: localecs.Instance{Size: sandbox.Slot}}
	}
	for _, cluster := range []localecs.Cluster{{Name: "batch"}, {Name: "default"}, scaling, {Name: "theirs"}} {
		s.ECS.AddCluster(cluster)
	}
	s.AddSlots("default", 1)
	s.ECS.FargateQuota = pick(s, 0, 0, 5)
	s.ECS.StopDelay = pick(s, time.Second, 30*time.Second)
	s.ECS.Script = s.drawBehaviour
	_, err := s.Store.EditShares(context.Background(), func(shares run.Shares) {
		shares["heavy"] = run.Share{Weight: 3}
		shares[cappedShare] = run.Share{MaxRunning: 1}
	})
	return errors.Join(err, s.AddDefinition("job", 0), s.startOthersTask("default"))
}

func (s *simulation) startOthersTask(cluster string) error {
	_, err := ecs.NewFromConfig(s.Config()).RunTask(context.Background(), &ecs.RunTaskInput{
		Cluster:        &cluster,
		TaskDefinition: aws.String("job"),
		StartedBy:      aws.String(someoneElse),
	})
	return err
}

// planCluster draws what happens to the capacity, and what operators do.
func (s *simulation) planCluster() {
	for range 2 {
		s.Clock.After(pick(s, 0, s.upTo(faultTime)), s.addInstance)
	}
	s.Clock.After(s.upTo(faultTime), func() { s.AddSlots("scaling", 4) })
	if s.chance(0.25) {
		s.Clock.After(s.upTo(faultTime/2), s.drainInstance)
	}
	for range pick(s, 0, 0, 2, 6) {
		s.later(s.upTo(faultTime/2), func() {
			if err := s.startOthersTask("batch"); err == nil { // with no instances, it is refused
				s.Seen["someone else's task"]++
			}
		})
	}
	if s.chance(0.15) {
		s.Seen["paused share"]++
		scope := run.Scope{Share: pick(s, run.DefaultShare, "light")}
		from := s.upTo(busyTime)
		s.later(from, func() { s.editPauses(run.Pauses.Begin, scope) })
		s.later(from+time.Second+s.upTo(busyTime), func() { s.editPauses(run.Pauses.End, scope) })
	}
}

// later does something that calls AWS.
func (s *simulation) later(after time.Duration, do func()) {
	s.Clock.After(after, func() { s.Clock.Go(do) })
}

// editPauses sends no wake, as if that were lost.
func (s *simulation) editPauses(edit func(run.Pauses, run.Scope, run.Instant) run.Pauses, scope run.Scope) {
	pauses, err := s.Store.EditPauses(context.Background(), func(pauses run.Pauses) run.Pauses {
		return edit(pauses, scope, run.At(s.Clock.Now()))
	})
	s.tracef("the pauses are %+v", pauses)
	if err != nil {
		s.violate("the simulation", "pausing: %v", err)
	}
}

func (s *simulation) addInstance() {
	slots := pick(s, 2, 2, largestInstance)
	arn := s.AddSlots("batch", slots)
	s.instances = append(s.instances, instance{arn: arn, slots: slots})
	s.tracef("an instance of %d slots joins", slots)
}

// replaceInstance takes the oldest instance out of use, and has another join later.
func (s *simulation) replaceInstance(how string, takeOut func(arn string)) {
	if len(s.instances) == 0 {
		return
	}
	s.Seen[how]++
	s.tracef("%s", how)
	takeOut(s.instances[0].arn)
	s.instances = s.instances[1:]
	s.Clock.After(s.upTo(faultTime/2), s.addInstance)
}

func (s *simulation) loseHost() { s.replaceInstance("host loss", s.ECS.TerminateInstance) }

func (s *simulation) drainInstance() {
	s.replaceInstance("drained instance", func(arn string) { s.ECS.SetDraining(arn, true) })
}

// instancesWithRoom counts the instances of "batch" that have so many slots free.
func (s *simulation) instancesWithRoom(slots int) int {
	count := 0
	for _, host := range s.instances {
		if s.freeSlots(host) >= slots {
			count++
		}
	}
	return count
}

func (s *simulation) freeSlots(host instance) int {
	free := host.slots
	for _, task := range s.ECS.Tasks() {
		if task.LastStatus != "STOPPED" && task.EC2InstanceID == localecs.EC2InstanceID(host.arn) {
			free -= task.Resources.CPU / sandbox.Slot.CPU
		}
	}
	return free
}
