package localecs_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/localaws/wire"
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
