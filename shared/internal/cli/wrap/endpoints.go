package wrap

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
)

// With either setting on, the Go SDK refuses a custom endpoint such as the proxy's.
// Neither can be set for one service alone. The variables outrank a config file.
const (
	fipsVariable      = "AWS_USE_FIPS_ENDPOINT"
	dualStackVariable = "AWS_USE_DUALSTACK_ENDPOINT"
)

// EndpointConflicts returns the variables that must be "false" for a command with this
// process's environment and config file to reach the proxy. They are often none.
func EndpointConflicts(ctx context.Context) []string {
	// These are the command's settings, so ecsq's own --profile has no part in them.
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil // the command will meet that error itself
	}
	options := ecs.NewFromConfig(cfg).Options().EndpointOptions
	var names []string
	if options.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled {
		names = append(names, fipsVariable)
	}
	if options.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled {
		names = append(names, dualStackVariable)
	}
	return names
}
