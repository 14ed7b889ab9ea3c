package localecs

import (
	"slices"
	"strings"
)

const maxStrategies = 5

// obstacles are the reasons why an instance cannot take a task. The later the
// reason, the closer the instance came.
var obstacles = []string{
	emptyProvider, noActiveInstances, notMember, agentDisconnected, notDistinct,
	shortOfGPU, shortOfMemory, shortOfCPU, portsTaken, udpPortsTaken, shortOfInterfaces,
}

const (
	emptyProvider     = "EMPTY CAPACITY PROVIDER"
	noActiveInstances = "NO ACTIVE INSTANCES"
	notMember         = "MemberOf placement constraint unsatisfied."
	agentDisconnected = "AGENT"
	notDistinct       = "DistinctInstance placement constraint unsatisfied."
	shortOfGPU        = "RESOURCE:GPU"
	shortOfMemory     = "RESOURCE:MEMORY"
	shortOfCPU        = "RESOURCE:CPU"
	portsTaken        = "RESOURCE:PORTS"
	udpPortsTaken     = "RESOURCE:PORTS_UDP"
	shortOfInterfaces = "RESOURCE:ENI"
)

// obstacle returns why an instance cannot take a task, or "" if it can.
func (host *instance) obstacle(l *launch) string {
	shortage := host.free.shortage(host.needOf(l))
	switch {
	case l.provider != "" && l.provider != host.Provider:
		return emptyProvider
	case host.status != active:
		return noActiveInstances
	case slices.ContainsFunc(l.constraints.memberOf, func(holds predicate) bool { return !holds(host) }):
		return notMember
	case !host.connected:
		return agentDisconnected
	case l.constraints.distinct && host.groups[l.group] > 0:
		return notDistinct
	case !host.suits(l):
		return shortOfGPU
	case shortage != "":
		return shortage
	case overlap(host.ports.tcp, l.definition.ports.tcp):
		return portsTaken
	case overlap(host.ports.udp, l.definition.ports.udp):
		return udpPortsTaken
	case l.definition.awsvpc() && host.outOfInterfaces():
		return shortOfInterfaces
	}
	return ""
}

func (host *instance) outOfInterfaces() bool {
	return host.Interfaces > 0 && host.usedInterfaces == host.Interfaces
}

// reserve takes what a task needs of an instance.
func (host *instance) reserve(l *launch) {
	host.free = host.free.minus(host.take(l))
	host.ports = host.ports.plus(l.definition.ports)
	host.groups[l.group]++
	if l.definition.awsvpc() {
		host.usedInterfaces++
	}
}

// release undoes reserve.
func (host *instance) release(l *launch) {
	host.free = host.free.plus(host.giveBack(l))
	host.ports = host.ports.minus(l.definition.ports)
	host.groups[l.group]--
	if host.groups[l.group] == 0 {
		delete(host.groups, l.group)
	}
	if l.definition.awsvpc() {
		host.usedInterfaces--
	}
}

// chooseInstance returns where a task goes, or nil. ECS promises nothing beyond
// the strategies, so chance settles what they leave open.
func (s *Service) chooseInstance(l *launch) *instance {
	var fitting []*instance
	for _, host := range l.cluster.instances {
		if host.obstacle(l) == "" {
			fitting = append(fitting, host)
		}
	}
	if len(fitting) == 0 {
		return nil
	}
	for _, strategy := range l.request.PlacementStrategy {
		score := strategy.scorer(l)
		best := slices.MinFunc(fitting, func(a, b *instance) int { return score(a) - score(b) })
		fitting = slices.DeleteFunc(fitting, func(host *instance) bool { return score(host) > score(best) })
	}
	return fitting[s.random.IntN(len(fitting))]
}

// miss says why a task has no place, for the instance that came closest.
func (l *launch) miss() failure {
	closest := failure{Reason: emptyProvider}
	rank := 0
	for _, host := range l.cluster.instances {
		reason := host.obstacle(l)
		if r := slices.Index(obstacles, reason); r > rank {
			closest = failure{ARN: host.arn, Reason: reason}
			rank = r
		}
	}
	return closest
}

type placementStrategy struct{ Type, Field string }

func checkStrategies(strategies []placementStrategy) error {
	if len(strategies) > maxStrategies {
		return invalidParameter("A task can have at most %d placement strategies.", maxStrategies)
	}
	for _, s := range strategies {
		if !s.valid() {
			return invalidParameter("The placement strategy %q does not take the field %q.", s.Type, s.Field)
		}
	}
	return nil
}

func (s placementStrategy) valid() bool {
	field := strings.ToLower(s.Field)
	switch s.Type {
	case "random":
		return true
	case "binpack":
		return field == "cpu" || field == "memory"
	case "spread":
		return field == "instanceid" || field == "host" || strings.HasPrefix(s.Field, attributePrefix)
	}
	return false
}

// scorer rates instances for a task. The lowest score is the best.
func (s placementStrategy) scorer(l *launch) func(*instance) int {
	switch {
	case s.Type == "random":
		return func(*instance) int { return 0 }
	case s.Type == "binpack" && strings.EqualFold(s.Field, "cpu"):
		return func(host *instance) int { return host.free.CPU }
	case s.Type == "binpack":
		return func(host *instance) int { return host.free.Memory }
	}
	// Spreading evens out the tasks of one group over the values of the field.
	tasks := map[string]int{}
	for _, host := range l.cluster.instances {
		value, _ := host.field(s.Field)
		tasks[value] += host.groups[l.group]
	}
	return func(host *instance) int {
		value, _ := host.field(s.Field)
		return tasks[value]
	}
}
