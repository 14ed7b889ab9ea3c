package localecs

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"ecsq/shared/internal/local/wire"
)

// Launch types and the built-in capacity providers.
const (
	ec2         = "EC2"
	fargate     = "FARGATE"
	fargateSpot = "FARGATE_SPOT"
	// managedInstances is a task's launch type, but RunTask does not take it.
	managedInstances = "MANAGED_INSTANCES"
)

// providerKind is what stands behind a capacity provider.
type providerKind int

const (
	builtIn      providerKind = iota + 1
	fixedGroup                // an Auto Scaling group without managed scaling
	scalingGroup              // one with it
	managedFleet              // Managed Instances
)

func isFargate(provider string) bool { return provider == fargate || provider == fargateSpot }

type strategy []struct {
	CapacityProvider string `json:"capacityProvider"`
	Weight           int    `json:"weight"`
	Base             int    `json:"base"`
}

func (s strategy) totalWeight() int {
	total := 0
	for _, item := range s {
		total += item.Weight
	}
	return total
}

func (s strategy) check(attached []string) error {
	for _, item := range s {
		switch {
		case !slices.Contains(attached, item.CapacityProvider):
			return invalidParameter("The specified capacity provider strategy cannot contain a capacity provider that is " +
				"not associated with the cluster. Associate the capacity provider with the cluster or specify a valid " +
				"capacity provider and try again.")
		case isFargate(item.CapacityProvider) != isFargate(s[0].CapacityProvider):
			return invalidParameter("A capacity provider strategy cannot contain a mix of capacity providers using Auto Scaling groups and Fargate providers.")
		case item.Weight < 0 || item.Weight > 1000 || item.Base < 0 || item.Base > 100000:
			return invalidParameter("A capacity provider's weight must be between 0 and 1000, and its base between 0 and 100000.")
		}
	}
	if len(s) > 1 && s.totalWeight() == 0 {
		return invalidParameter("There are no capacity providers in the capacity provider strategy with a weight value greater than zero.")
	}
	return nil
}

// choose picks the provider for all tasks of a call: the one with a base, else one by weight.
func (s strategy) choose(random *rand.Rand) string {
	for _, item := range s {
		if item.Base > 0 || len(s) == 1 {
			return item.CapacityProvider
		}
	}
	i := 0
	for lot := random.IntN(s.totalWeight()); lot >= s[i].Weight; i++ {
		lot -= s[i].Weight
	}
	return s[i].CapacityProvider
}

// providersPage is the most that one DescribeCapacityProviders call returns.
const providersPage = 10

type describeProvidersInput struct {
	paging
	CapacityProviders []string
	Include           includes
}

type describeProvidersOutput struct {
	CapacityProviders []providerView `json:"capacityProviders"`
	Failures          []failure      `json:"failures"`
	NextToken         string         `json:"nextToken,omitempty"`
}

type providerView struct {
	ARN    string `json:"capacityProviderArn"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Group  struct {
		ARN            string `json:"autoScalingGroupArn"`
		ManagedScaling struct {
			Status string `json:"status"`
		} `json:"managedScaling"`
	} `json:"autoScalingGroupProvider,omitzero"`
	Managed struct {
		RoleARN string `json:"infrastructureRoleArn"`
	} `json:"managedInstancesProvider,omitzero"`
}

func (s *Service) describeProviders(in describeProvidersInput) (describeProvidersOutput, error) {
	if in.MaxResults = cmp.Or(in.MaxResults, new(providersPage)); *in.MaxResults > providersPage {
		return describeProvidersOutput{}, invalidParameter("maxResults must be between 1 and %d.", providersPage)
	}
	if len(in.CapacityProviders) == 0 {
		in.CapacityProviders = slices.Sorted(maps.Keys(s.providers))
	}
	page, nextToken, err := in.cut(in.CapacityProviders)
	out := describeProvidersOutput{[]providerView{}, []failure{}, nextToken}
	for _, reference := range page {
		name := lastPart(reference)
		view := providerView{ARN: wire.ARN("ecs", "capacity-provider/"+name), Name: name, Status: active}
		switch kind := s.providers[name]; kind {
		case builtIn:
		case fixedGroup, scalingGroup:
			view.Group.ARN = wire.ARN("autoscaling", "autoScalingGroup:0:autoScalingGroupName/"+name)
			if view.Group.ManagedScaling.Status = "ENABLED"; kind == fixedGroup {
				view.Group.ManagedScaling.Status = "DISABLED"
			}
		case managedFleet:
			view.Managed.RoleARN = "arn:aws:iam::" + wire.Account + ":role/" + name
		default:
			out.Failures = append(out.Failures, failure{view.ARN, "MISSING"})
			continue
		}
		out.CapacityProviders = append(out.CapacityProviders, view)
	}
	return out, err
}
