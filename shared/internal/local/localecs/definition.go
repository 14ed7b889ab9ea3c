package localecs

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"ecsq/shared/internal/local/wire"
)

const (
	maxDefinitionBytes = 64 << 10
	maxContainers      = 10
	// registrationWindow is how long a registration keeps its family busy.
	registrationWindow = 100 * time.Millisecond
)

// definitionFields is a task definition as it is registered and returned.
type definitionFields struct {
	Family                        string                       `json:"family"`
	ContainerDefinitions          []map[string]json.RawMessage `json:"containerDefinitions"`
	CPU                           string                       `json:"cpu,omitempty"`
	Memory                        string                       `json:"memory,omitempty"`
	NetworkMode                   string                       `json:"networkMode,omitempty"`
	RequiresCompatibilities       []string                     `json:"requiresCompatibilities,omitempty"`
	EphemeralStorage              *ephemeralStorage            `json:"ephemeralStorage,omitempty"`
	RuntimePlatform               map[string]string            `json:"runtimePlatform,omitempty"`
	TaskRoleARN                   string                       `json:"taskRoleArn,omitempty"`
	ExecutionRoleARN              string                       `json:"executionRoleArn,omitempty"`
	IPCMode                       string                       `json:"ipcMode,omitempty"`
	PIDMode                       string                       `json:"pidMode,omitempty"`
	EnableFaultInjection          *bool                        `json:"enableFaultInjection,omitempty"`
	InferenceAccelerators         json.RawMessage              `json:"inferenceAccelerators,omitempty"`
	PlacementConstraints          []constraint                 `json:"placementConstraints,omitzero"`
	ProxyConfiguration            json.RawMessage              `json:"proxyConfiguration,omitempty"`
	TrustedExecutionConfiguration json.RawMessage              `json:"trustedExecutionConfiguration,omitempty"`
	Volumes                       json.RawMessage              `json:"volumes,omitempty"`
}

type definition struct {
	definitionFields
	ARN             string   `json:"taskDefinitionArn"`
	Revision        int      `json:"revision"`
	Status          string   `json:"status"`
	Compatibilities []string `json:"compatibilities"`
	RegisteredAt    float64  `json:"registeredAt"`
	DeregisteredAt  float64  `json:"deregisteredAt,omitempty"`

	size       Resources // at task level
	containers []container
	ports      ports
	tags       []tag
	busyUntil  time.Time
}

type registerInput struct {
	definitionFields
	Tags []tag
}

type definitionOutput struct {
	TaskDefinition *definition `json:"taskDefinition"`
	Tags           []tag       `json:"tags,omitzero"`
}

// Revisions returns how many revisions each family has, deregistered ones included.
func (s *Service) Revisions() map[string]int {
	counts := make(map[string]int, len(s.families))
	for family, revisions := range s.families {
		counts[family] = len(revisions)
	}
	return counts
}

func (s *Service) registerDefinition(in registerInput) (definitionOutput, error) {
	d, err := newDefinition(in)
	if err != nil {
		return definitionOutput{}, err
	}
	now := s.clock.Now()
	earlier := s.families[d.Family]
	if len(earlier) > 0 && now.Before(earlier[len(earlier)-1].busyUntil) {
		return definitionOutput{}, clientError("Too many concurrent attempts to create a new revision of the specified family.")
	}
	d.Revision = len(earlier) + 1
	d.ARN = wire.ARN("ecs", "task-definition/"+d.Family+":"+strconv.Itoa(d.Revision))
	d.RegisteredAt = epochSeconds(now)
	d.busyUntil = now.Add(registrationWindow)
	s.families[d.Family] = append(earlier, d)
	return definitionOutput{TaskDefinition: d, Tags: d.tags}, nil
}

func newDefinition(in registerInput) (*definition, error) {
	d := &definition{definitionFields: in.definitionFields, Status: active, tags: in.Tags}
	if !validName(d.Family) {
		return nil, clientError("Family must be 1 to %d letters, numbers, hyphens and underscores.", maxNameLength)
	}
	encoded, err := json.Marshal(d.definitionFields)
	if err != nil || len(encoded) > maxDefinitionBytes {
		return nil, clientError("Actual length: '%d'. Max allowed length is '%d' bytes.", len(encoded), maxDefinitionBytes)
	}
	var typed struct{ ContainerDefinitions []container }
	if err := json.Unmarshal(encoded, &typed); err != nil {
		return nil, wire.Errorf("SerializationException", "%v", err)
	}
	d.containers = typed.ContainerDefinitions
	d.ports = d.fixedPorts()
	d.size, err = parseSize(d.CPU, d.Memory)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(d.checkContainers(), d.checkConstraints(), d.EphemeralStorage.check(), checkTags(in.Tags)); err != nil {
		return nil, err
	}
	d.Compatibilities, err = d.compatibilities()
	if err != nil {
		return nil, err
	}
	d.CPU = formatAmount(d.size.CPU)
	d.Memory = formatAmount(d.size.Memory)
	for i, fields := range d.ContainerDefinitions {
		fields["essential"] = strconv.AppendBool(nil, d.containers[i].essential())
	}
	return d, nil
}

// compatibilities returns the launch types that can run the definition, and
// fails if it requires one that cannot.
func (d *definition) compatibilities() ([]string, error) {
	launchTypes := []string{ec2}
	if err := d.checkFargate(); err == nil {
		launchTypes = append(launchTypes, fargate)
	} else if slices.Contains(d.RequiresCompatibilities, fargate) {
		return nil, err
	}
	if slices.Contains(d.RequiresCompatibilities, managedInstances) {
		if !d.awsvpc() && d.NetworkMode != "host" {
			return nil, clientError("Managed Instances only support the network modes 'awsvpc' and 'host'.")
		}
		launchTypes = append(launchTypes, managedInstances)
	}
	return launchTypes, nil
}

func (d *definition) checkContainers() error {
	if len(d.containers) == 0 || len(d.containers) > maxContainers {
		return clientError("A task definition must have between 1 and %d containers.", maxContainers)
	}
	for i, c := range d.containers {
		switch {
		case !validName(c.Name):
			return clientError("Container.name must be 1 to %d letters, numbers, hyphens and underscores.", maxNameLength)
		case indexOfContainer(d.containers, c.Name) != i:
			return clientError("Container names must be unique: '%s'.", c.Name)
		case c.Image == "":
			return clientError("Container.image should not be null or empty.")
		case d.size.Memory == 0 && c.Memory == 0 && c.MemoryReservation == 0:
			return clientError("Invalid setting for container '%s'. At least one of 'memory' or 'memoryReservation' must be specified.", c.Name)
		}
	}
	if mainContainer(d.containers, nil) == nil {
		return clientError("Task definition doesn't have any essential container.")
	}
	return nil
}

func (d *definition) checkConstraints() error {
	parsed, err := parseConstraints(d.PlacementConstraints)
	if parsed.distinct {
		return clientError("A task definition's placement constraints must be of type memberOf.")
	}
	return err
}

func (d *definition) checkFargate() error {
	switch {
	case len(d.PlacementConstraints) > 0:
		return clientError("Fargate compatible task definitions do not support constraints.")
	case !d.awsvpc():
		return clientError("Fargate only supports network mode 'awsvpc'.")
	case d.size.CPU == 0 || d.size.Memory == 0:
		return clientError("Fargate requires that 'cpu' and 'memory' be defined at the task level.")
	}
	return checkFargateSize(reservation(d.size, d.containers), d.windows())
}

func (d *definition) awsvpc() bool { return d.NetworkMode == "awsvpc" }

func (d *definition) windows() bool {
	return strings.HasPrefix(d.RuntimePlatform["operatingSystemFamily"], "WINDOWS")
}

// findDefinition resolves an ARN, "family:revision", or a family to its
// latest active revision. It returns nil if there is none.
func (s *Service) findDefinition(reference string) *definition {
	name := strings.TrimPrefix(reference, wire.ARN("ecs", "task-definition/"))
	family, number, pinned := strings.Cut(name, ":")
	revisions := s.families[family]
	if pinned {
		if n, err := strconv.Atoi(number); err == nil && 1 <= n && n <= len(revisions) {
			return revisions[n-1]
		}
		return nil
	}
	for _, d := range slices.Backward(revisions) {
		if d.Status == active {
			return d
		}
	}
	return nil
}

type describeDefinitionInput struct {
	TaskDefinition string
	Include        includes
}

func (s *Service) describeDefinition(in describeDefinitionInput) (definitionOutput, error) {
	d := s.findDefinition(in.TaskDefinition)
	if d == nil {
		return definitionOutput{}, clientError("Unable to describe task definition.")
	}
	return definitionOutput{TaskDefinition: d, Tags: in.Include.tags(d.tags)}, nil
}

type listDefinitionsOutput struct {
	ARNs      []string `json:"taskDefinitionArns"`
	NextToken string   `json:"nextToken,omitempty"`
}

// listDefinitions lists the active revisions, by family and then oldest first.
func (s *Service) listDefinitions(in paging) (listDefinitionsOutput, error) {
	var arns []string
	for _, family := range slices.Sorted(maps.Keys(s.families)) {
		for _, d := range s.families[family] {
			if d.Status == active {
				arns = append(arns, d.ARN)
			}
		}
	}
	page, nextToken, err := in.cut(arns)
	return listDefinitionsOutput{ARNs: page, NextToken: nextToken}, err
}

func (s *Service) deregisterDefinition(in struct{ TaskDefinition string }) (definitionOutput, error) {
	if !strings.Contains(lastPart(in.TaskDefinition), ":") {
		return definitionOutput{}, invalidParameter("Revision is missing.")
	}
	d := s.findDefinition(in.TaskDefinition)
	if d == nil {
		return definitionOutput{}, clientError("The specified task definition does not exist.")
	}
	if d.Status == active {
		d.Status = inactive
		d.DeregisteredAt = epochSeconds(s.clock.Now())
	}
	return definitionOutput{TaskDefinition: d}, nil
}
