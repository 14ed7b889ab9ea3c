package localaws

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"ecsq/shared/internal/local/vtime"
	"ecsq/shared/internal/local/wire"
)

// iam keeps the roles that a launcher makes for its tasks. They grant nothing.
type iam struct {
	clock *vtime.Scheduler
	roles map[string]*role
}

type role struct {
	RoleName   string
	Path       string
	ARN        string `xml:"Arn"`
	CreateDate time.Time

	tags     []roleTag
	policies []attachedPolicy
}

type roleTag struct{ Key, Value string }

type attachedPolicy struct {
	ARN string `xml:"PolicyArn"`
}

var roleName = regexp.MustCompile(`^[\w+=,.@-]{1,64}$`)

func iamOperations(clock *vtime.Scheduler) wire.Operations {
	s := &iam{clock: clock, roles: map[string]*role{}}
	return wire.Operations{
		"CreateRole":               handleQuery(s.createRole, "RoleName", "AssumeRolePolicyDocument", "Description", "Tags"),
		"DeleteRole":               handleQuery(s.deleteRole, "RoleName"),
		"ListRoles":                handleQuery(s.listRoles),
		"ListRoleTags":             handleQuery(s.listRoleTags, "RoleName"),
		"AttachRolePolicy":         handleQuery(s.attachPolicy, "RoleName", "PolicyArn"),
		"DetachRolePolicy":         handleQuery(s.detachPolicy, "RoleName", "PolicyArn"),
		"ListAttachedRolePolicies": handleQuery(s.listPolicies, "RoleName"),
	}
}

func (s *iam) find(form url.Values) (*role, error) {
	name := form.Get("RoleName")
	if r := s.roles[name]; r != nil {
		return r, nil
	}
	return nil, noSuchEntity("The role with name " + name + " cannot be found.")
}

func noSuchEntity(message string) error {
	return &wire.Error{Status: http.StatusNotFound, Code: "NoSuchEntity", Message: message}
}

type createRoleReply struct {
	Role *role `xml:"CreateRoleResult>Role"`
}

func (s *iam) createRole(form url.Values) (createRoleReply, error) {
	name := form.Get("RoleName")
	if !roleName.MatchString(name) {
		return createRoleReply{}, wire.Errorf("ValidationError", "roleName must be 1 to 64 letters, numbers and _+=,.@-")
	}
	if s.roles[name] != nil {
		return createRoleReply{}, &wire.Error{
			Status:  http.StatusConflict,
			Code:    "EntityAlreadyExists",
			Message: "Role with name " + name + " already exists.",
		}
	}
	r := &role{
		RoleName:   name,
		Path:       "/",
		ARN:        "arn:aws:iam::" + wire.Account + ":role/" + name,
		CreateDate: s.clock.Now().UTC(),
	}
	for _, member := range members(form, "Tags.member", ".Key") {
		r.tags = append(r.tags, roleTag{Key: form.Get(member + ".Key"), Value: form.Get(member + ".Value")})
	}
	s.roles[name] = r
	return createRoleReply{r}, nil
}

func (s *iam) deleteRole(form url.Values) (struct{}, error) {
	r, err := s.find(form)
	if err != nil {
		return struct{}{}, err
	}
	if len(r.policies) > 0 {
		return struct{}{}, &wire.Error{
			Status:  http.StatusConflict,
			Code:    "DeleteConflict",
			Message: "Cannot delete entity, must detach all policies first.",
		}
	}
	delete(s.roles, r.RoleName)
	return struct{}{}, nil
}

type listRolesReply struct {
	Roles       []*role `xml:"ListRolesResult>Roles>member"`
	IsTruncated bool    `xml:"ListRolesResult>IsTruncated"`
}

func (s *iam) listRoles(url.Values) (listRolesReply, error) {
	var reply listRolesReply
	for _, name := range slices.Sorted(maps.Keys(s.roles)) {
		reply.Roles = append(reply.Roles, s.roles[name])
	}
	return reply, nil
}

type roleTagsReply struct {
	Tags []roleTag `xml:"ListRoleTagsResult>Tags>member"`
}

func (s *iam) listRoleTags(form url.Values) (roleTagsReply, error) {
	r, err := s.find(form)
	if err != nil {
		return roleTagsReply{}, err
	}
	return roleTagsReply{r.tags}, nil
}

func (s *iam) attachPolicy(form url.Values) (struct{}, error) {
	r, err := s.find(form)
	if err != nil {
		return struct{}{}, err
	}
	policy := attachedPolicy{form.Get("PolicyArn")}
	if !slices.Contains(r.policies, policy) {
		r.policies = append(r.policies, policy)
	}
	return struct{}{}, nil
}

func (s *iam) detachPolicy(form url.Values) (struct{}, error) {
	r, err := s.find(form)
	if err != nil {
		return struct{}{}, err
	}
	policy := attachedPolicy{form.Get("PolicyArn")}
	at := slices.Index(r.policies, policy)
	if at < 0 {
		return struct{}{}, noSuchEntity("Policy " + policy.ARN + " was not found.")
	}
	r.policies = slices.Delete(r.policies, at, at+1)
	return struct{}{}, nil
}

type policiesReply struct {
	Policies []attachedPolicy `xml:"ListAttachedRolePoliciesResult>AttachedPolicies>member"`
}

func (s *iam) listPolicies(form url.Values) (policiesReply, error) {
	r, err := s.find(form)
	if err != nil {
		return policiesReply{}, err
	}
	return policiesReply{r.policies}, nil
}
