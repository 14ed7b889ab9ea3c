package ecsapi

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// Service returns an ECS service, or nil if the cluster has none of that name.
func (c *Client) Service(ctx context.Context, cluster, name string) (*types.Service, error) {
	out, err := c.api.DescribeServices(ctx, &ecs.DescribeServicesInput{Cluster: &cluster, Services: []string{name}})
	switch {
	case clusterNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("describing service %s in cluster %s: %w", name, cluster, err)
	case len(out.Services) == 0 || aws.ToString(out.Services[0].Status) == "INACTIVE":
		return nil, nil
	}
	return &out.Services[0], nil
}
