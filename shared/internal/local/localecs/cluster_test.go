package localecs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/wire"
)

func TestTheLifeOfACluster(t *testing.T) {
	r, name, tags := setup(t), new("own"), []types.Tag{{Key: new("owner"), Value: new("first")}}
	describe := func(include ...types.ClusterField) types.Cluster {
		out, err := r.client.DescribeClusters(t.Context(), &ecs.DescribeClustersInput{Clusters: []string{*name}, Include: include})
		r.must(err)
		return out.Clusters[0]
	}
	remove := func() string {
		_, err := r.client.DeleteCluster(t.Context(), &ecs.DeleteClusterInput{Cluster: name})
		return text(err)
	}
	r.wantPart(remove(), "ClusterNotFoundException")
	for _, in := range []*ecs.CreateClusterInput{{ClusterName: name, Tags: tags, CapacityProviders: []string{"FARGATE"}}, {ClusterName: name}} {
		_, err := r.client.CreateCluster(t.Context(), in)
		r.must(err)
	}
	r.want(describe(types.ClusterFieldTags).Tags, tags)
	r.want(len(describe().Tags), 0)

	in := onFargate()
	in.Cluster, in.LaunchType = describe().ClusterArn, ""
	in.CapacityProviderStrategy = []types.CapacityProviderStrategyItem{{CapacityProvider: new("FARGATE_SPOT")}}
	r.wantPart(r.outcome(in), "not associated with the cluster")
	in.CapacityProviderStrategy[0].CapacityProvider = new("FARGATE")
	r.run(in)
	r.wantPart(remove(), "ClusterContainsTasksException")
	r.pass(2 * time.Minute)
	instance := r.AddInstance(*name, oneSlot)
	r.wantPart(remove(), "ClusterContainsContainerInstancesException")
	r.TerminateInstance(instance)
	r.RefuseDelete = func(string) *wire.Error { return wire.Errorf("UpdateInProgressException", "busy") }
	r.wantPart(remove(), "UpdateInProgressException")
	r.RefuseDelete = nil
	r.want(remove()+remove(), "")

	r.want(*describe().Status, "INACTIVE")
	r.wantPart(r.outcome(in), "ClusterNotFoundException")
	listed, err := r.client.ListClusters(t.Context(), &ecs.ListClustersInput{})
	r.must(err)
	r.want(listed.ClusterArns, []string{wire.ARN("ecs", "cluster/default"), wire.ARN("ecs", "cluster/scaled")})
}

func TestManagedScalingShowsInTheProvider(t *testing.T) {
	r := setup(t)
	clusters, err := r.client.DescribeClusters(t.Context(), &ecs.DescribeClustersInput{Clusters: []string{"scaled", "other"}})
	r.must(err)
	r.want(*clusters.Failures[0].Reason, "MISSING")
	out, err := r.client.DescribeCapacityProviders(t.Context(), &ecs.DescribeCapacityProvidersInput{
		CapacityProviders: []string{"FARGATE", *clusters.Clusters[0].DefaultCapacityProviderStrategy[0].CapacityProvider},
	})
	r.must(err)
	r.want(out.CapacityProviders[0].AutoScalingGroupProvider == nil, true)
	r.want(out.CapacityProviders[1].AutoScalingGroupProvider.ManagedScaling.Status, types.ManagedScalingStatusEnabled)
}

func TestTheFirstClusterMakesTheServiceRole(t *testing.T) {
	const noRole = "InvalidParameterException: Unable to assume the service linked role"
	r := setup(t)
	r.DeleteServiceRole()
	create := func(providers ...string) string {
		_, err := r.client.CreateCluster(t.Context(), &ecs.CreateClusterInput{ClusterName: new("first"), CapacityProviders: providers})
		return text(err)
	}
	r.pass(time.Hour)
	r.wantPart(r.outcome(onFargate()), noRole)
	r.wantPart(create("FARGATE"), noRole)
	r.want(r.ActiveClusters(), []string{"default", "scaled"})
	r.want(create(), "")
	r.wantPart(r.outcome(onFargate()), noRole)
	r.pass(time.Minute)
	r.run(onFargate())
}

func TestProvidersComeInPagesOfTen(t *testing.T) {
	r, in := setup(t), &ecs.DescribeCapacityProvidersInput{}
	r.AddCluster(localecs.Cluster{Name: "many", FixedGroups: strings.Split("abcdefghi", "")})
	for _, want := range []int{10, 2} {
		out, err := r.client.DescribeCapacityProviders(t.Context(), in)
		r.must(err)
		r.want(len(out.CapacityProviders), want)
		in.NextToken = out.NextToken
	}
	r.want(in.NextToken == nil, true)
}

func TestWhatManagedInstancesRefuse(t *testing.T) {
	r := setup(t)
	r.AddCluster(localecs.Cluster{Name: "fleet", ManagedInstances: true})
	register := func(mode types.NetworkMode) string {
		in := definition("managed", mode)
		in.RequiresCompatibilities = []types.Compatibility{types.CompatibilityManagedInstances}
		_, err := r.client.RegisterTaskDefinition(t.Context(), in)
		return text(err)
	}
	r.wantPart(register(types.NetworkModeBridge), "'awsvpc' and 'host'")
	r.want(register(types.NetworkModeAwsvpc), "")

	in := onFargate()
	in.Cluster, in.LaunchType = new("fleet"), ""
	r.wantPart(r.outcome(in), "does not support launch_type MANAGED_INSTANCES")
	in.TaskDefinition = new("managed")
	r.want(r.outcome(in), "PROVISIONING")
	in.PlacementConstraints = []types.PlacementConstraint{{Type: "memberOf", Expression: new("ec2InstanceId == i-a")}}
	r.wantPart(r.outcome(in), "constraints on ec2InstanceId")
	in.PlacementStrategy = []types.PlacementStrategy{{Type: "random"}}
	r.wantPart(r.outcome(in), "Placement strategies")
}
