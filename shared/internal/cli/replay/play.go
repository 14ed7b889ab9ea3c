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

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// TooLarge is the Reason of a run that no instance could ever take.
const TooLarge run.Reason = "TooLarge"

// Outcome is what became of a run. Times count from the start of the replay.
type Outcome struct {
	Run
	Status run.Status
	Reason run.Reason
	// Message explains a Reason.
	Message string
	// Instance is empty, and the times are zero, unless a task was placed.
	Instance          string
	Started, Finished time.Duration
}

// Placed reports whether the run got its room.
func (o Outcome) Placed() bool { return o.Instance != "" }

// Wait is the time from the arrival of a placed run to its placement.
func (o Outcome) Wait() time.Duration { return o.Started - o.Arrives }

// Result is a finished replay.
type Result struct {
	// Outcomes are in the order of the runs given.
	Outcomes []Outcome
	// The calls are those of ecsq's functions, retries included.
	RunTaskCalls, AWSCalls int
	// Instances is how many the cluster had at the end.
	Instances int
}

// Player plays one workload on a stack whose cluster is ready.
type Player struct {
	Box     *sandbox.Sandbox
	Cluster string
	// Instance is the size of the largest instance that the cluster has or can add.
	Instance localecs.Resources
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
	state.notePlacements()
	return Result{
		Outcomes:     state.outcomes,
		RunTaskCalls: p.Box.Calls()["ecs:RunTask"] - runTaskBefore,
		AWSCalls:     p.Box.TotalCalls() - callsBefore,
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
	state := &playback{player: p, box: p.Box, began: p.Box.Clock.Now(), outcomes: make([]Outcome, len(runs))}
	for i, r := range runs {
		if !r.Fits(p.Instance) {
			state.outcomes[i] = Outcome{Run: r, Status: run.Failed, Reason: TooLarge, Message: "No instance is large enough."}
			p.ended()
			continue
		}
		state.outcomes[i] = Outcome{Run: r}
		state.unfinished++
	}
	return state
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

// notePlacements takes each run's place and times from what ECS did.
func (p *playback) notePlacements() {
	for _, task := range p.box.ECS.Tasks() {
		o := p.outcomeOf(task.Env["ECSQ_RUN_ID"])
		if o == nil || task.PlacedAt.IsZero() {
			continue
		}
		o.Instance = task.EC2InstanceID
		o.Started = task.PlacedAt.Sub(p.began)
		o.Finished = task.StoppedAt.Sub(p.began)
	}
}

func (p *playback) behaviour(task *localecs.Task) localecs.Behaviour {
	o := p.outcomeOf(task.Env["ECSQ_RUN_ID"])
	if o == nil {
		return localecs.DefaultScript(task)
	}
	starting := min(time.Second, o.Holds/2)
	return localecs.Behaviour{StartAfter: starting, RunFor: o.Holds - starting}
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
