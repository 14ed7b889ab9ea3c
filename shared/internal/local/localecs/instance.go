package localecs

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"ecsq/shared/internal/local/wire"
)

type instance struct {
	arn, ec2ID, status string
	cluster            *cluster
	registered, free   Resources
	tasks              []*task
	taskCounts         taskCounts
	version            int
	registeredAt       time.Time
}

// AddInstance lets an instance join a cluster, which is added if need be, and
// returns its ARN.
func (s *Service) AddInstance(clusterName string, size Resources) string {
	s.AddCluster(Cluster{Name: clusterName})
	c, id := s.findCluster(clusterName), s.newID()
	host := &instance{
		arn:          wire.ARN("ecs", "container-instance/"+c.Name+"/"+id),
		ec2ID:        "i-0" + id[:16],
		status:       active,
		cluster:      c,
		registered:   size,
		free:         size,
		registeredAt: s.clock.Now(),
	}
	s.instances[id] = host
	c.instances = append(c.instances, host)
	s.instanceChanged(host)
	s.fill(host)
	return host.arn
}

// TerminateInstance takes an instance away. Its tasks stop at once, without exit codes.
func (s *Service) TerminateInstance(arn string) {
	host := s.instances[lastPart(arn)]
	if host == nil {
		return
	}
	delete(s.instances, lastPart(arn))
	host.status = inactive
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

// roomFor returns the first instance that fits a task, or nil.
func (c *cluster) roomFor(need Resources) *instance {
	for _, host := range c.instances {
		if host.free.shortage(need) == "" {
			return host
		}
	}
	return nil
}

// shortages says why the first few instances have no room.
func (c *cluster) shortages(need Resources) []failure {
	var failures []failure
	for _, host := range c.instances[:min(len(c.instances), maxCount)] {
		failures = append(failures, failure{host.arn, host.free.shortage(need)})
	}
	return failures
}

// fill places waiting tasks on an instance that has gained room.
func (s *Service) fill(host *instance) {
	for c := host.cluster; host.status == active; {
		i := slices.IndexFunc(c.unplaced, func(t *task) bool { return host.free.shortage(t.Resources) == "" })
		if i < 0 {
			return
		}
		t := c.unplaced[i]
		c.unplaced = slices.Delete(c.unplaced, i, i+1)
		s.place(t, host)
	}
}

func (s *Service) instanceChanged(host *instance) {
	host.version++
	view := viewInstance(host, isoText)
	view.ClusterARN, view.UpdatedAt = host.cluster.arn, isoText(s.clock.Now())
	s.publish("ECS Container Instance State Change", view)
}

type instanceView[T timestamp] struct {
	taskCounts
	ARN            string     `json:"containerInstanceArn"`
	EC2InstanceID  string     `json:"ec2InstanceId"`
	Status         string     `json:"status"`
	AgentConnected bool       `json:"agentConnected"`
	Version        int        `json:"version"`
	Registered     []resource `json:"registeredResources"`
	Remaining      []resource `json:"remainingResources"`
	RegisteredAt   T          `json:"registeredAt"`
	// Only events have these.
	ClusterARN string `json:"clusterArn,omitempty"`
	UpdatedAt  T      `json:"updatedAt,omitempty"`
}

type resource struct {
	Name    string   `json:"name"`
	Type    string   `json:"type"`
	Integer *int     `json:"integerValue,omitzero"`
	Strings []string `json:"stringSetValue,omitzero"`
}

func viewInstance[T timestamp](host *instance, format func(time.Time) T) instanceView[T] {
	list := func(amount Resources) []resource {
		resources := []resource{
			{Name: "CPU", Type: "INTEGER", Integer: &amount.CPU},
			{Name: "MEMORY", Type: "INTEGER", Integer: &amount.Memory},
			{Name: "PORTS", Type: "STRINGSET", Strings: []string{"22"}},
			{Name: "PORTS_UDP", Type: "STRINGSET", Strings: []string{}},
		}
		if host.registered.GPU == 0 {
			return resources
		}
		ids := make([]string, amount.GPU)
		for i := range ids {
			ids[i] = "GPU-" + strconv.Itoa(i)
		}
		return append(resources, resource{Name: "GPU", Type: "STRINGSET", Strings: ids})
	}
	return instanceView[T]{
		taskCounts:     host.taskCounts,
		ARN:            host.arn,
		EC2InstanceID:  host.ec2ID,
		Status:         host.status,
		AgentConnected: host.status == active,
		Version:        host.version,
		Registered:     list(host.registered),
		Remaining:      list(host.free),
		RegisteredAt:   format(host.registeredAt),
	}
}

type listInstancesInput struct {
	paging
	Cluster, Status string
}

type listInstancesOutput struct {
	ARNs      []string `json:"containerInstanceArns"`
	NextToken string   `json:"nextToken,omitempty"`
}

func (s *Service) listInstances(in listInstancesInput) (listInstancesOutput, error) {
	c, err := s.activeCluster(in.Cluster)
	if err != nil {
		return listInstancesOutput{}, err
	}
	var arns []string
	for _, host := range c.instances {
		if host.status == cmp.Or(in.Status, active) {
			arns = append(arns, host.arn)
		}
	}
	page, nextToken, err := in.cut(arns)
	return listInstancesOutput{page, nextToken}, err
}

type describeInstancesInput struct {
	Cluster            string
	ContainerInstances []string
	Include            includes
}

type describeInstancesOutput struct {
	ContainerInstances []instanceView[float64] `json:"containerInstances"`
	Failures           []failure               `json:"failures"`
}

func (s *Service) describeInstances(in describeInstancesInput) (describeInstancesOutput, error) {
	out := describeInstancesOutput{[]instanceView[float64]{}, []failure{}}
	c, err := s.activeCluster(in.Cluster)
	if err = cmp.Or(err, checkBatch("Container instances", in.ContainerInstances)); err != nil {
		return out, err
	}
	for _, reference := range in.ContainerInstances {
		if host := s.instances[lastPart(reference)]; host != nil && host.cluster == c {
			out.ContainerInstances = append(out.ContainerInstances, viewInstance(host, epochSeconds))
		} else {
			out.Failures = append(out.Failures, failure{reference, "MISSING"})
		}
	}
	return out, nil
}
