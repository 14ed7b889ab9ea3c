package localecs

import (
	"cmp"
	"encoding/json"

	"ecsq/shared/internal/local/wire"
)

// serviceFields is an ECS service as it is created and returned. It only keeps
// its settings, for others to read: it starts no task.
type serviceFields struct {
	Name                     string          `json:"serviceName"`
	TaskDefinition           string          `json:"taskDefinition"`
	DesiredCount             int             `json:"desiredCount"`
	LaunchType               string          `json:"launchType,omitempty"`
	PlatformVersion          string          `json:"platformVersion,omitempty"`
	CapacityProviderStrategy strategy        `json:"capacityProviderStrategy,omitempty"`
	NetworkConfiguration     json.RawMessage `json:"networkConfiguration,omitempty"`
	PlacementConstraints     []constraint    `json:"placementConstraints,omitempty"`
	PlacementStrategy        json.RawMessage `json:"placementStrategy,omitempty"`
}

type serviceView struct {
	serviceFields
	ARN        string `json:"serviceArn"`
	ClusterARN string `json:"clusterArn"`
	Status     string `json:"status"`
}

type createServiceInput struct {
	serviceFields
	Cluster, ClientToken string
}

func (s *Service) createService(in createServiceInput) (map[string]serviceView, error) {
	task := runInput{
		Cluster:                  in.Cluster,
		TaskDefinition:           in.TaskDefinition,
		LaunchType:               in.LaunchType,
		CapacityProviderStrategy: in.CapacityProviderStrategy,
		PlacementConstraints:     in.PlacementConstraints,
	}
	if in.NetworkConfiguration != nil {
		if err := json.Unmarshal(in.NetworkConfiguration, &task.NetworkConfiguration); err != nil {
			return nil, wire.Errorf("SerializationException", "%v", err)
		}
	}
	l, err := s.newLaunch(task)
	switch {
	case err != nil:
		return nil, err
	case !validName(in.Name):
		return nil, invalidParameter("Service name must be 1 to %d letters, numbers, hyphens and underscores.", maxNameLength)
	case l.cluster.services[in.Name].Status == active:
		return nil, invalidParameter("Creation of service was not idempotent.")
	}
	view := serviceView{
		serviceFields: in.serviceFields,
		ARN:           serviceARN(l.cluster, in.Name),
		ClusterARN:    l.cluster.arn,
		Status:        active,
	}
	view.TaskDefinition = l.definition.ARN
	if l.provider == "" {
		view.LaunchType = l.launchType
	} else if len(view.CapacityProviderStrategy) == 0 {
		view.CapacityProviderStrategy = l.cluster.DefaultStrategy
	}
	if l.launchType == fargate {
		view.PlatformVersion = cmp.Or(view.PlatformVersion, "LATEST")
	}
	l.cluster.services[in.Name] = view
	return map[string]serviceView{"service": view}, nil
}

func serviceARN(c *cluster, name string) string { return wire.ARN("ecs", "service/"+c.Name+"/"+name) }

type describeServicesInput struct {
	Cluster  string
	Services []string
	Include  includes
}

type describeServicesOutput struct {
	Services []serviceView `json:"services"`
	Failures []failure     `json:"failures"`
}

func (s *Service) describeServices(in describeServicesInput) (describeServicesOutput, error) {
	out := describeServicesOutput{Services: []serviceView{}, Failures: []failure{}}
	c, err := s.activeCluster(in.Cluster)
	if err != nil {
		return out, err
	}
	for _, reference := range in.Services {
		view, exists := c.services[lastPart(reference)]
		if exists && (reference == view.Name || reference == view.ARN) {
			out.Services = append(out.Services, view)
		} else {
			out.Failures = append(out.Failures, failure{ARN: serviceARN(c, lastPart(reference)), Reason: "MISSING"})
		}
	}
	return out, checkBatch("Services", in.Services)
}
