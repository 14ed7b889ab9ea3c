// Package locallogs is the embedded AWS's CloudWatch Logs.
package locallogs

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"ecsq/shared/internal/local/vtime"
	"ecsq/shared/internal/local/wire"
)

const maxPage = 10_000

// Service holds the log groups. Nothing in them expires.
type Service struct {
	clock  *vtime.Scheduler
	groups map[string]*group
}

// A group holds its events in time order, all together and by stream.
type group struct {
	events  []*event
	streams map[string][]*event
	// retentionInDays is only reported.
	retentionInDays int
}

type event struct {
	Timestamp     int64  `json:"timestamp"`
	IngestionTime int64  `json:"ingestionTime"`
	Message       string `json:"message"`
	stream        string
}

// New returns a service with no groups.
func New(clock *vtime.Scheduler) *Service {
	return &Service{clock: clock, groups: map[string]*group{}}
}

// CreateGroup adds a group, unless it exists.
func (s *Service) CreateGroup(name string) {
	if s.groups[name] == nil {
		s.groups[name] = &group{streams: map[string][]*event{}}
	}
}

// Write appends a line, creating its group and stream as needed.
func (s *Service) Write(groupName, stream, line string) {
	s.CreateGroup(groupName)
	g, now := s.groups[groupName], s.clock.Now().UnixMilli()
	e := &event{Timestamp: now, IngestionTime: now, Message: line, stream: stream}
	g.events = append(g.events, e)
	g.streams[stream] = append(g.streams[stream], e)
}

// Lines returns the lines of all of a group's streams, oldest first.
func (s *Service) Lines(groupName string) []string {
	var lines []string
	if g := s.groups[groupName]; g != nil {
		for _, e := range g.events {
			lines = append(lines, e.Message)
		}
	}
	return lines
}

// Operations returns the API.
func (s *Service) Operations() wire.Operations {
	return wire.Operations{
		"GetLogEvents": wire.Handle(s.getLogEvents), "FilterLogEvents": wire.Handle(s.filterLogEvents), "DescribeLogStreams": wire.Handle(s.describeLogStreams),
		"CreateLogGroup": wire.Handle(s.createLogGroup), "PutRetentionPolicy": wire.Handle(s.putRetentionPolicy), "DescribeLogGroups": wire.Handle(s.describeLogGroups),
	}
}

// query is what both operations take.
type query struct {
	LogGroupName string `json:"logGroupName"`
	StartTime    int64  `json:"startTime"`
	EndTime      *int64 `json:"endTime"`
	Limit        int    `json:"limit"`
	NextToken    string `json:"nextToken"`
}

func (s *Service) open(q query) (g *group, limit int, err error) {
	if q.Limit < 0 || q.Limit > maxPage {
		return nil, 0, wire.Errorf("InvalidParameterException", "limit must be between 1 and %d.", maxPage)
	}
	if g = s.groups[q.LogGroupName]; g == nil {
		return nil, 0, wire.Errorf("ResourceNotFoundException", "The specified log group does not exist.")
	}
	return g, cmp.Or(q.Limit, maxPage), nil
}

// window returns the range of events from StartTime up to, not at, EndTime.
func (q query) window(events []*event) (from, to int) {
	firstAt := func(millis int64) int {
		return sort.Search(len(events), func(i int) bool { return events[i].Timestamp >= millis })
	}
	from, to = firstAt(q.StartTime), len(events)
	if q.EndTime != nil {
		to = max(from, firstAt(*q.EndTime))
	}
	return from, to
}

// A token is a direction and a position between two events: "f/12" or "b/12".
func token(direction string, position int) string { return direction + "/" + strconv.Itoa(position) }

func parseToken(text string, from, to int) (forward bool, position int, err error) {
	direction, digits, _ := strings.Cut(text, "/")
	position, err = strconv.Atoi(digits)
	if err != nil || direction != "f" && direction != "b" {
		return false, 0, wire.Errorf("InvalidParameterException", "The specified nextToken is invalid.")
	}
	return direction == "f", min(max(position, from), to), nil
}

type getRequest struct {
	query
	LogStreamName string `json:"logStreamName"`
	StartFromHead bool   `json:"startFromHead"`
}

type getReply struct {
	Events            []*event `json:"events"`
	NextForwardToken  string   `json:"nextForwardToken"`
	NextBackwardToken string   `json:"nextBackwardToken"`
}

func (s *Service) getLogEvents(in getRequest) (getReply, error) {
	g, limit, err := s.open(in.query)
	if err != nil {
		return getReply{}, err
	}
	events := g.streams[in.LogStreamName]
	if events == nil {
		return getReply{}, wire.Errorf("ResourceNotFoundException", "The specified log stream does not exist.")
	}
	from, to := in.window(events)
	forward, position := in.StartFromHead, to
	if forward {
		position = from
	}
	if in.NextToken != "" {
		if forward, position, err = parseToken(in.NextToken, from, to); err != nil {
			return getReply{}, err
		}
	}
	if forward {
		from, to = position, min(to, position+limit)
	} else {
		from, to = max(from, position-limit), position
	}
	return getReply{events[from:to], token("f", to), token("b", from)}, nil
}

type filterRequest struct {
	query
	LogStreamNames      []string `json:"logStreamNames"`
	LogStreamNamePrefix string   `json:"logStreamNamePrefix"`
	FilterPattern       string   `json:"filterPattern"`
	Interleaved         bool     `json:"interleaved"` // AWS always interleaves
}

type filteredEvent struct {
	*event
	EventID       string `json:"eventId"`
	LogStreamName string `json:"logStreamName"`
}

type filterReply struct {
	Events    []filteredEvent `json:"events"`
	NextToken string          `json:"nextToken,omitempty"`
}

func (s *Service) filterLogEvents(in filterRequest) (filterReply, error) {
	reply := filterReply{Events: []filteredEvent{}}
	g, limit, err := s.open(in.query)
	if err != nil {
		return reply, err
	}
	if len(in.LogStreamNames) > 100 || len(in.LogStreamNames) > 0 && in.LogStreamNamePrefix != "" {
		return reply, wire.Errorf("InvalidParameterException", "Give up to 100 logStreamNames or a logStreamNamePrefix, not both.")
	}
	for _, name := range in.LogStreamNames {
		if _, exists := g.streams[name]; !exists {
			return reply, wire.Errorf("ResourceNotFoundException", "The specified log stream does not exist.")
		}
	}
	matches, err := matcher(in.FilterPattern)
	if err != nil {
		return reply, err
	}
	if in.EndTime != nil {
		*in.EndTime++ // this operation includes its end
	}
	from, to := in.window(g.events)
	if in.NextToken != "" {
		if _, from, err = parseToken(in.NextToken, from, to); err != nil {
			return reply, err
		}
	}
	// Like AWS, it searches a bounded stretch, so a page can be empty and not the last.
	end := min(to, from+maxPage)
	for ; from < end && len(reply.Events) < limit; from++ {
		e := g.events[from]
		if matches(e.Message) && strings.HasPrefix(e.stream, in.LogStreamNamePrefix) && (len(in.LogStreamNames) == 0 || slices.Contains(in.LogStreamNames, e.stream)) {
			reply.Events = append(reply.Events, filteredEvent{e, strconv.Itoa(from), e.stream})
		}
	}
	if from < to {
		reply.NextToken = token("f", from)
	}
	return reply, nil
}
