package localaws_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"ecsq/shared/internal/local/localaws"
)

func emptyAccount(t *testing.T) *localaws.World {
	w := localaws.New(localaws.Options{})
	t.Cleanup(w.Close)
	return w
}

// The calls are posted as forms, since nothing else needs the SDK's IAM client.
func TestARoleIsDeletedOnlyWithoutPolicies(t *testing.T) {
	client := emptyAccount(t).Config().HTTPClient
	for _, step := range []struct{ form, want string }{
		{"ListRoles", "<Roles></Roles>"},
		{"CreateRole&RoleName=r&Tags.member.1.Key=k&Tags.member.1.Value=v", "<Arn>arn:aws:iam::123456789012:role/r</Arn>"},
		{"CreateRole&RoleName=r", "EntityAlreadyExists"},
		{"CreateRole&RoleName=" + strings.Repeat("r", 65), "ValidationError"},
		{"CreateRole&RoleName=s&PermissionsBoundary=b", "NotImplemented"},
		{"ListRoles", "<RoleName>r</RoleName>"},
		{"ListRoleTags&RoleName=r", "<member><Key>k</Key><Value>v</Value></member>"},
		{"AttachRolePolicy&RoleName=r&PolicyArn=p", "AttachRolePolicyResponse"},
		{"ListAttachedRolePolicies&RoleName=r", "<PolicyArn>p</PolicyArn>"},
		{"DeleteRole&RoleName=r", "DeleteConflict"},
		{"DetachRolePolicy&RoleName=r&PolicyArn=other", "NoSuchEntity"},
		{"DetachRolePolicy&RoleName=r&PolicyArn=p", "DetachRolePolicyResponse"},
		{"DeleteRole&RoleName=r", "DeleteRoleResponse"},
		{"DeleteRole&RoleName=r", "NoSuchEntity"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, localaws.DefaultEndpoint, strings.NewReader("Version=2010-05-08&Action="+step.form))
		if err != nil {
			t.Fatal(err)
		}
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		reply, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || !strings.Contains(string(reply), step.want) {
			t.Errorf("%s: got %s, %v; want %s", step.form, reply, err, step.want)
		}
	}
}

func TestSecurityGroupsAreFoundByTagAndDeletedByName(t *testing.T) {
	client := ec2.NewFromConfig(emptyAccount(t).Config())
	create := func(name, maker string) string {
		tags := types.TagSpecification{ResourceType: types.ResourceTypeSecurityGroup, Tags: []types.Tag{{Key: new("createdBy"), Value: &maker}}}
		return code(client.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{
			GroupName: &name, Description: new("d"), DryRun: new(false), TagSpecifications: []types.TagSpecification{tags},
		}))
	}
	madeByDask := func() []string {
		out, err := client.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{
			Filters: []types.Filter{{Name: new("tag:createdBy"), Values: []string{"dask"}}},
		})
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, group := range out.SecurityGroups {
			names = append(names, *group.GroupName)
		}
		return names
	}
	remove := func(dryRun bool) string {
		return code(client.DeleteSecurityGroup(t.Context(), &ec2.DeleteSecurityGroupInput{GroupName: new("a"), DryRun: &dryRun}))
	}
	equal(t, "creating", []string{create("a", "dask"), create("b", "me"), create("a", "dask")}, []string{"", "", "InvalidGroup.Duplicate"})
	equal(t, "found", madeByDask(), []string{"a"})
	equal(t, "deleting", []string{remove(true), remove(false), remove(false)}, []string{"NotImplemented", "", "InvalidGroup.NotFound"})
	equal(t, "left", len(madeByDask()), 0)
}

func TestALogGroupIsCreatedOnceAndListed(t *testing.T) {
	client := cloudwatchlogs.NewFromConfig(emptyAccount(t).Config())
	create := func() string {
		return code(client.CreateLogGroup(t.Context(), &cloudwatchlogs.CreateLogGroupInput{LogGroupName: new("g"), Tags: map[string]string{"k": "v"}}))
	}
	retain := func() string {
		return code(client.PutRetentionPolicy(t.Context(), &cloudwatchlogs.PutRetentionPolicyInput{LogGroupName: new("g"), RetentionInDays: new(int32(30))}))
	}
	equal(t, "calls", []string{retain(), create(), create(), retain()}, []string{"ResourceNotFoundException", "", "ResourceAlreadyExistsException", ""})
	out, err := client.DescribeLogGroups(t.Context(), &cloudwatchlogs.DescribeLogGroupsInput{})
	if err != nil || len(out.LogGroups) != 1 || *out.LogGroups[0].LogGroupName != "g" || *out.LogGroups[0].RetentionInDays != 30 {
		t.Errorf("got %+v, %v", out, err)
	}
}
