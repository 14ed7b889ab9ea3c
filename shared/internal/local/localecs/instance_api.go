package localecs

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

type instanceView[T timestamp] struct {
	taskCounts
	ARN            string      `json:"containerInstanceArn"`
	EC2InstanceID  string      `json:"ec2InstanceId"`
	Provider       string      `json:"capacityProviderName,omitempty"`
	Attributes     []nameValue `json:"attributes"`
	Status         string      `json:"status"`
	AgentConnected bool        `json:"agentConnected"`
	Version        int         `json:"version"`
	Registered     []resource  `json:"registeredResources"`
	Remaining      []resource  `json:"remainingResources"`
	RegisteredAt   T           `json:"registeredAt"`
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

// resourceList returns an amount, and the ports in use, as ECS lists them.
func (host *instance) resourceList(amount Resources, inUse ports) []resource {
	resources := []resource{
		{Name: "CPU", Type: "INTEGER", Integer: &amount.CPU},
		{Name: "MEMORY", Type: "INTEGER", Integer: &amount.Memory},
		{Name: "PORTS", Type: "STRINGSET", Strings: inUse.tcp},
		{Name: "PORTS_UDP", Type: "STRINGSET", Strings: append([]string{}, inUse.udp...)},
	}
	if host.Size.GPU == 0 {
		return resources
	}
	ids := make([]string, amount.GPU)
	for i := range ids {
		ids[i] = "GPU-" + strconv.Itoa(i)
	}
	return append(resources, resource{Name: "GPU", Type: "STRINGSET", Strings: ids})
}

func viewInstance[T timestamp](host *instance, state instanceState, format func(time.Time) T) instanceView[T] {
	var attributes []nameValue
	for _, name := range slices.Sorted(maps.Keys(host.Attributes)) {
		attributes = append(attributes, nameValue{Name: name, Value: host.Attributes[name]})
	}
	return instanceView[T]{
		taskCounts:     state.taskCounts,
		ARN:            host.arn,
		EC2InstanceID:  host.ec2ID,
		Provider:       host.Provider,
		Attributes:     attributes,
		Status:         state.status,
		AgentConnected: state.connected,
		Version:        state.version,
		Registered:     host.resourceList(host.Size, host.reservedPorts()),
		Remaining:      host.resourceList(state.free, state.ports),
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
		if in.Status == "" || in.Status == host.status {
			arns = append(arns, host.arn)
		}
	}
	page, nextToken, err := in.cut(arns)
	return listInstancesOutput{ARNs: page, NextToken: nextToken}, err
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
	out := describeInstancesOutput{ContainerInstances: []instanceView[float64]{}, Failures: []failure{}}
	c, err := s.activeCluster(in.Cluster)
	if err != nil {
		return out, err
	}
	if err := checkBatch("Container instances", in.ContainerInstances); err != nil {
		return out, err
	}
	var age time.Duration
	if s.InstancesStaleBy != nil {
		age = s.InstancesStaleBy()
	}
	for _, reference := range in.ContainerInstances {
		if host := s.instances[lastPart(reference)]; host != nil && host.cluster == c {
			state := host.stateAgo(s.clock.Now(), age)
			out.ContainerInstances = append(out.ContainerInstances, viewInstance(host, state, epochSeconds))
		} else {
			out.Failures = append(out.Failures, failure{ARN: reference, Reason: "MISSING"})
		}
	}
	return out, nil
}
