package ecsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/request"
)

// TaskDefinition returns the definition with a family, family:revision or ARN.
func (c *Client) TaskDefinition(ctx context.Context, name string) (*types.TaskDefinition, error) {
	out, err := c.api.DescribeTaskDefinition(ctx, &ecs.DescribeTaskDefinitionInput{TaskDefinition: &name})
	if err == nil && out.TaskDefinition == nil {
		err = errors.New("the reply has no definition")
	}
	if err != nil {
		return nil, fmt.Errorf("describing task definition %s: %w", name, err)
	}
	return out.TaskDefinition, nil
}

// ActiveRevision returns the latest active revision of a family, or 0.
func (c *Client) ActiveRevision(ctx context.Context, family string) (int, error) {
	definition, err := c.TaskDefinition(ctx, family)
	switch {
	case causeOf(err).DefinitionGone():
		return 0, nil
	case err != nil:
		return 0, err
	case definition.Status != types.TaskDefinitionStatusActive:
		return 0, nil
	}
	return int(definition.Revision), nil
}

// Register makes one call to register a definition, and returns its revision.
func (c *Client) Register(ctx context.Context, definition json.RawMessage) (int, error) {
	var in ecs.RegisterTaskDefinitionInput
	if err := request.ReadWire(definition, &in); err != nil {
		return 0, fmt.Errorf("reading a stored task definition: %w", err)
	}
	out, err := c.api.RegisterTaskDefinition(ctx, &in, once) // it takes no token
	if err == nil && out.TaskDefinition == nil {
		err = errors.New("the reply has no definition")
	}
	if err != nil {
		return 0, fmt.Errorf("registering a task definition: %w", err)
	}
	return int(out.TaskDefinition.Revision), nil
}
