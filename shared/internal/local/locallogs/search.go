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
	var terms filterTerms
	for _, match := range patternTerm.FindAllStringSubmatch(pattern, -1) {
		term := match[2] + match[3] // the phrase or the word; the other is empty
		switch match[1] {
		case "?":
			terms.optional = append(terms.optional, term)
		case "-":
			terms.excluded = append(terms.excluded, term)
		default:
			terms.required = append(terms.required, term)
		}
	}
	return terms.match, nil
}

type filterTerms struct{ required, optional, excluded []string }

func (t filterTerms) match(message string) bool {
	has := func(term string) bool { return strings.Contains(message, term) }
	lacks := func(term string) bool { return !has(term) }
	// Beside other terms, CloudWatch ignores the optional ones.
	onlyOptional := t.optional != nil && t.required == nil && t.excluded == nil
	if onlyOptional {
		return slices.ContainsFunc(t.optional, has)
	}
	return !slices.ContainsFunc(t.excluded, has) && !slices.ContainsFunc(t.required, lacks)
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
	reply := streamsReply{Streams: []streamView{}}
	byTime := in.OrderBy == "LastEventTime"
	byTimeWithPrefix := byTime && in.LogStreamNamePrefix != ""
	if in.Limit < 0 || in.Limit > maxStreams || byTimeWithPrefix {
		return reply, wire.Errorf("InvalidParameterException", "limit must be up to %d, and LastEventTime takes no prefix.", maxStreams)
	}
	g, err := s.group(in.LogGroupName)
	if err != nil {
		return reply, err
	}
	for _, name := range slices.Sorted(maps.Keys(g.streams)) {
		if strings.HasPrefix(name, in.LogStreamNamePrefix) {
			reply.Streams = append(reply.Streams, viewStream(in.LogGroupName, name, g.streams[name]))
		}
	}
	if byTime {
		slices.SortStableFunc(reply.Streams, func(a, b streamView) int { return cmp.Compare(a.Last, b.Last) })
	}
	if in.Descending {
		slices.Reverse(reply.Streams)
	}
	from, err := resumeAt(in.NextToken, 0, len(reply.Streams))
	if err != nil {
		return reply, err
	}
	to := min(from+cmp.Or(in.Limit, maxStreams), len(reply.Streams))
	if to < len(reply.Streams) {
		reply.NextToken = forwardToken(to)
	}
	reply.Streams = reply.Streams[from:to]
	return reply, nil
}

func viewStream(groupName, name string, events []*event) streamView {
	return streamView{
		Name:         name,
		ARN:          wire.ARN("logs", "log-group:"+groupName+":log-stream:"+name),
		CreationTime: events[0].Timestamp,
		First:        events[0].Timestamp,
		Last:         events[len(events)-1].Timestamp,
	}
}
