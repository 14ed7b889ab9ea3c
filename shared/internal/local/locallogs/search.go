package locallogs

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

// patternTerm is a word or a quoted phrase, after ? if it is optional or - if it is excluded.
var patternTerm = regexp.MustCompile(`([?-]?)(?:"([^"]*)"|(\w+))(?:\s+|$)`)

// matcher reads a filter pattern for plain text. Those for JSON, columns and
// regular expressions are not implemented.
func matcher(pattern string) (func(message string) bool, error) {
	if strings.TrimSpace(patternTerm.ReplaceAllString(pattern, "")) != "" {
		return nil, wire.Unsupported("filter patterns other than words and quoted phrases")
	}
	terms := map[string][]string{}
	for _, term := range patternTerm.FindAllStringSubmatch(pattern, -1) {
		terms[term[1]] = append(terms[term[1]], term[2]+term[3])
	}
	return func(message string) bool {
		has := func(term string) bool { return strings.Contains(message, term) }
		if len(terms) == 1 && terms["?"] != nil { // beside other terms, CloudWatch ignores these
			return slices.ContainsFunc(terms["?"], has)
		}
		return !slices.ContainsFunc(terms["-"], has) && !slices.ContainsFunc(terms[""], func(term string) bool { return !has(term) })
	}, nil
}

type streamsRequest struct {
	LogGroupName, LogStreamNamePrefix, OrderBy, NextToken string

	Descending bool
	Limit      int
}

type streamView struct {
	Name         string `json:"logStreamName"`
	ARN          string `json:"arn"`
	CreationTime int64  `json:"creationTime"`
	First        int64  `json:"firstEventTimestamp"`
	Last         int64  `json:"lastEventTimestamp"`
}

type streamsReply struct {
	Streams   []streamView `json:"logStreams"`
	NextToken string       `json:"nextToken,omitempty"`
}

func (s *Service) describeLogStreams(in streamsRequest) (streamsReply, error) {
	const maxStreams = 50
	reply, byTime := streamsReply{Streams: []streamView{}}, in.OrderBy == "LastEventTime"
	if in.Limit < 0 || in.Limit > maxStreams || byTime && in.LogStreamNamePrefix != "" {
		return reply, wire.Errorf("InvalidParameterException", "limit must be up to %d, and LastEventTime takes no prefix.", maxStreams)
	}
	g, _, err := s.open(query{LogGroupName: in.LogGroupName})
	if err != nil {
		return reply, err
	}
	for _, name := range slices.Sorted(maps.Keys(g.streams)) {
		if events := g.streams[name]; strings.HasPrefix(name, in.LogStreamNamePrefix) {
			arn := wire.ARN("logs", "log-group:"+in.LogGroupName+":log-stream:"+name)
			reply.Streams = append(reply.Streams, streamView{name, arn, events[0].Timestamp, events[0].Timestamp, events[len(events)-1].Timestamp})
		}
	}
	if byTime {
		slices.SortStableFunc(reply.Streams, func(a, b streamView) int { return cmp.Compare(a.Last, b.Last) })
	}
	if in.Descending {
		slices.Reverse(reply.Streams)
	}
	_, from, err := parseToken(cmp.Or(in.NextToken, token("f", 0)), 0, len(reply.Streams))
	to := min(from+cmp.Or(in.Limit, maxStreams), len(reply.Streams))
	if to < len(reply.Streams) {
		reply.NextToken = token("f", to)
	}
	reply.Streams = reply.Streams[from:to]
	return reply, err
}
