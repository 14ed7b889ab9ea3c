package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localevents"
	"ecsq/shared/internal/local/sandbox"
)

// stage is a fresh stack, seen as a subscriber to its events sees it.
type stage struct {
	*sandbox.Sandbox
	ctx     context.Context
	out     io.Writer
	animate bool
	start   time.Time
	latest  map[string]run.Report
	broken  bool
}

func newStage(ctx context.Context, out io.Writer, animate bool) (*stage, error) {
	box, err := sandbox.New(localaws.Options{Seed: 1, DiscardFunctionLogs: true}, nil)
	if err != nil {
		return nil, err
	}
	s := &stage{
		Sandbox: box,
		ctx:     ctx,
		out:     out,
		animate: animate,
		start:   box.Clock.Now(),
		latest:  map[string]run.Report{},
	}
	box.Events.OnPublish = s.noteEvent
	return s, nil
}

func (s *stage) noteEvent(event localevents.Event) {
	var report run.Report
	if err := json.Unmarshal(event.Detail, &report); err != nil {
		return
	}
	if report.Version > s.latest[report.ID].Version {
		s.latest[report.ID] = report
	}
}

// submit sends requests. Each run is WAITING until an event says otherwise,
// since one that only waits its turn sends none.
func (s *stage) submit(bodies ...string) error {
	for _, body := range bodies {
		var sent struct{ ID string }
		if err := json.Unmarshal([]byte(body), &sent); err != nil {
			return err
		}
		s.latest[sent.ID] = run.Report{ID: sent.ID, Status: run.Waiting}
	}
	_, err := s.Send(bodies...)
	return err
}

func (s *stage) elapsed() time.Duration { return s.Clock.Now().Sub(s.start).Round(time.Second) }

// print writes a line of the demo, with a label in the left margin.
func (s *stage) print(label, format string, args ...any) {
	fmt.Fprintf(s.out, "   %6s  %s\n", label, fmt.Sprintf(format, args...))
}

func (s *stage) say(format string, args ...any) { s.print(s.elapsed().String(), format, args...) }

// show prints a run's status as `ecsq status` would find it.
func (s *stage) show(id string) error {
	record, err := s.Store.LoadID(s.ctx, id)
	if err != nil {
		return err
	}
	r := record.Run
	status := strings.TrimSpace(fmt.Sprint(r.Status, " ", r.Reason))
	s.say("%s is %s", id, status)
	if r.Message != "" {
		s.print("", "%s", r.Message)
	}
	return nil
}

// check prints a line of the summary, and whether it is as promised.
func (s *stage) check(holds bool, format string, args ...any) {
	mark := "ok"
	if !holds {
		mark = "FAILED"
		s.broken = true
	}
	s.print(mark, format, args...)
}

// until lets time pass, showing progress, until done says so or an hour is up.
func (s *stage) until(done func() bool, progress func() string) error {
	const (
		step       = 2 * time.Second
		frame      = 15 * time.Millisecond
		plainEvery = time.Minute
	)
	for passed := time.Duration(0); !done() && passed < time.Hour; passed += step {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		switch {
		case s.animate:
			fmt.Fprintf(s.out, "   %6s  %s\x1b[K\r", s.elapsed(), progress())
			_ = platform.WallClock{}.Sleep(s.ctx, frame)
		case passed > 0 && passed%plainEvery == 0:
			s.say("%s", progress())
		}
		s.Pass(step)
	}
	if s.animate {
		fmt.Fprint(s.out, "\x1b[K")
	}
	return nil
}

// await lets time pass until done says so, and then shows the run.
func (s *stage) await(id string, done func() bool) error {
	progress := func() string { return fmt.Sprint(id, " is ", s.latest[id].Status) }
	if err := s.until(done, progress); err != nil {
		return err
	}
	return s.show(id)
}

func (s *stage) countEnded() int { return s.count(run.Succeeded, run.Failed, run.Cancelled) }

func (s *stage) ended(id string) func() bool {
	return func() bool { return s.latest[id].Status.Final() }
}

// count returns how many runs were last seen in one of some statuses.
func (s *stage) count(statuses ...run.Status) int {
	n := 0
	for _, report := range s.latest {
		if slices.Contains(statuses, report.Status) {
			n++
		}
	}
	return n
}

// checkOnceEach holds the runs' statuses against the tasks that ECS really ran.
func (s *stage) checkOnceEach(ids []string) {
	tasks := map[string]int{}
	for _, task := range s.ECS.Tasks() {
		tasks[task.Env["ECSQ_RUN_ID"]]++
	}
	once := 0
	for _, id := range ids {
		if tasks[id] == 1 {
			once++
		}
	}
	succeeded := s.count(run.Succeeded)
	s.check(succeeded == len(ids), "%d of %d succeeded", succeeded, len(ids))
	s.check(once == len(ids), "%d of %d had exactly one task", once, len(ids))
}

// checkClean gives the sweep a few rounds, then looks for anything left.
func (s *stage) checkClean() {
	for round := 0; round < 10 && len(s.Leftovers()) > 0; round++ {
		s.Pass(time.Minute)
	}
	left := s.Leftovers()
	s.check(len(left) == 0, "%d tasks, names or clusters left behind", len(left))
}
