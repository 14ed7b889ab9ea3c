package scenario

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/local/localecs"
)

// crowded is a stack whose backlog never empties. A task that has no command
// runs for 10 to 30 minutes, and a worker until it is stopped.
type crowded struct {
	*stack
	// replace has, for each waiting run of a backlog, what sends the next.
	replace map[string]func()
}

// inTime is the longest small run, and five minutes to spare.
const inTime = 35 * time.Minute

func newCrowded(t *testing.T) *crowded {
	t.Helper()
	c := &crowded{stack: newStack(t), replace: map[string]func(){}}
	random := rand.New(rand.NewPCG(1, 1))
	c.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		switch {
		case task.Env["ECSQ_ROLE"] == "worker":
			return forever
		case len(task.Command) > 0:
			return localecs.DefaultScript(task)
		}
		return runsFor(time.Duration(600+random.IntN(1200))*time.Second, 0)
	}
	c.ECS.OnChange = func(task *localecs.Task) {
		id := task.Env["ECSQ_RUN_ID"]
		if sendNext, waited := c.replace[id]; waited && !task.PlacedAt.IsZero() {
			delete(c.replace, id)
			sendNext()
		}
	}
	return c
}

func (c *crowded) addInstances(count int, instance localecs.Instance) {
	for range count {
		c.ECS.Join("batch", instance)
	}
}

// keepWaiting sends so many jobs, "prefix-0" and so on, and one more whenever one is placed.
func (c *crowded) keepWaiting(prefix string, waiting int, keys ...string) {
	queue := c.SQS.QueueByARN(c.Stack.Outputs["QueueArn"])
	sent := 0
	var sendNext func()
	sendNext = func() {
		id := fmt.Sprint(prefix, "-", sent)
		sent++
		c.replace[id] = sendNext
		queue.Send(job(id, keys...), nil, 0)
	}
	for range waiting {
		sendNext()
	}
}

// fill starts a backlog of small runs, and waits until they have taken all the room.
func (c *crowded) fill(room int, keys ...string) {
	c.t.Helper()
	c.keepWaiting("small", 4, keys...)
	c.Pass(2 * time.Minute)
	if running := len(c.placed("small")); running != room {
		c.t.Fatalf("%d small runs have room, want %d", running, room)
	}
}

// placed returns the tasks that take room now, of the runs whose ids have a prefix.
func (c *crowded) placed(prefix string) []*localecs.Task {
	var tasks []*localecs.Task
	for _, task := range c.ECS.Tasks() {
		takesRoom := !task.PlacedAt.IsZero() && task.StoppedAt.IsZero()
		if takesRoom && strings.HasPrefix(task.Env["ECSQ_RUN_ID"], prefix) {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

// waitingInECS counts the tasks that wait for a capacity provider.
func (c *crowded) waitingInECS() int {
	count := 0
	for _, task := range c.ECS.Tasks() {
		if task.PlacedAt.IsZero() && task.StoppedAt.IsZero() {
			count++
		}
	}
	return count
}

// keepsRunning lets a span pass, in which the small runs must never be fewer than
// a number for longer than it takes to start one.
func (c *crowded) keepsRunning(least int, span time.Duration) {
	c.t.Helper()
	const (
		step    = 2 * time.Second
		longest = 15 * time.Second
	)
	start := c.Clock.Now()
	lastFull := start
	for c.Clock.Now().Sub(start) < span {
		c.Pass(step)
		running := len(c.placed("small"))
		if running >= least {
			lastFull = c.Clock.Now()
		}
		if c.Clock.Now().Sub(lastFull) > longest {
			c.t.Fatalf("after %v only %d small runs have room, want %d", c.Clock.Now().Sub(start), running, least)
		}
	}
}

// startsWithin checks that a run gets so many tasks running within a span of its
// sending, and that none had started and been given back before.
func (c *crowded) startsWithin(id string, tasks int, span time.Duration) {
	c.t.Helper()
	c.Pass(2 * time.Second)
	deadline := c.report(id).SubmittedAt.Add(span)
	for c.report(id).StartedAt.IsZero() && c.Clock.Now().Before(deadline) {
		c.Pass(5 * time.Second)
	}
	report := c.report(id)
	if report.StartedAt.IsZero() || report.StartedAt.After(deadline) {
		c.t.Fatalf("%s did not start within %v: it is %s (%s), after %d tasks", id, span, state(report), report.Message, len(c.tasks(id)))
	}
	placed := 0
	for _, task := range c.tasks(id) {
		if !task.PlacedAt.IsZero() {
			placed++
		}
	}
	if placed != tasks {
		c.t.Fatalf("%s took room for %d tasks, want %d", id, placed, tasks)
	}
	c.t.Logf("%s started after %v", id, report.StartedAt.Sub(report.SubmittedAt).Round(time.Second))
}

// overtook counts the runs whose tasks were placed after one was sent, and before its own.
func (c *crowded) overtook(id string) int {
	report := c.report(id)
	count := 0
	for _, task := range c.ECS.Tasks() {
		meanwhile := task.PlacedAt.After(report.SubmittedAt) && task.PlacedAt.Before(report.StartedAt)
		if meanwhile && task.Env["ECSQ_RUN_ID"] != id {
			count++
		}
	}
	return count
}

// timeOnInstances sums how long the tasks of the runs with a prefix took room on instances since a moment.
func (c *crowded) timeOnInstances(prefix string, since time.Time) time.Duration {
	var total time.Duration
	for _, task := range c.ECS.Tasks() {
		if task.EC2InstanceID == "" || !strings.HasPrefix(task.Env["ECSQ_RUN_ID"], prefix) {
			continue
		}
		end := task.StoppedAt
		if end.IsZero() {
			end = c.Clock.Now()
		}
		total += max(min(end.Sub(task.PlacedAt), end.Sub(since)), 0)
	}
	return total
}
