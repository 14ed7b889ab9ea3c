package sim

import (
	"math"
	"slices"
	"time"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// providerMode is what stands behind each kind of instance.
type providerMode string

const (
	noProviders      providerMode = "no providers"
	fixedProviders   providerMode = "fixed providers"
	scalingProviders providerMode = "scaling providers"
)

const (
	typeAttribute = "ecs.instance-type"
	// diskAttribute is on the instances that runs with a constraint ask for.
	diskAttribute = "disk"
	// growthTime is how long after it last grew a provider may be taken to grow still.
	growthTime = 10*time.Minute + onePass
)

// room is an amount of an instance. The checks do their own sums, so that a
// fault in the scheduler's can't hide.
type room localecs.Resources

func slotsOf(slots int) room {
	return room{CPU: slots * sandbox.Slot.CPU, Memory: slots * sandbox.Slot.Memory}
}

func (r room) plus(other room, times int) room {
	return room{
		CPU:    r.CPU + times*other.CPU,
		Memory: r.Memory + times*other.Memory,
		GPU:    r.GPU + times*other.GPU,
	}
}

// takes returns how many tasks of a size fit.
func (r room) takes(size room) int {
	count := math.MaxInt
	for _, pair := range [][2]int{{r.CPU, size.CPU}, {r.Memory, size.Memory}, {r.GPU, size.GPU}} {
		if pair[1] > 0 {
			count = min(count, pair[0]/pair[1])
		}
	}
	return max(count, 0)
}

// kind is the instances of one type. Their capacity provider, if any, has its name.
type kind struct {
	name string
	// size is what a daemon leaves of one.
	size  room
	count int
}

// drawCluster makes "batch" of two or three kinds of instance. The first is the commonest.
func (c *crowd) drawCluster() {
	general := kind{name: "general", size: slotsOf(4), count: 2 + c.random.IntN(3)}
	wide := kind{name: "wide", size: slotsOf(6), count: 1}
	gpu := kind{name: "gpu", size: slotsOf(4).plus(room{GPU: 4}, 1), count: pick(c.simulation, 1, 1, 2)}
	c.kinds = pick(c.simulation, []kind{general, wide}, []kind{general, gpu}, []kind{general, wide, gpu})
	c.providers = pick(c.simulation, noProviders, noProviders, fixedProviders, scalingProviders)
	c.Seen[string(c.providers)]++
	if c.chance(0.5) {
		c.Seen["daemon"]++
		c.daemon = room{CPU: 128, Memory: 256}
	}
	c.tracef("the cluster has %+v, %s and a daemon of %+v; runs are entitled after %v", c.kinds, c.providers, c.daemon, c.reserveAfter)

	for _, name := range []string{"default", "scaling", "theirs"} {
		c.ECS.AddCluster(localecs.Cluster{Name: name})
	}
	c.ECS.AddCluster(c.describeCluster())
	if c.daemon != (room{}) {
		c.ECS.AddDaemon("batch", "agent", localecs.Resources(c.daemon))
	}
	for _, k := range c.kinds {
		for i := range k.count {
			instance := c.instanceOf(k)
			if i == 0 || c.chance(0.2) {
				instance.Attributes[diskAttribute] = "nvme"
			}
			c.ECS.Join("batch", instance)
		}
	}
	for range c.random.IntN(3) {
		c.Seen["service's task"]++
		c.ECS.AddServiceTask(pick(c.simulation, c.hosts()...).ARN, "web", sandbox.Slot)
	}
}

func (c *crowd) describeCluster() localecs.Cluster {
	cluster := localecs.Cluster{Name: "batch", ScalingGroups: map[string]localecs.Scaling{}}
	for i, k := range c.kinds {
		switch c.providers {
		case fixedProviders:
			cluster.FixedGroups = append(cluster.FixedGroups, k.name)
		case scalingProviders:
			scaling := localecs.Scaling{Instance: c.instanceOf(k), Max: k.count}
			if i == 0 && c.chance(0.5) {
				c.Seen["grown provider"]++
				scaling.Max++
			}
			cluster.ScalingGroups[k.name] = scaling
		}
	}
	return cluster
}

func (c *crowd) instanceOf(k kind) localecs.Instance {
	instance := localecs.Instance{
		Size:       localecs.Resources(k.size.plus(c.daemon, 1)),
		Attributes: map[string]string{typeAttribute: k.name},
	}
	if c.providers != noProviders {
		instance.Provider = k.name
	}
	return instance
}

func (c *crowd) hosts() []localecs.Host { return c.ECS.Hosts("batch") }

// replaceHost loses an instance, and has its like join soon after.
func (c *crowd) replaceHost() {
	host := pick(c.simulation, c.hosts()...)
	c.Seen["host loss"]++
	c.tracef("host loss: %s", host.EC2ID)
	c.ECS.TerminateInstance(host.ARN)
	c.Clock.After(c.upTo(time.Minute), func() { c.ECS.Join("batch", host.Instance) })
}

// fixedSince returns from when the cluster must be planned as one that can't grow.
func (c *crowd) fixedSince() time.Time {
	if c.providers != scalingProviders {
		return c.start
	}
	hosts := c.hosts()
	return hosts[len(hosts)-1].RegisteredAt.Add(growthTime)
}

// wholeSince returns from when a multi-role run must start whole. Whether a
// provider can grow shows only while runs wait for it, and faults can hold those up.
func (c *crowd) wholeSince(r *crowdRun) time.Time {
	if c.providers != scalingProviders {
		return c.settledSince()
	}
	wantedSince := later(c.ranDry[r.provider], c.calmSince())
	return later(c.settledSince(), wantedSince.Add(growthTime))
}

// settledSince returns from when neither faults nor growth excuse anything. It may be in the future.
func (c *crowd) settledSince() time.Time { return later(c.calmSince(), c.fixedSince()) }

func freeRoom(host localecs.Host) room { return room(host.Free) }

// roomForUs returns what an instance has once all of the stack's tasks have ended.
func roomForUs(host localecs.Host) room {
	left := room(host.Size)
	for _, task := range host.Tasks {
		if runIDOf(task) == "" {
			left = left.plus(room(task.Resources), -1)
		}
	}
	return left
}

// fits reports whether the leader and the min of the workers have room at once.
// It tries the leader on each instance, and so misses no way to place them.
func (s shape) fits(hosts []localecs.Host, roomOn func(localecs.Host) room) bool {
	var rooms []room
	for _, host := range hosts {
		if s.mayUse(host) {
			rooms = append(rooms, roomOn(host))
		}
	}
	for at := range rooms {
		if rooms[at].takes(s.leader) == 0 {
			continue
		}
		if s.minWorkers == 0 {
			return true
		}
		left := slices.Clone(rooms)
		left[at] = left[at].plus(s.leader, -1)
		workers := 0
		for _, r := range left {
			workers += r.takes(s.worker)
		}
		if workers >= s.minWorkers {
			return true
		}
	}
	return false
}

func (s shape) mayUse(host localecs.Host) bool {
	if s.provider != "" && s.provider != host.Provider {
		return false
	}
	return !s.constrained || host.Attributes[diskAttribute] != ""
}
