package localecs_test

import (
	"path"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

func TestTagsThatWereAskedForAreAListEvenIfEmpty(t *testing.T) {
	r := setup(t)
	clusters, err := r.client.DescribeClusters(t.Context(), &ecs.DescribeClustersInput{Include: []types.ClusterField{types.ClusterFieldTags}})
	r.must(err)
	r.want(clusters.Clusters[0].Tags, []types.Tag{})

	described, err := r.client.DescribeTaskDefinition(t.Context(), &ecs.DescribeTaskDefinitionInput{
		TaskDefinition: new("vpc"), Include: []types.TaskDefinitionField{types.TaskDefinitionFieldTags},
	})
	r.must(err)
	r.want(described.Tags, []types.Tag{})
}

func TestActiveDefinitionsAreListedInPages(t *testing.T) {
	r := setup(t)
	for range 2 {
		r.pass(time.Second)
		_, err := r.client.RegisterTaskDefinition(t.Context(), definition("bridge", types.NetworkModeBridge))
		r.must(err)
	}
	_, err := r.client.DeregisterTaskDefinition(t.Context(), &ecs.DeregisterTaskDefinitionInput{TaskDefinition: new("bridge:2")})
	r.must(err)

	var listed []string
	pages := ecs.NewListTaskDefinitionsPaginator(r.client, &ecs.ListTaskDefinitionsInput{MaxResults: new(int32(2))})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		r.must(err)
		for _, arn := range page.TaskDefinitionArns {
			listed = append(listed, path.Base(arn))
		}
	}
	r.want(listed, []string{"bridge:1", "bridge:3", "vpc:1"})
}
