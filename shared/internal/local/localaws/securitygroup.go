package localaws

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

// securityGroups keeps the groups that a launcher makes for its tasks. They filter
// no traffic, so their rules are not kept.
type securityGroups struct {
	groups  []securityGroup
	created int
}

type securityGroup struct {
	ID          string   `xml:"groupId"`
	Name        string   `xml:"groupName"`
	Description string   `xml:"groupDescription"`
	VPC         string   `xml:"vpcId"`
	Tags        []ec2Tag `xml:"tagSet>item"`
}

type ec2Tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

func securityGroupOperations() wire.Operations {
	s := &securityGroups{}
	return wire.Operations{
		"CreateSecurityGroup":           handleQuery(noDryRun(s.create), "GroupName", "GroupDescription", "VpcId", "TagSpecification", "DryRun"),
		"AuthorizeSecurityGroupIngress": handleQuery(noDryRun(s.authorize), "GroupId", "GroupName", "IpPermissions", "DryRun"),
		"DeleteSecurityGroup":           handleQuery(noDryRun(s.delete), "GroupId", "GroupName", "DryRun"),
		"DescribeSecurityGroups":        handleQuery(s.describe, "Filter"),
	}
}

// noDryRun lets DryRun through only if it is false, as Dask sends it.
func noDryRun(fn func(url.Values) (groupReply, error)) func(url.Values) (groupReply, error) {
	return func(form url.Values) (groupReply, error) {
		if form.Get("DryRun") == "true" {
			return groupReply{}, wire.Unsupported("DryRun")
		}
		return fn(form)
	}
}

type groupReply struct {
	Return bool   `xml:"return"`
	ID     string `xml:"groupId,omitempty"`
}

// index finds the group that a request names by id or by name.
func (s *securityGroups) index(form url.Values) (int, error) {
	id := form.Get("GroupId")
	name := form.Get("GroupName")
	at := slices.IndexFunc(s.groups, func(g securityGroup) bool { return g.ID == id || g.Name == name })
	if at < 0 {
		return 0, wire.Errorf("InvalidGroup.NotFound", "The security group '%s' does not exist", cmp.Or(id, name))
	}
	return at, nil
}

func (s *securityGroups) create(form url.Values) (groupReply, error) {
	group := securityGroup{
		Name:        form.Get("GroupName"),
		Description: form.Get("GroupDescription"),
		VPC:         cmp.Or(form.Get("VpcId"), vpcID),
	}
	switch {
	case group.Name == "" || group.Description == "":
		return groupReply{}, wire.Errorf("MissingParameter", "The request must contain the parameters GroupName and GroupDescription")
	case group.VPC != vpcID:
		return groupReply{}, wire.Errorf("InvalidVpcID.NotFound", "The vpc ID '%s' does not exist", group.VPC)
	case slices.ContainsFunc(s.groups, func(g securityGroup) bool { return g.Name == group.Name }):
		return groupReply{}, wire.Errorf("InvalidGroup.Duplicate", "The security group '%s' already exists for VPC '%s'", group.Name, vpcID)
	}
	for _, member := range members(form, "TagSpecification.1.Tag", ".Key") {
		group.Tags = append(group.Tags, ec2Tag{Key: form.Get(member + ".Key"), Value: form.Get(member + ".Value")})
	}
	s.created++
	group.ID = fmt.Sprintf("sg-%017x", s.created)
	s.groups = append(s.groups, group)
	return groupReply{Return: true, ID: group.ID}, nil
}

func (s *securityGroups) authorize(form url.Values) (groupReply, error) {
	_, err := s.index(form)
	return groupReply{Return: true}, err
}

func (s *securityGroups) delete(form url.Values) (groupReply, error) {
	at, err := s.index(form)
	if err != nil {
		return groupReply{}, err
	}
	s.groups = slices.Delete(s.groups, at, at+1)
	return groupReply{Return: true}, nil
}

type groupsReply struct {
	Groups []securityGroup `xml:"securityGroupInfo>item"`
}

// describe knows only the filter "tag:KEY".
func (s *securityGroups) describe(form url.Values) (groupsReply, error) {
	groups := slices.Clone(s.groups)
	for _, filter := range members(form, "Filter", ".Name") {
		key, byTag := strings.CutPrefix(form.Get(filter+".Name"), "tag:")
		if !byTag {
			return groupsReply{}, wire.Unsupported("the filter %s", key)
		}
		var wanted []ec2Tag
		for _, member := range members(form, filter+".Value", "") {
			wanted = append(wanted, ec2Tag{Key: key, Value: form.Get(member)})
		}
		groups = slices.DeleteFunc(groups, func(g securityGroup) bool { return !g.hasAnyTag(wanted) })
	}
	return groupsReply{groups}, nil
}

func (g securityGroup) hasAnyTag(tags []ec2Tag) bool {
	return slices.ContainsFunc(tags, func(tag ec2Tag) bool { return slices.Contains(g.Tags, tag) })
}
