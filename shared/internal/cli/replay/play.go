package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// TooLarge is the Reason of a run that the cluster, or its share's cap, could never take.
const TooLarge run.Reason = "TooLarge"

// Outcome is what became of a run. Times count from the start of the replay.
type Outcome struct {
	Run
	Status run.Status
	Reason run.Reason
	// Message explains a Reason.
	Message string
	// Instances has one for each task, the leader's first. It is empty, and the times
	// are zero, unless all were placed at once.
	Instances         []string
	Started, Finished time.Duration
}

// Placed reports whether the run got its room.
func (o Outcome) Placed() bool { return len(o.Instances) > 0 }

// Wait is the time from the arrival of a placed run to its placement.
func (o Outcome) Wait() time.Duration { return o.Started - o.Arrives }

// Result is a finished replay.
type Result struct {
	// Outcomes are in the order of the runs given.
	Outcomes []Outcome
	// The calls are those of ecsq's functions, retries included.
	RunTaskCalls, AWSCalls int
	// GivenBack counts the tasks that got room and were stopped before their run was whole.
	GivenBack int
	// Instances is how many the cluster had at the end.
	Instances int
	// Holds are sampled by Replay, and not by a Player.
	Holds []Hold
}

// Tasks returns how many tasks the runs have.
func (r Result) Tasks() int {
	tasks := 0
	for _, o := range r.Outcomes {
		tasks += o.TaskCount()
	}
	return tasks
}

// Player plays one workload on a stack whose cluster is ready.
type Player struct {
	Box     *sandbox.Sandbox
	Cluster string
	// Instance is the size of the largest instance that the cluster has or can add.
	Instance localecs.Resources
	// MaxInstances is set if the cluster can grow, and Shares if any has a cap.
	MaxInstances int
	Shares       run.Shares
	// OnEnd, if set, is called for each run that ends.
	OnEnd func()
}

// Play sends each run when it arrives, and returns once all that can fit have
// ended. The others are sent too, since a run that waits can get in the way.
func (p Player) Play(ctx context.Context, runs []Run) (Result, error) {
	if err := p.register(ctx); err != nil {
		return Result{}, err
	}
	state := p.newPlayback(runs)
	p.Box.ECS.Script = state.behaviour
	p.Box.OnEnd(state.noteEnd)
	runTaskBefore := p.Box.Calls()["ecs:RunTask"]
	callsBefore := p.Box.TotalCalls()
	if err := state.send(ctx); err != nil {
		return Result{}, err
	}
	if err := state.finish(ctx); err != nil {
		return Result{}, err
	}
	kept := state.notePlacements()
	return Result{
		Outcomes:     state.outcomes,
		RunTaskCalls: p.Box.Calls()["ecs:RunTask"] - runTaskBefore,
		AWSCalls:     p.Box.TotalCalls() - callsBefore,
		GivenBack:    state.placedTasks - kept,
		Instances:    p.Box.ECS.Instances(p.Cluster),
	}, nil
}

// register makes the one definition of all runs. Each overrides its size.
func (p Player) register(ctx context.Context) error {
	app := types.ContainerDefinition{Name: aws.String(container), Image: aws.String("example/app"), Memory: aws.Int32(512)}
	_, err := ecs.NewFromConfig(p.Box.Config()).RegisterTaskDefinition(ctx, &ecs.RegisterTaskDefinitionInput{
		Family:               aws.String(family),
		ContainerDefinitions: []types.ContainerDefinition{app},
	})
	return err
}

// newPlayback counts the runs that can never fit as ended.
func (p Player) newPlayback(runs []Run) *playback {
	state := &playback{
		player:   p,
		box:      p.Box,
		began:    p.Box.Clock.Now(),
		outcomes: make([]Outcome, len(runs)),
		tasks:    map[*Outcome][]*localecs.Task{},
	}
	instances := max(p.Box.ECS.Instances(p.Cluster), p.MaxInstances)
	for i, r := range runs {
		if why := p.whyTooLarge(r, instances); why != "" {
			state.outcomes[i] = Outcome{Run: r, Status: run.Failed, Reason: TooLarge, Message: why}
			p.ended()
			continue
		}
		state.outcomes[i] = Outcome{Run: r}
		state.unfinished++
	}
	return state
}

// whyTooLarge returns "" for a run that can start.
func (p Player) whyTooLarge(r Run, instances int) string {
	each := r.TasksIn(p.Instance)
	switch {
	case each == 0:
		return "No instance is large enough."
	case !r.Fits(instances, p.Instance):
		return fmt.Sprintf("The whole cluster has room for %d of its %d tasks.", instances*each, r.TaskCount())
	case r.exceeds(p.Shares.Of(r.ShareName())):
		return "It is larger than its share's cap."
	}
	return ""
}

func (p Player) ended() {
	if p.OnEnd != nil {
		p.OnEnd()
	}
}

type playback struct {
	player     Player
	box        *sandbox.Sandbox
	began      time.Time
	outcomes   []Outcome
	unfinished int
	// tasks are those of each run's latest try that have got room, the leader first.
	tasks map[*Outcome][]*localecs.Task
	// placedTasks counts those of earlier tries too.
	placedTasks int
}

// The stack knows a run by its number, so that a file's ids may be any text.
const idPrefix = "replay-"

// outcomeOf returns nil for a run that is not the workload's.
func (p *playback) outcomeOf(id string) *Outcome {
	number, ours := strings.CutPrefix(id, idPrefix)
	if i, err := strconv.Atoi(number); ours && err == nil {
		return &p.outcomes[i]
	}
	return nil
}

func (p *playback) elapsed() time.Duration { return p.box.Clock.Now().Sub(p.began) }

// send is one producer, which sends 1,000 runs a second at most.
func (p *playback) send(ctx context.Context) error {
	order := make([]int, len(p.outcomes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(p.outcomes[a].Arrives, p.outcomes[b].Arrives) })
	for len(order) > 0 {
		untilNext := p.outcomes[order[0]].Arrives - p.elapsed()
		if err := p.box.Clock.Sleep(ctx, min(untilNext, time.Minute)); err != nil {
			return err
		}
		due := p.dueRequests(order)
		if _, err := p.box.Send(due...); err != nil {
			return err
		}
		order = order[len(due):]
	}
	return nil
}

// dueRequests returns the requests of the first of some runs that have arrived, up to SQS's batch.
func (p *playback) dueRequests(order []int) []string {
	const batch = 10
	var due []string
	for _, i := range order {
		if len(due) == batch || p.outcomes[i].Arrives > p.elapsed() {
			break
		}
		id := fmt.Sprintf("%s%06d", idPrefix, i)
		due = append(due, string(p.outcomes[i].request(id, p.player.Cluster)))
	}
	return due
}

func (p *playback) finish(ctx context.Context) error {
	var longest time.Duration
	for _, o := range p.outcomes {
		longest = max(longest, o.Holds)
	}
	deadline := p.elapsed() + maxWait + longest + time.Hour
	for p.unfinished > 0 {
		if p.elapsed() > deadline {
			return errors.New("runs outlived their maxWait, which is a fault in ecsq")
		}
		if err := p.box.Clock.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}

// notePlacements takes each run's places and times from what ECS did. It returns how
// many tasks the runs have that became whole.
func (p *playback) notePlacements() int {
	count := 0
	for o, tasks := range p.tasks {
		if len(tasks) < o.TaskCount() {
			continue
		}
		for _, task := range tasks {
			o.Instances = append(o.Instances, task.EC2InstanceID)
		}
		o.Started = tasks[len(tasks)-1].PlacedAt.Sub(p.began)
		o.Finished = tasks[0].StoppedAt.Sub(p.began)
		count += len(tasks)
	}
	return count
}

// behaviour is called for each task when it gets its room.
func (p *playback) behaviour(task *localecs.Task) localecs.Behaviour {
	o := p.outcomeOf(task.Env[request.EnvRunID])
	if o == nil {
		return localecs.DefaultScript(task)
	}
	p.placedTasks++
	if task.Env[request.EnvRole] != workerRole {
		p.tasks[o] = nil // a new try begins
	}
	p.tasks[o] = append(p.tasks[o], task)

	starting := min(time.Second, o.Holds/2)
	if o.TaskCount() == 1 {
		return localecs.Behaviour{StartAfter: starting, RunFor: o.Holds - starting}
	}
	// Workers are launched only once the leader runs, and the work begins with the last of them.
	if len(p.tasks[o]) == o.TaskCount() {
		p.exitAfter(o.Holds, p.tasks[o])
	}
	return localecs.Behaviour{StartAfter: starting, Forever: true}
}

func (p *playback) exitAfter(delay time.Duration, tasks []*localecs.Task) {
	p.box.Clock.After(delay, func() {
		for _, task := range tasks {
			p.box.ECS.Exit(task.ARN)
		}
	})
}

func (p *playback) noteEnd(report run.Report) {
	o := p.outcomeOf(report.ID)
	if o == nil || o.Status != "" {
		return
	}
	o.Status = report.Status
	o.Reason = report.Reason
	o.Message = report.Message
	p.unfinished--
	p.player.ended()
}
