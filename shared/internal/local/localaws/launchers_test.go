package localaws_test

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/local/sandbox"
	"ecsq/shared/internal/service/servicetest"
)

func TestALauncherFindsTheNetworkAndItsTasksAddress(t *testing.T) {
	r, ctx := servicetest.New(t, nil), t.Context()
	network, tasks := ec2.NewFromConfig(r.Config()), ecs.NewFromConfig(r.Config())
	filter := func(name, value string) []ec2types.Filter {
		return []ec2types.Filter{{Name: &name, Values: []string{value}}}
	}

	vpcs, err := network.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{Filters: filter("isDefault", "true")})
	r.Must(err)
	for vpc, want := range map[string]int{*vpcs.Vpcs[0].VpcId: 1, "vpc-other": 0} {
		subnets, err := network.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: filter("vpc-id", vpc)})
		if r.Must(err); len(subnets.Subnets) != want {
			t.Errorf("%s has %d subnets, want %d", vpc, len(subnets.Subnets), want)
		}
	}
	settings, err := tasks.ListAccountSettings(ctx, &ecs.ListAccountSettingsInput{Name: types.SettingNameTaskLongArnFormat, EffectiveSettings: true})
	if r.Must(err); *settings.Settings[0].Value != "enabled" {
		t.Errorf("long ARNs are %s", *settings.Settings[0].Value)
	}

	r.Submit(`{"id": "a", "image": "busybox", "command": ["sleep", "60"]}`)
	r.Pass(20 * time.Second)
	described, err := tasks.DescribeTasks(ctx, &ecs.DescribeTasksInput{Tasks: []string{r.Status("a").Tasks[0].ARN}})
	r.Must(err)
	details := described.Tasks[0].Attachments[0].Details
	id := details[slices.IndexFunc(details, func(d types.KeyValuePair) bool { return *d.Name == "networkInterfaceId" })].Value
	ask := &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{*id}}
	found, err := network.DescribeNetworkInterfaces(ctx, ask)
	r.Must(err)
	if eni := found.NetworkInterfaces[0]; *eni.PrivateIpAddresses[0].PrivateIpAddress != r.Status("a").Address || *eni.SubnetId != sandbox.Subnet || eni.Association != nil {
		t.Errorf("the interface is %+v", eni)
	}
	r.Pass(time.Minute)
	if _, err := network.DescribeNetworkInterfaces(ctx, ask); err == nil {
		t.Error("the interface outlived its task")
	}
}

func TestLogsCanBeSearchedAndTheirStreamsListed(t *testing.T) {
	r, ctx := servicetest.New(t, nil), t.Context()
	logs := cloudwatchlogs.NewFromConfig(r.Config())
	for stream, line := range map[string]string{"a/1": "ERROR disk full", "a/2": "ERROR again", "b/1": "all well"} {
		r.Logs.Write("g", stream, line)
	}
	for pattern, want := range map[string]int{"": 3, "ERROR": 2, "error": 0, "ERROR full": 1, `"disk full"`: 1, "ERROR -disk": 1, "?well ?again": 2, "{ $.a = 1 }": -1} {
		out, err := logs.FilterLogEvents(ctx, &cloudwatchlogs.FilterLogEventsInput{LogGroupName: aws.String("g"), FilterPattern: &pattern})
		if (err != nil) != (want < 0) || err == nil && len(out.Events) != want {
			t.Errorf("%q: %v, %v; want %d events", pattern, out, err, want)
		}
	}
	var names []string
	in := &cloudwatchlogs.DescribeLogStreamsInput{LogGroupName: aws.String("g"), LogStreamNamePrefix: aws.String("a/"), Descending: new(true), Limit: aws.Int32(1)}
	for pages := cloudwatchlogs.NewDescribeLogStreamsPaginator(logs, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		r.Must(err)
		names = append(names, *page.LogStreams[0].LogStreamName)
	}
	if !slices.Equal(names, []string{"a/2", "a/1"}) {
		t.Errorf("listed %v", names)
	}
}
