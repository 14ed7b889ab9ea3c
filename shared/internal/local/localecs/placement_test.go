package localecs_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/localecs"
)

const notMember = "MemberOf placement constraint unsatisfied."

func slots(n int) localecs.Resources {
	return localecs.Resources{CPU: n * oneSlot.CPU, Memory: n * oneSlot.Memory}
}

func memberOf(expressions ...string) *ecs.RunTaskInput {
	in := onInstances("default")
	for _, expression := range expressions {
		in.PlacementConstraints = append(in.PlacementConstraints, types.PlacementConstraint{Type: "memberOf", Expression: &expression})
	}
	return in
}

func times(n int32, in *ecs.RunTaskInput) *ecs.RunTaskInput {
	in.Count = &n
	return in
}

// tasksOn counts the tasks that each instance has had.
func (r *rig) tasksOn(arns ...string) []int {
	counts := make([]int, len(arns))
	for _, task := range r.Tasks() {
		if i := slices.IndexFunc(arns, func(arn string) bool { return localecs.EC2InstanceID(arn) == task.EC2InstanceID }); i >= 0 {
			counts[i]++
		}
	}
	return counts
}

func (r *rig) instance(cluster, arn string) types.ContainerInstance {
	r.Helper()
	out, err := r.client.DescribeContainerInstances(r.Context(), &ecs.DescribeContainerInstancesInput{Cluster: &cluster, ContainerInstances: []string{arn}})
	r.must(err)
	return out.ContainerInstances[0]
}

func (r *rig) register(in *ecs.RegisterTaskDefinitionInput) {
	r.Helper()
	_, err := r.client.RegisterTaskDefinition(r.Context(), in)
	r.must(err)
}

func TestMemberOf(t *testing.T) {
	for expression, want := range map[string][]int{
		"ec2InstanceId == ID0":                   {1, 0, 0},
		"ec2InstanceId!='ID0'":                   {0, 1, 1},
		"ec2InstanceId in ['ID0', 'ID2']":        {1, 0, 1},
		"ec2InstanceId not_in [ID0,ID2]":         {0, 1, 0},
		"attribute:type exists":                  {1, 1, 0},
		"attribute:type != g5.large":             {0, 1, 0},
		"attribute:type =~ g[45].*":              {1, 0, 0},
		"attribute:type =~ large":                {0, 0, 0},
		"attribute:type in [c5.large, m5.large]": {0, 1, 0},
		"attribute:ecs.os-type == linux":         {1, 1, 1},
		"ec2InstanceId == ID2 or ec2InstanceId == ID0 and attribute:type exists":   {1, 0, 1},
		"(ec2InstanceId == ID2 or ec2InstanceId == ID0) and attribute:type exists": {1, 0, 0},
	} {
		t.Run(expression, func(t *testing.T) {
			r := setup(t)
			var arns []string
			for i, attributes := range []map[string]string{{"type": "g5.large"}, {"type": "c5.large"}, nil} {
				arns = append(arns, r.Join("default", localecs.Instance{Size: oneSlot, Attributes: attributes}))
				expression = strings.ReplaceAll(expression, []string{"ID0", "ID1", "ID2"}[i], localecs.EC2InstanceID(arns[i]))
			}
			r.outcome(times(3, memberOf(expression)))
			r.want(r.tasksOn(arns...), want)
		})
	}
}

func TestBadPlacementIsRefused(t *testing.T) {
	r := setup(t)
	r.AddInstance("default", slots(9))
	for _, expression := range []string{
		" ", "task:group == a", "ec2InstanceId =~ i-.*", "attribute:a > 1", "attribute:a ==", "attribute:a == [b]", "attribute:a in b", "attribute:a in []",
		"attribute:a =~ *", "(attribute:a exists", "attribute:a exists and", "attribute:a exists b", "not(attribute:a exists)",
	} {
		r.wantPart(r.outcome(memberOf(expression)), "NotImplemented")
	}
	longest := "ec2InstanceId != " + strings.Repeat("x", 1983)
	r.want(r.outcome(memberOf(longest)), "PENDING")
	r.wantPart(r.outcome(memberOf(longest+"x")), "at most 2000")
	in := onInstances("default")
	in.PlacementStrategy = []types.PlacementStrategy{{Type: "binpack", Field: new("gpu")}}
	r.wantPart(r.outcome(in), "InvalidParameterException")
}

func TestADefinitionsConstraintsHoldAndCount(t *testing.T) {
	r, picky := setup(t), definition("picky", types.NetworkModeBridge)
	picky.PlacementConstraints = []types.TaskDefinitionPlacementConstraint{{Type: "memberOf", Expression: new("attribute:a exists")}}
	r.register(picky)
	run := func(constraints int) string {
		in := memberOf(slices.Repeat([]string{"ec2InstanceId != i-a"}, constraints)...)
		in.TaskDefinition = picky.Family
		return r.outcome(in)
	}
	r.AddInstance("default", oneSlot)
	r.want(run(0), notMember)
	r.Join("default", localecs.Instance{Size: oneSlot, Attributes: map[string]string{"a": ""}})
	r.wantPart(run(10), "at most 10")
	r.want(run(9), "PENDING")
	r.want(run(0), "RESOURCE:MEMORY") // one failure, of the instance that came closest
}

func TestDistinctInstanceIsByGroup(t *testing.T) {
	r, in := setup(t), times(3, onInstances("default"))
	in.PlacementConstraints = []types.PlacementConstraint{{Type: "distinctInstance"}}
	a, b := r.AddInstance("default", slots(9)), r.AddInstance("default", slots(9))
	r.want(r.outcome(in), "PENDING PENDING DistinctInstance placement constraint unsatisfied.")
	in.Group = new("other")
	r.outcome(in)
	r.pass(2 * time.Minute)
	r.outcome(in)
	r.want(r.tasksOn(a, b), []int{3, 3})
}

func TestStrategies(t *testing.T) {
	place := func(strategies ...types.PlacementStrategy) []int {
		r, in := setup(t), times(8, onInstances("default"))
		in.PlacementStrategy = strategies
		arns := []string{
			r.AddInstance("default", localecs.Resources{CPU: 9000, Memory: 9000}),
			r.AddInstance("default", localecs.Resources{CPU: 8000, Memory: 9500}),
			r.AddInstance("default", localecs.Resources{CPU: 9900, Memory: 9900}),
			r.Join("default", localecs.Instance{Size: slots(99), Attributes: map[string]string{"ecs.availability-zone": "b"}}),
		}
		r.run(in)
		return r.tasksOn(arns...)
	}
	r := setup(t)
	memory, zones := types.PlacementStrategy{Type: "binpack", Field: new("MEMORY")}, types.PlacementStrategy{Type: "spread", Field: new("attribute:ecs.availability-zone")}
	r.want(place(memory), []int{8, 0, 0, 0})
	r.want(place(types.PlacementStrategy{Type: "binpack", Field: new("cpu")}), []int{0, 8, 0, 0})
	r.want(place(types.PlacementStrategy{Type: "spread", Field: new("instanceId")}), []int{2, 2, 2, 2})
	r.want(place(zones, memory), []int{4, 0, 0, 4})
	r.want(slices.Max(place(types.PlacementStrategy{Type: "random"})) < 8, true)
	r.want(slices.Max(place()) < 8, true)
}

func TestFixedHostPorts(t *testing.T) {
	for name, c := range map[string]struct {
		mode    types.NetworkMode
		mapping types.PortMapping
		want    string
	}{
		"fixed":    {"bridge", types.PortMapping{HostPort: new(int32(80))}, "PENDING RESOURCE:PORTS"},
		"udp":      {"bridge", types.PortMapping{HostPort: new(int32(443)), Protocol: "udp"}, "PENDING RESOURCE:PORTS_UDP"},
		"reserved": {"bridge", types.PortMapping{HostPort: new(int32(443))}, "RESOURCE:PORTS"},
		"dynamic":  {"bridge", types.PortMapping{ContainerPort: new(int32(80))}, "PENDING PENDING"},
		"host":     {"host", types.PortMapping{ContainerPort: new(int32(80))}, "PENDING RESOURCE:PORTS"},
	} {
		t.Run(name, func(t *testing.T) {
			r, server, in := setup(t), definition("server", c.mode), times(2, onInstances("default"))
			server.ContainerDefinitions[1].PortMappings, in.TaskDefinition = []types.PortMapping{c.mapping}, server.Family
			r.register(server)
			arn := r.Join("default", localecs.Instance{Size: slots(2), ReservedPorts: []int{443}})
			r.want(r.outcome(in), c.want)
			r.want(slices.Contains(r.instance("default", arn).RemainingResources[2].StringSetValue, "80"), c.want == "PENDING RESOURCE:PORTS")
			r.pass(2 * time.Minute)
			r.want(r.outcome(in), c.want)
		})
	}
}

func TestOnlyAwsvpcTasksTakeInterfaces(t *testing.T) {
	r, in := setup(t), times(3, onFargate())
	in.LaunchType = types.LaunchTypeEc2
	r.Join("default", localecs.Instance{Size: slots(9), Interfaces: 2})
	for range 2 {
		r.want(r.outcome(in), "PROVISIONING PROVISIONING RESOURCE:ENI")
		r.want(r.outcome(onInstances("default")), "PENDING")
		r.pass(2 * time.Minute)
	}
}

func TestAProvidersTasksGoOnlyToItsInstances(t *testing.T) {
	r, in := setup(t), times(3, onInstances("fixed"))
	r.AddCluster(localecs.Cluster{Name: "fixed", FixedDefault: true, FixedGroups: []string{"other"}})
	r.wantPart(r.outcome(in), "No Container Instances")
	other := r.Join("fixed", localecs.Instance{Size: oneSlot, Provider: "other"})
	r.want(r.outcome(in), "EMPTY CAPACITY PROVIDER")
	own := r.AddInstance("fixed", oneSlot)
	r.want(*r.instance("fixed", own).CapacityProviderName, "fixed-fixed")
	r.want(r.outcome(in), "PENDING RESOURCE:MEMORY")
	r.want(r.tasksOn(own, other), []int{1, 0})
	in.LaunchType = types.LaunchTypeEc2
	r.want(r.outcome(in), "PENDING RESOURCE:MEMORY")
}

func TestDrainingAndDisconnectedInstancesTakeNoTask(t *testing.T) {
	r, direct := setup(t), onInstances("scaled")
	direct.LaunchType = types.LaunchTypeEc2
	arn := r.AddInstance("scaled", oneSlot)
	r.run(direct)
	r.SetDraining(arn, true)
	waiting := r.run(onInstances("scaled"))
	r.pass(2 * time.Minute)
	r.want(r.outcome(direct), "NO ACTIVE INSTANCES")
	last := r.instanceEvents[len(r.instanceEvents)-1]
	r.want([]any{last.Status, last.RemainingResources[0].IntegerValue}, []any{"DRAINING", oneSlot.CPU})
	for status, want := range map[types.ContainerInstanceStatus]int{"": 1, "DRAINING": 1, "ACTIVE": 0} {
		listed, err := r.client.ListContainerInstances(t.Context(), &ecs.ListContainerInstancesInput{Cluster: direct.Cluster, Status: status})
		r.must(err)
		r.want(len(listed.ContainerInstanceArns), want)
	}

	r.SetAgentConnected(arn, false)
	r.SetDraining(arn, false)
	r.want(r.outcome(direct), "AGENT")
	r.want(r.instance("scaled", arn).AgentConnected, false)
	r.want(waiting.LastStatus, "PROVISIONING")
	r.SetAgentConnected(arn, true)
	r.want(waiting.LastStatus, "PENDING")
}

func TestAStalePictureOfAnInstance(t *testing.T) {
	r := setup(t)
	arn := r.AddInstance("default", slots(2))
	for range 2 {
		r.pass(10 * time.Second)
		r.run(onInstances("default"))
	}
	for age, want := range map[time.Duration][2]int{0: {3, 0}, 5 * time.Second: {2, 256}, 15 * time.Second: {1, 512}, time.Hour: {1, 512}} {
		r.InstancesStaleBy = func() time.Duration { return age }
		seen := r.instance("default", arn)
		r.want([2]int{int(seen.Version), int(seen.RemainingResources[0].IntegerValue)}, want)
	}
}
