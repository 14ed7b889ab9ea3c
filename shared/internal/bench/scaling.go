package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/local/localecs"
)

// A group is an Auto Scaling group under managed scaling.
type group struct{ instances, most, slots int }

// atMaximum has 10 slots, and cannot grow.
var atMaximum = group{instances: 2, most: 2, slots: 5}

// scaled is how some runs got through a group.
type scaled struct {
	outcomes []replay.Outcome
	// peakProvisioning is the most tasks that waited in ECS at once.
	tasks, peakProvisioning int
}

// besidePlain plays runs through ecsq, and then straight to the capacity provider.
func (b *bench) besidePlain(g group, runs []replay.Run) (ecsq, plain scaled, err error) {
	size := sizeOf(g.slots)
	measure := func(s setup, play func(*trial) ([]replay.Outcome, error)) (scaled, error) {
		s.scaling = localecs.Scaling{Instance: localecs.Instance{Size: size}, Max: g.most}
		return measured(b, s, func(t *trial) (scaled, error) {
			t.startWithInstances(g.instances, size)
			outcomes, err := play(t)
			return scaled{outcomes: outcomes, tasks: len(t.ECS.Tasks()), peakProvisioning: t.ECS.PeakProvisioning()}, err
		})
	}
	ecsq, err = measure(setup{}, func(t *trial) ([]replay.Outcome, error) {
		result, err := t.play(runs, size)
		return result.Outcomes, err
	})
	if err != nil {
		return scaled{}, scaled{}, err
	}
	// The plain policy only keeps ecsq's functions out: nothing is sent to it.
	plain, err = measure(setup{plain: plainPolicies[0]}, func(t *trial) ([]replay.Outcome, error) {
		return t.playPlain(runs, size)
	})
	return ecsq, plain, err
}

// playPlain is a program with no queue but its memory. It calls RunTask for 20
// runs at a time, oldest first, repeats a refused call after 5 seconds, and
// starts again a task that ECS gave up placing.
func (t *trial) playPlain(runs []replay.Run, instance localecs.Resources) ([]replay.Outcome, error) {
	const (
		mostCallers = 20
		pause       = 5 * time.Second
	)
	client := ecs.NewFromConfig(t.Config(), func(o *ecs.Options) { o.Retryer = aws.NopRetryer{} })
	var queue []int
	callers := 0
	unfinished := 0
	launch := func(i int) {
		for {
			out, err := client.RunTask(context.Background(), runTaskInput(runs[i], strconv.Itoa(i)))
			if err == nil && len(out.Tasks) > 0 {
				return
			}
			t.Pass(pause)
		}
	}
	call := func() {
		for len(queue) > 0 {
			oldest := queue[0]
			queue = queue[1:]
			launch(oldest)
		}
		callers--
	}
	start := func(i int) {
		queue = append(queue, i)
		if callers < mostCallers {
			callers++
			t.Clock.Go(call)
		}
	}
	outcomes := make([]replay.Outcome, len(runs))
	t.ECS.OnChange = func(task *localecs.Task) {
		if task.StoppedAt.IsZero() {
			return
		}
		i, _ := strconv.Atoi(task.StartedBy)
		if task.PlacedAt.IsZero() { // ECS gave up placing it
			start(i)
			return
		}
		outcomes[i] = replay.Outcome{
			Run:       runs[i],
			Instances: []string{task.EC2InstanceID},
			Started:   task.PlacedAt.Sub(t.began),
			Finished:  task.StoppedAt.Sub(t.began),
		}
		unfinished--
	}
	for i, r := range runs {
		t.Clock.After(r.Arrives, func() { start(i) })
		if r.Fits(1, instance) {
			unfinished++
		}
	}
	return outcomes, t.passUntil("the plain provider's tasks ended", func() bool { return unfinished == 0 })
}

func runTaskInput(r replay.Run, startedBy string) *ecs.RunTaskInput {
	return &ecs.RunTaskInput{
		Cluster:        aws.String(cluster),
		TaskDefinition: aws.String(definition),
		StartedBy:      &startedBy,
		Overrides: &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{{
			Name:    aws.String("app"),
			Cpu:     aws.Int32(int32(r.Size.CPU)),
			Memory:  aws.Int32(int32(r.Size.Memory)),
			Command: []string{"sleep", fmt.Sprintf("%.3f", (r.Holds - pending).Seconds())},
		}}},
	}
}

const plainProvider = "  a plain capacity provider"

// urgentRow takes several seeds, since ECS may place any waiting task next.
func urgentRow(ahead, seeds int) func(*bench) error {
	return func(b *bench) error {
		var ours, plains []time.Duration
		for n := range seeds {
			on := b.reseeded(n)
			work := append(drawRuns(on.seed, ahead), replay.Run{ID: "urgent", Arrives: time.Minute, Holds: time.Minute, Size: sizeOf(1), Priority: 10})
			ecsq, plain, err := on.besidePlain(atMaximum, work)
			if err != nil {
				return err
			}
			ours = append(ours, ecsq.outcomes[ahead].Wait())
			plains = append(plains, plain.outcomes[ahead].Wait())
		}
		b.atMost(fmt.Sprintf("its wait, worst of %d seeds", seeds), "%.1f min", slices.Max(ours).Minutes(), 3)
		b.note(plainProvider, "%.1f min", slices.Max(plains).Minutes())
		return nil
	}
}

func orderRow(runs int) func(*bench) error {
	return func(b *bench) error {
		work := drawRuns(b.seed, runs)
		for i := range work {
			work[i].Arrives = time.Duration(i) * 100 * time.Millisecond
			work[i].Holds = 5 * work[i].Holds
		}
		ecsq, plain, err := b.besidePlain(atMaximum, work)
		if err != nil {
			return err
		}
		b.atMost("tasks a run", "%.2f", per(ecsq.tasks, runs), 1.3)
		b.note(plainProvider, "%.2f", per(plain.tasks, runs))
		b.atMost("longest wait after a later run has started", "%.1f min", outOfOrder(ecsq.outcomes).Minutes(), 15)
		b.note(plainProvider, "%.1f min", outOfOrder(plain.outcomes).Minutes())
		b.note("time against the plain provider", "%.3f", ratio(ecsq.end(), plain.end()))
		return nil
	}
}

// outOfOrder returns the longest that a run went on waiting once a later one had started.
func outOfOrder(byArrival []replay.Outcome) (longest time.Duration) {
	var lastStart time.Duration
	for _, o := range byArrival {
		longest = max(longest, lastStart-o.Started)
		lastStart = max(lastStart, o.Started)
	}
	return longest
}

func (s scaled) end() time.Duration { return replay.Summarise(s.outcomes).End }

func blockedRow(small, tooLarge int) func(*bench) error {
	return func(b *bench) error {
		const later = time.Minute
		work := slices.Concat(
			slices.Repeat([]replay.Run{{ID: "large", Holds: time.Minute, Size: sizeOf(2 * atMaximum.slots)}}, tooLarge),
			slices.Repeat([]replay.Run{{ID: "small", Arrives: later, Holds: time.Minute, Size: sizeOf(1)}}, small))
		ecsq, plain, err := b.besidePlain(atMaximum, work)
		if err != nil {
			return err
		}
		b.atMost("the small runs have ended after", "%.1f min", (ecsq.end() - later).Minutes(), 6)
		b.note(plainProvider, "%.1f min", (plain.end() - later).Minutes())
		return nil
	}
}

// growRow has instances whose tasks do, and do not, all fit in ECS's 500 places less 100.
func growRow(instances int) func(*bench) error {
	return func(b *bench) error {
		for _, slots := range []int{4, 10} {
			work := drawRuns(b.seed, 2*instances*slots)
			for i := range work {
				work[i].Holds *= 10
			}
			ecsq, plain, err := b.besidePlain(group{most: instances, slots: slots}, work)
			if err != nil {
				return err
			}
			b.note(fmt.Sprintf("%d runs of 5–15 min, %d slots an instance", len(work), slots), "")
			b.note("  instances used, the last first used at, end", "%s", ecsq.growth())
			b.note("  "+plainProvider, "%s", plain.growth())
			b.atMost("  time against the plain provider", "%.3f", ratio(ecsq.end(), plain.end()), 1.25)
			b.atLeast("  places of 500 that stayed free", "%.0f", float64(500-ecsq.peakProvisioning), 100)
			b.note("  "+plainProvider, "%d", 500-plain.peakProvisioning)
		}
		return nil
	}
}

func (s scaled) growth() string {
	used := map[string]bool{}
	var last time.Duration
	byStart := func(a, b replay.Outcome) int { return cmp.Compare(a.Started, b.Started) }
	for _, o := range slices.SortedFunc(slices.Values(s.outcomes), byStart) {
		if !used[o.Instances[0]] {
			used[o.Instances[0]] = true
			last = o.Started
		}
	}
	return fmt.Sprintf("%d, %.1f min, %.1f min", len(used), last.Minutes(), s.end().Minutes())
}
