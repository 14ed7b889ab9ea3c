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
		case !within(item.Weight, 1000) || !within(item.Base, 100000):
			return invalidParameter("A capacity provider's weight must be between 0 and 1000, and its base between 0 and 100000.")
		}
	}
	if len(s) > 1 && s.totalWeight() == 0 {
		return invalidParameter("There are no capacity providers in the capacity provider strategy with a weight value greater than zero.")
	}
	return nil
}

func within(n, most int) bool { return 0 <= n && n <= most }

// choose picks the provider for all tasks of a call: the one with a base, else one by weight.
func (s strategy) choose(random *rand.Rand) string {
	for _, item := range s {
		if item.Base > 0 || len(s) == 1 {
			return item.CapacityProvider
		}
	}
	lot := random.IntN(s.totalWeight())
	i := 0
	for lot >= s[i].Weight {
		lot -= s[i].Weight
		i++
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
	in.MaxResults = cmp.Or(in.MaxResults, new(providersPage))
	if *in.MaxResults > providersPage {
		return describeProvidersOutput{}, invalidParameter("maxResults must be between 1 and %d.", providersPage)
	}
	if len(in.CapacityProviders) == 0 {
		in.CapacityProviders = slices.Sorted(maps.Keys(s.providers))
	}
	page, nextToken, err := in.cut(in.CapacityProviders)
	out := describeProvidersOutput{CapacityProviders: []providerView{}, Failures: []failure{}, NextToken: nextToken}
	for _, reference := range page {
		name := lastPart(reference)
		if kind, exists := s.providers[name]; exists {
			out.CapacityProviders = append(out.CapacityProviders, viewProvider(name, kind))
		} else {
			out.Failures = append(out.Failures, failure{ARN: providerARN(name), Reason: "MISSING"})
		}
	}
	return out, err
}

func providerARN(name string) string { return wire.ARN("ecs", "capacity-provider/"+name) }

func viewProvider(name string, kind providerKind) providerView {
	view := providerView{ARN: providerARN(name), Name: name, Status: active}
	groupARN := wire.ARN("autoscaling", "autoScalingGroup:0:autoScalingGroupName/"+name)
	switch kind {
	case fixedGroup:
		view.Group.ARN = groupARN
		view.Group.ManagedScaling.Status = "DISABLED"
	case scalingGroup:
		view.Group.ARN = groupARN
		view.Group.ManagedScaling.Status = "ENABLED"
	case managedFleet:
		view.Managed.RoleARN = "arn:aws:iam::" + wire.Account + ":role/" + name
	}
	return view
}
