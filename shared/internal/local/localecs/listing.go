package localecs

import (
	"cmp"
	"strconv"
	"strings"
)

// listing is a task's entry under one of the filters that ListTasks offers.
type listing struct {
	filter   listFilter
	sequence int
	task     *task
}

type listFilter struct{ desiredStatus, family, startedBy string }

func (l listing) before(other listing) bool {
	a := l.filter
	b := other.filter
	if a == b {
		return l.sequence < other.sequence
	}
	return cmp.Or(
		strings.Compare(a.desiredStatus, b.desiredStatus),
		strings.Compare(a.family, b.family),
		strings.Compare(a.startedBy, b.startedBy),
	) < 0
}

func (t *task) filters() []listFilter {
	if t.desiredStatus == "" {
		return nil
	}
	filters := []listFilter{
		{desiredStatus: t.desiredStatus},
		{desiredStatus: t.desiredStatus, family: t.launch.definition.Family},
	}
	if t.desiredStatus == statusRunning && t.StartedBy != "" {
		filters = append(filters, listFilter{desiredStatus: statusRunning, startedBy: t.StartedBy})
	}
	return filters
}

// setDesiredStatus sets the desired status and moves the task's listings. With "" it has none.
func (t *task) setDesiredStatus(status string) {
	listings := t.launch.cluster.listings
	for _, filter := range t.filters() {
		listings.Delete(listing{filter: filter, sequence: t.sequence, task: t})
	}
	t.desiredStatus = status
	for _, filter := range t.filters() {
		listings.ReplaceOrInsert(listing{filter: filter, sequence: t.sequence, task: t})
	}
}

type listTasksInput struct {
	paging
	Cluster, DesiredStatus, Family, StartedBy, LaunchType, ContainerInstance string
}

type listTasksOutput struct {
	ARNs      []string `json:"taskArns"`
	NextToken string   `json:"nextToken,omitempty"`
}

func (s *Service) listTasks(in listTasksInput) (listTasksOutput, error) {
	out := listTasksOutput{ARNs: []string{}}
	otherFilters := in.DesiredStatus != "" || in.Family != "" || in.LaunchType != "" || in.ContainerInstance != ""
	if in.StartedBy != "" && otherFilters {
		return out, invalidParameter("cannot specify startedBy with other arguments")
	}
	c, err := s.activeCluster(in.Cluster)
	if err != nil {
		return out, err
	}
	start, size, err := in.bounds()
	if err != nil {
		return out, err
	}
	filter := listFilter{desiredStatus: cmp.Or(in.DesiredStatus, statusRunning), family: in.Family, startedBy: in.StartedBy}
	c.listings.AscendGreaterOrEqual(listing{filter: filter, sequence: start}, func(entry listing) bool {
		if entry.filter != filter {
			return false
		}
		t := entry.task
		otherLaunchType := in.LaunchType != "" && in.LaunchType != t.launch.launchType
		elsewhere := in.ContainerInstance != "" && (t.host == nil || lastPart(t.host.arn) != lastPart(in.ContainerInstance))
		if otherLaunchType || elsewhere || s.clock.Now().Before(t.visibleAt) {
			return true
		}
		if len(out.ARNs) == size {
			out.NextToken = strconv.Itoa(entry.sequence)
			return false
		}
		out.ARNs = append(out.ARNs, t.ARN)
		return true
	})
	return out, nil
}
