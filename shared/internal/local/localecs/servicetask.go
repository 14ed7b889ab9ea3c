package localecs

import (
	"time"

	"ecsq/shared/internal/local/wire"
)

// serviceScheduler is the startedBy of a service's tasks.
const serviceScheduler = "ecs-svc/0123456789012345678"

// daemon is a service that has one task on every instance of its cluster.
type daemon struct {
	name string
	size Resources
}

// AddDaemon starts a task of a service on each instance of a cluster that has
// room for it, and on each that joins later.
func (s *Service) AddDaemon(clusterName, service string, size Resources) {
	s.AddCluster(Cluster{Name: clusterName})
	c := s.findCluster(clusterName)
	c.daemons = append(c.daemons, daemon{name: service, size: size})
	for _, host := range c.instances {
		s.AddServiceTask(host.arn, service, size)
	}
}

// AddServiceTask starts a task of a service on an instance, or returns nil if
// that has no room. The task takes CPU and memory, and runs until it is stopped.
func (s *Service) AddServiceTask(instanceARN, service string, size Resources) *Task {
	host := s.instances[lastPart(instanceARN)]
	if host == nil {
		return nil
	}
	l := serviceLaunch(host.cluster, service, size)
	if host.obstacle(l) != "" {
		return nil
	}
	t := s.newTask(l, &runResult{})
	s.occupy(t, host)
	s.begin(t, Behaviour{StartAfter: time.Second, Forever: true})
	return t.Task
}

// serviceLaunch is the launch of a service's task. Its definition is not registered.
func serviceLaunch(c *cluster, service string, size Resources) *launch {
	containers := []container{{Image: "example/" + service}}
	containers[0].Name = service
	return &launch{
		request: runInput{StartedBy: serviceScheduler},
		cluster: c,
		definition: &definition{
			definitionFields: definitionFields{Family: service},
			ARN:              wire.ARN("ecs", "task-definition/"+service+":1"),
			containers:       containers,
		},
		count:      1,
		group:      "service:" + service,
		launchType: ec2,
		containers: containers,
		main:       &containers[0],
		need:       Resources{CPU: size.CPU, Memory: size.Memory},
	}
}
