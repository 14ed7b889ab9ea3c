package localecs

import (
	"maps"
	"slices"
	"sort"
	"strconv"
	"time"

	"ecsq/shared/internal/local/wire"
)

const zoneAttribute = "ecs.availability-zone"

// Instance describes a container instance. Only Size is needed.
type Instance struct {
	Size Resources
	// GPUFraction is set if its one GPU is part of a card, as on G6f.
	GPUFraction float64
	// GPUMemory is the MiB of each GPU. Without it, tasks can't share one.
	GPUMemory int
	// Attributes add to, or replace, ecs.availability-zone and ecs.os-type.
	Attributes map[string]string
	// ReservedPorts are the TCP ports that no task can have, besides 22.
	ReservedPorts []int
	// Interfaces is how many awsvpc tasks it holds; 0 is unlimited.
	Interfaces int
	// Provider is its capacity provider. If empty, it is that of the cluster's
	// default strategy, else the first of its FixedGroups, else none.
	Provider string
}

func (i Instance) reservedPorts() ports {
	reserved := ports{tcp: []string{"22"}}
	for _, port := range i.ReservedPorts {
		reserved.tcp = append(reserved.tcp, strconv.Itoa(port))
	}
	return reserved
}

type instance struct {
	Instance
	instanceState
	arn, ec2ID     string
	cluster        *cluster
	registeredAt   time.Time
	tasks          []*task
	groups         map[string]int // tasks by group
	usedInterfaces int
	sharedGPUs     [][]*launch // the tasks on each GPU that is shared
	// history has the versions of the last retention, oldest first.
	history []instanceState
}

// instanceState is what ECS shows of an instance that can change.
type instanceState struct {
	status     string
	connected  bool
	free       Resources
	ports      ports // in use
	taskCounts taskCounts
	version    int
	changedAt  time.Time
}

func newInstance(description Instance) *instance {
	attributes := map[string]string{zoneAttribute: wire.Region + "a", "ecs.os-type": "linux"}
	maps.Copy(attributes, description.Attributes)
	description.Attributes = attributes
	return &instance{
		Instance: description,
		instanceState: instanceState{
			status:    active,
			connected: true,
			free:      description.Size,
			ports:     description.reservedPorts(),
		},
		groups: map[string]int{},
	}
}

// AddInstance is Join for an instance that has only a size.
func (s *Service) AddInstance(clusterName string, size Resources) string {
	return s.Join(clusterName, Instance{Size: size})
}

// Join lets an instance join a cluster, which is added if need be, and returns its ARN.
func (s *Service) Join(clusterName string, description Instance) string {
	s.AddCluster(Cluster{Name: clusterName})
	c := s.findCluster(clusterName)
	id := s.newID()
	host := newInstance(c.withProvider(description))
	host.arn = wire.ARN("ecs", "container-instance/"+c.Name+"/"+id)
	host.ec2ID = EC2InstanceID(host.arn)
	host.cluster = c
	host.registeredAt = s.clock.Now()
	s.instances[id] = host
	c.instances = append(c.instances, host)
	s.instanceChanged(host)
	for _, d := range c.daemons {
		s.AddServiceTask(host.arn, d.name, d.size)
	}
	s.fill(host)
	return host.arn
}

// EC2InstanceID returns the EC2 id of the instance with an ARN from Join.
func EC2InstanceID(arn string) string { return "i-0" + lastPart(arn)[:16] }

// SetDraining makes an instance DRAINING or ACTIVE. Its tasks run on.
func (s *Service) SetDraining(arn string, draining bool) {
	s.changeInstance(arn, func(host *instance) {
		if draining {
			host.status = "DRAINING"
		} else {
			host.status = active
		}
	})
}

// SetAgentConnected connects or disconnects an instance's agent. Its tasks run on.
func (s *Service) SetAgentConnected(arn string, connected bool) {
	s.changeInstance(arn, func(host *instance) { host.connected = connected })
}

func (s *Service) changeInstance(arn string, change func(*instance)) {
	if host := s.instances[lastPart(arn)]; host != nil {
		change(host)
		s.instanceChanged(host)
		s.fill(host)
	}
}

// TerminateInstance takes an instance away. Its tasks stop at once, without exit codes.
func (s *Service) TerminateInstance(arn string) {
	host := s.instances[lastPart(arn)]
	if host == nil {
		return
	}
	delete(s.instances, lastPart(arn))
	host.status = inactive
	host.connected = false
	host.cluster.instances = without(host.cluster.instances, host)
	for len(host.tasks) > 0 {
		t := host.tasks[0]
		if t.stopProgram != nil {
			t.stopProgram()
		}
		s.finish(t, RawStop{StoppedReason: "Host EC2 (instance " + host.ec2ID + ") terminated.", Containers: t.neverExited()})
	}
	s.instanceChanged(host)
}

func without[T comparable](list []T, member T) []T {
	if i := slices.Index(list, member); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

// instanceChanged makes a new version of an instance and tells the world.
func (s *Service) instanceChanged(host *instance) {
	host.version++
	host.changedAt = s.clock.Now()
	host.history = append(host.history, host.instanceState)
	for len(host.history) > 1 && host.changedAt.Sub(host.history[1].changedAt) > retention {
		host.history = host.history[1:]
	}
	view := viewInstance(host, host.instanceState, isoText)
	view.ClusterARN = host.cluster.arn
	view.UpdatedAt = isoText(host.changedAt)
	s.publish("ECS Container Instance State Change", view)
}

// stateAgo returns the instance as it was some time ago, or the oldest state that is kept.
func (host *instance) stateAgo(now time.Time, age time.Duration) instanceState {
	if age <= 0 {
		return host.instanceState
	}
	later := sort.Search(len(host.history), func(i int) bool { return now.Sub(host.history[i].changedAt) < age })
	return host.history[max(later-1, 0)]
}

// Host is what an instance really is now, whatever the API reports.
type Host struct {
	Instance
	ARN, EC2ID   string
	RegisteredAt time.Time
	Free         Resources
	// Tasks are those that take room on it.
	Tasks []*Task
}

// Hosts returns the instances of a cluster, oldest first.
func (s *Service) Hosts(clusterName string) []Host {
	c := s.findCluster(clusterName)
	if c == nil {
		return nil
	}
	hosts := make([]Host, len(c.instances))
	for i, host := range c.instances {
		hosts[i] = Host{
			Instance:     host.Instance,
			ARN:          host.arn,
			EC2ID:        host.ec2ID,
			RegisteredAt: host.registeredAt,
			Free:         host.free,
		}
		for _, t := range host.tasks {
			hosts[i].Tasks = append(hosts[i].Tasks, t.Task)
		}
	}
	return hosts
}
