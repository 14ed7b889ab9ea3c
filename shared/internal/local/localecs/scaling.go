package localecs

import (
	"cmp"
	"slices"
	"time"
)

const (
	maxUnplaced = 500
	// scalingTimeout is how long a task waits for managed scaling.
	scalingTimeout = 30 * time.Minute
	// stepFromZero is what an empty group starts with, whatever waits.
	stepFromZero = 2

	defaultPeriod     = time.Minute
	defaultLaunchTime = time.Minute // assumed
	defaultWarmUp     = 5 * time.Minute
)

// Scaling is how managed scaling adds instances. It never removes one.
type Scaling struct {
	// Instance is what it launches. Without a Size it launches nothing.
	Instance Instance
	// Max is the most instances of the provider, however they came; 0 is unlimited.
	Max int
	// Period is from one look at the waiting tasks to the next; 0 is a minute.
	Period time.Duration
	// LaunchTime is from a step until its instances join; 0 is a minute.
	LaunchTime time.Duration
	// WarmUp is the least time from one step to the next; 0 is five minutes.
	WarmUp time.Duration
}

// scaler is one capacity provider's managed scaling at work.
type scaler struct {
	Scaling
	// watching is set while a look at the waiting tasks is scheduled.
	watching bool
	warmAt   time.Time
}

// PeakProvisioning returns the most tasks that have waited for an instance at
// once in one cluster, which has 500 places for them.
func (s *Service) PeakProvisioning() int { return s.peakUnplaced }

// Instances returns how many instances a cluster has now.
func (s *Service) Instances(clusterName string) int {
	if c := s.findCluster(clusterName); c != nil {
		return len(c.instances)
	}
	return 0
}

// awaitRoom leaves a task unplaced until an instance has room or scalingTimeout passes.
func (s *Service) awaitRoom(t *task) {
	c := t.launch.cluster
	c.unplaced = append(c.unplaced, t)
	s.peakUnplaced = max(s.peakUnplaced, len(c.unplaced))
	s.unlessStopping(t, scalingTimeout, func() {
		if !t.PlacedAt.IsZero() {
			return
		}
		reason := t.launch.miss().Reason
		if reason == emptyProvider {
			reason = cmp.Or(Resources{}.shortage(t.Resources), reason)
		}
		s.finish(t, RawStop{StopCode: "TaskFailedToStart", StoppedReason: "TaskFailedToStart: " + reason})
	})
	s.watch(c, t.launch.provider)
	s.advance(t, statusProvisioning)
}

// fill places waiting tasks on an instance that has gained room. AWS does not
// say in which order, so there is none.
func (s *Service) fill(host *instance) {
	c := host.cluster
	for {
		var fitting []*task
		for _, t := range c.unplaced {
			if host.obstacle(t.launch) == "" {
				fitting = append(fitting, t)
			}
		}
		if len(fitting) == 0 {
			return
		}
		t := fitting[s.random.IntN(len(fitting))]
		c.unplaced = without(c.unplaced, t)
		s.place(t, host)
	}
}

// waitingFor returns the unplaced tasks of one capacity provider.
func (c *cluster) waitingFor(provider string) []*task {
	return slices.DeleteFunc(slices.Clone(c.unplaced), func(t *task) bool { return t.launch.provider != provider })
}

// watch lets a provider's managed scaling act once a period while tasks wait for it.
func (s *Service) watch(c *cluster, provider string) {
	group := c.scalers[provider]
	if group == nil || group.watching || len(c.waitingFor(provider)) == 0 {
		return
	}
	group.watching = true
	now := s.clock.Now()
	period := cmp.Or(group.Period, defaultPeriod)
	nextLook := now.Truncate(period).Add(period)
	s.clock.After(nextLook.Sub(now), func() {
		group.watching = false
		s.scaleOut(c, provider)
		s.watch(c, provider)
	})
}

func (s *Service) scaleOut(c *cluster, provider string) {
	group := c.scalers[provider]
	if s.clock.Now().Before(group.warmAt) {
		return
	}
	model := group.Instance
	model.Provider = provider
	present := 0
	for _, host := range c.instances {
		if host.Provider == model.Provider {
			present++
		}
	}
	step := instancesFor(c.waitingFor(provider), model)
	if step > 0 && present == 0 {
		step = stepFromZero
	}
	if group.Max > 0 {
		step = min(step, group.Max-present)
	}
	if step <= 0 {
		return
	}
	launchTime := cmp.Or(group.LaunchTime, defaultLaunchTime)
	warmUp := cmp.Or(group.WarmUp, defaultWarmUp)
	group.warmAt = s.clock.Now().Add(max(warmUp, launchTime))
	s.clock.After(launchTime, func() {
		for i := 0; i < step && c.status == active; i++ {
			s.Join(c.Name, model)
		}
	})
}

// instancesFor packs tasks onto new instances, and returns how many that takes.
// A task too big for one is no demand. Nor is one with a memberOf constraint,
// of which AWS says only that it can stop a scale-out.
func instancesFor(tasks []*task, model Instance) int {
	var packed []*instance
	empty := newInstance(model)
	for _, t := range tasks {
		if len(t.launch.constraints.memberOf) > 0 || empty.obstacle(t.launch) != "" {
			continue
		}
		i := slices.IndexFunc(packed, func(host *instance) bool { return host.obstacle(t.launch) == "" })
		if i < 0 {
			i = len(packed)
			packed = append(packed, newInstance(model))
		}
		packed[i].reserve(t.launch)
	}
	return len(packed)
}
