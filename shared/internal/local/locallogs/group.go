package locallogs

import (
	"maps"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

type createGroupRequest struct {
	LogGroupName string `json:"logGroupName"`
	// Tags are dropped, since no call here reads them.
	Tags map[string]string `json:"tags"`
}

func (s *Service) createLogGroup(in createGroupRequest) (struct{}, error) {
	switch {
	case in.LogGroupName == "":
		return struct{}{}, wire.Errorf("InvalidParameterException", "logGroupName must not be empty.")
	case s.groups[in.LogGroupName] != nil:
		return struct{}{}, wire.Errorf("ResourceAlreadyExistsException", "The specified log group already exists")
	}
	s.CreateGroup(in.LogGroupName)
	return struct{}{}, nil
}

type groupView struct {
	Name            string `json:"logGroupName"`
	RetentionInDays int    `json:"retentionInDays,omitempty"`
}

func (s *Service) putRetentionPolicy(in groupView) (struct{}, error) {
	g, err := s.group(in.Name)
	if err != nil {
		return struct{}{}, err
	}
	g.retentionInDays = in.RetentionInDays
	return struct{}{}, nil
}

type groupsRequest struct {
	LogGroupNamePrefix string `json:"logGroupNamePrefix"`
}

type groupsReply struct {
	Groups []groupView `json:"logGroups"`
}

func (s *Service) describeLogGroups(in groupsRequest) (groupsReply, error) {
	reply := groupsReply{Groups: []groupView{}}
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		if strings.HasPrefix(name, in.LogGroupNamePrefix) {
			reply.Groups = append(reply.Groups, groupView{Name: name, RetentionInDays: s.groups[name].retentionInDays})
		}
	}
	return reply, nil
}
