package localecs_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

func TestRevisions(t *testing.T) {
	r, in := setup(t), definition("vpc", types.NetworkModeAwsvpc)
	in.Cpu, in.Memory, in.Volumes = new("1 vCPU"), new("2GB"), []types.Volume{{Name: new("scratch")}}
	latest := func() *types.TaskDefinition {
		out, err := r.client.DescribeTaskDefinition(t.Context(), &ecs.DescribeTaskDefinitionInput{TaskDefinition: in.Family})
		r.must(err)
		return out.TaskDefinition
	}
	_, err := r.client.RegisterTaskDefinition(t.Context(), in)
	r.wantPart(text(err), "Too many concurrent attempts")
	r.pass(time.Second)
	_, err = r.client.RegisterTaskDefinition(t.Context(), in)
	r.must(err)

	second := latest()
	in.ContainerDefinitions[1].Essential = new(true)
	r.want([]any{second.Revision, *second.Cpu, *second.Memory, second.Volumes, second.ContainerDefinitions},
		[]any{int32(2), "1024", "2048", in.Volumes, in.ContainerDefinitions})

	_, err = r.client.DeregisterTaskDefinition(t.Context(), &ecs.DeregisterTaskDefinitionInput{TaskDefinition: second.TaskDefinitionArn})
	r.must(err)
	r.want(latest().Revision, int32(1))
	r.wantPart(r.outcome(&ecs.RunTaskInput{TaskDefinition: second.TaskDefinitionArn}), "TaskDefinition is inactive")
	r.want(r.Revisions(), map[string]int{"bridge": 1, "vpc": 2})
}

func TestFargateSizes(t *testing.T) {
	r := setup(t)
	for size, exists := range map[[2]string]bool{
		{"256", "512"}: true, {"256", "1536"}: false, {"512", "512"}: false, {"300", "1024"}: false,
		{"4096", "30720"}: true, {"4096", "31744"}: false, {"8192", "20480"}: true, {"8192", "17408"}: false,
		{"32768", "122880"}: true, {"32768", "184320"}: false, {"32768", "249856"}: true,
	} {
		in := definition("sized", types.NetworkModeAwsvpc)
		in.Cpu, in.Memory, in.RequiresCompatibilities = &size[0], &size[1], []types.Compatibility{types.CompatibilityFargate}
		want := "ClientException: No Fargate configuration exists for given values."
		if exists {
			want = ""
		}
		if _, err := r.client.RegisterTaskDefinition(t.Context(), in); text(err) != want {
			t.Errorf("%v: got %q, want %q", size, text(err), want)
		}
		r.pass(time.Second)
	}
}
