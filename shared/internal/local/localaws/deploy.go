package localaws

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"ecsq/shared/internal/local/cfn"
	"ecsq/shared/internal/local/localdynamo"
	"ecsq/shared/internal/local/localsqs"
)

// A copy, since the module's root is out of reach of embedding.
//
//go:generate cp ../../../../template.yaml template.generated.yaml
//go:embed template.generated.yaml
var templateSource []byte

var template = sync.OnceValues(func() (*cfn.Template, error) { return cfn.Parse(templateSource) })

// Deploy creates a stack from template.yaml. functions holds their code by
// logical id; one that is missing from it gets no triggers. IAM is not
// enforced, and alarms and dashboards are evaluated but not run.
func (w *World) Deploy(name string, parameters map[string]string, functions map[string]Function) (*Stack, error) {
	parsed, err := template()
	if err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	if slices.ContainsFunc(w.stacks, func(s *Stack) bool { return s.Name == name }) {
		return nil, fmt.Errorf("the stack %s exists already", name)
	}
	resolved, err := parsed.Resolve(cfn.Input{StackName: name, Parameters: parameters, QueueURL: w.SQS.URL})
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(functions)) {
		if resolved.Resources[id].Type != cfn.Function {
			return nil, fmt.Errorf("the template has no function %q", id)
		}
	}
	stack := &Stack{
		Name:      name,
		Outputs:   resolved.Outputs,
		world:     w,
		resolved:  resolved,
		createdAt: w.Clock.Now(),
		functions: map[string]*function{},
	}
	if err := stack.createResources(functions); err != nil {
		return nil, err
	}
	w.stacks = append(w.stacks, stack)
	return stack, nil
}

// createResources makes the functions last, since they refer to the rest.
func (s *Stack) createResources(functions map[string]Function) error {
	if err := s.createEach(cfn.Queue, s.createQueue); err != nil {
		return err
	}
	if err := s.createEach(cfn.Table, s.createTable); err != nil {
		return err
	}
	if err := s.createEach(cfn.LogGroup, s.createLogGroup); err != nil {
		return err
	}
	return s.createEach(cfn.Function, func(id string) error { return s.createFunction(id, functions[id]) })
}

func (s *Stack) createEach(resourceType string, create func(id string) error) error {
	for _, id := range s.IDs(resourceType) {
		if err := create(id); err != nil {
			return fmt.Errorf("resource %s: %w", id, err)
		}
	}
	return nil
}

// inert is a property that changes nothing that the embedded AWS models. One
// that is not listed at all is refused.
type inert = any

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (s *Stack) createQueue(id string) error {
	var p struct {
		VisibilityTimeout, MessageRetentionPeriod int
		RedrivePolicy                             struct {
			DeadLetterTargetArn string
			MaxReceiveCount     int
		}
		QueueName, SqsManagedSseEnabled, Tags inert
	}
	resource := s.Resource(id)
	if err := resource.Decode(&p); err != nil {
		return err
	}
	_, err := s.world.SQS.CreateQueue(resource.Name, localsqs.Settings{
		Visibility:    cmp.Or(seconds(p.VisibilityTimeout), 30*time.Second),
		Retention:     cmp.Or(seconds(p.MessageRetentionPeriod), 4*24*time.Hour),
		DeadLetterARN: p.RedrivePolicy.DeadLetterTargetArn,
		MaxReceives:   p.RedrivePolicy.MaxReceiveCount,
	})
	return err
}

type keySchema []struct{ AttributeName, KeyType string }

func (k keySchema) attribute(keyType string) string {
	for _, key := range k {
		if key.KeyType == keyType {
			return key.AttributeName
		}
	}
	return ""
}

func (s *Stack) createTable(id string) error {
	var p struct {
		KeySchema               keySchema
		TimeToLiveSpecification struct {
			AttributeName string
			Enabled       bool
		}
		GlobalSecondaryIndexes []struct {
			IndexName  string
			KeySchema  keySchema
			Projection struct {
				ProjectionType   string
				NonKeyAttributes []string
			}
		}
		AttributeDefinitions, BillingMode, DeletionProtectionEnabled, PointInTimeRecoverySpecification inert
		SSESpecification, TableName, Tags                                                              inert
	}
	resource := s.Resource(id)
	if err := resource.Decode(&p); err != nil {
		return err
	}
	table := localdynamo.Table{
		Name:     resource.Name,
		HashKey:  p.KeySchema.attribute("HASH"),
		RangeKey: p.KeySchema.attribute("RANGE"),
	}
	if p.TimeToLiveSpecification.Enabled {
		table.TTLAttribute = p.TimeToLiveSpecification.AttributeName
	}
	for _, index := range p.GlobalSecondaryIndexes {
		table.Indexes = append(table.Indexes, localdynamo.Index{
			Name:     index.IndexName,
			HashKey:  index.KeySchema.attribute("HASH"),
			RangeKey: index.KeySchema.attribute("RANGE"),
			All:      index.Projection.ProjectionType == "ALL",
			Include:  index.Projection.NonKeyAttributes,
		})
	}
	s.world.Dynamo.CreateTable(table)
	return nil
}

func (s *Stack) createLogGroup(id string) error {
	s.world.Logs.CreateGroup(s.Resource(id).Name)
	return nil
}
