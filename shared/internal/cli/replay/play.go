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
	_, err := ecs.NewFromConfig(p.Box.Config()).RegisterTaskDefinition(ctx, &ecs.RegisterTaskDefinitionInput{
		Family:               aws.String(family),
		ContainerDefinitions: []types.ContainerDefinition{{Name: aws.String(container), Image: aws.String("example/app"), Memory: aws.Int32(512)}},
	})
	if err != nil {
		return Result{}, err
	}
	state := &playback{Player: p, began: p.Box.Clock.Now(), outcomes: make([]Outcome, len(runs))}
	for i, r := range runs {
		if state.outcomes[i].Run = r; r.Fits(p.Instance) {
			state.unfinished++
		} else {
			state.outcomes[i] = Outcome{Run: r, Status: run.Failed, Reason: TooLarge, Message: "No instance is large enough."}
			p.ended()
		}
	}
	p.Box.ECS.Script = state.behaviour
	p.Box.OnEnd(state.noteEnd)
	runTaskBefore, callsBefore := p.Box.Calls()["ecs:RunTask"], p.Box.TotalCalls()
	if err := state.send(ctx); err != nil {
		return Result{}, err
	}
	if err := state.finish(ctx); err != nil {
		return Result{}, err
	}
	return Result{
		Outcomes:     state.outcomes,
		RunTaskCalls: p.Box.Calls()["ecs:RunTask"] - runTaskBefore,
		AWSCalls:     p.Box.TotalCalls() - callsBefore,
		Instances:    p.Box.ECS.Instances(p.Cluster),
	}, nil
}

func (p Player) ended() {
	if p.OnEnd != nil {
		p.OnEnd()
	}
}

type playback struct {
	Player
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

func (p *playback) elapsed() time.Duration { return p.Box.Clock.Now().Sub(p.began) }

// send is one producer, which sends 1,000 runs a second at most.
func (p *playback) send(ctx context.Context) error {
	order := make([]int, len(p.outcomes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(p.outcomes[a].Arrives, p.outcomes[b].Arrives) })
	for len(order) > 0 {
		if err := p.Box.Clock.Sleep(ctx, min(p.outcomes[order[0]].Arrives-p.elapsed(), time.Minute)); err != nil {
			return err
		}
		var due []string
		for ; len(order) > 0 && len(due) < 10 && p.outcomes[order[0]].Arrives <= p.elapsed(); order = order[1:] {
			due = append(due, string(p.outcomes[order[0]].request(fmt.Sprintf("%s%06d", idPrefix, order[0]), p.Cluster)))
		}
		if _, err := p.Box.Send(due...); err != nil {
			return err
		}
	}
	return nil
}

func (p *playback) finish(ctx context.Context) error {
	var longest time.Duration
	for _, o := range p.outcomes {
		longest = max(longest, o.Holds)
	}
	for deadline := p.elapsed() + maxWait + longest + time.Hour; p.unfinished > 0; {
		if p.elapsed() > deadline {
			return errors.New("runs outlived their maxWait, which is a fault in ecsq")
		}
		if err := p.Box.Clock.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	for _, task := range p.Box.ECS.Tasks() {
		if o := p.outcomeOf(task.Env["ECSQ_RUN_ID"]); o != nil && !task.PlacedAt.IsZero() {
			o.Instance, o.Started, o.Finished = task.EC2InstanceID, task.PlacedAt.Sub(p.began), task.StoppedAt.Sub(p.began)
		}
	}
	return nil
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
	if o := p.outcomeOf(report.ID); o != nil && o.Status == "" {
		o.Status, o.Reason, o.Message = report.Status, report.Reason, report.Message
		p.unfinished--
		p.ended()
	}
}
