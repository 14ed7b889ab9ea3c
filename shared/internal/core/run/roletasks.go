package run

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// maxReplaced is how many of an attempt's replaced tasks a record names.
	maxReplaced = 50
	// maxFailureMessage keeps the failures of 20 roles to a few kilobytes.
	maxFailureMessage = 300
)

// PastTasks is what an attempt of a multi-role run keeps of its stopped tasks, since
// a slot forgets its task when it takes the next. It is stored, and its size is bounded.
type PastTasks struct {
	// Failures are by role, once a task has failed.
	Failures []RoleFailures `json:"roleFailures,omitempty"`
	// Replaced are the latest tasks that failed or were taken away, oldest first.
	// Forgotten counts those before them.
	Replaced  []AttemptTask `json:"replaced,omitempty"`
	Forgotten int           `json:"forgotten,omitempty"`
	// Used is the room that the stopped tasks took.
	Used RoomSeconds `json:"used,omitzero"`
}

// RoleFailures counts a role's failed tasks, and describes the last.
type RoleFailures struct {
	Count  int         `json:"n,omitempty"`
	Task   AttemptTask `json:"task,omitzero"`
	Ending Ending      `json:"ending,omitzero"`
	At     Instant     `json:"at,omitempty"`
}

// RoomSeconds is each amount of a Size, multiplied by the seconds for which it was held.
type RoomSeconds Size

// RoleTasks sorts the tasks that one role has had in the present attempt.
type RoleTasks struct {
	Running int `json:"running"`
	// Waiting are those that the role wants and that are not running yet.
	Waiting int `json:"waiting"`
	// Failed includes those that were replaced.
	Failed      int          `json:"failed"`
	LastFailure *TaskFailure `json:"lastFailure,omitempty"`
}

// TaskFailure is how one task of a role failed.
type TaskFailure struct {
	// Task is empty if ECS made none.
	Task     string    `json:"task,omitempty"`
	Index    int       `json:"index"`
	Reason   Reason    `json:"reason"`
	ExitCode *int      `json:"exitCode,omitempty"`
	Message  string    `json:"message"`
	At       time.Time `json:"at"`
}

// rememberStop keeps what must outlive a stopped task's slot.
func (m *machine) rememberStop(t stoppedTask) {
	if !m.plan.MultiRole || t.verdict.Status == Succeeded || t.stop.Cause == NeverPlaced {
		return
	}
	switch {
	case t.stop.Cause != StoppedByUs:
		m.countFailure(t.slot, t.verdict)
	case m.run.Slots[t.slot].Task.Stuck: // even if it started just then
		m.countFailure(t.slot, t.ifStuck)
	case t.ran && m.run.Ending == nil:
		m.rememberReplaced(m.run.taskOf(t.slot))
	}
}

// countUse adds the room that a slot's task has held since it was placed, if it was.
func (m *machine) countUse(i int, placedAt Instant) {
	if !m.plan.MultiRole || placedAt == 0 {
		return
	}
	size := m.plan.Option(i, m.run.Slots[i].Intent.Option).Size
	held := max(m.now.Since(placedAt), 0).Round(time.Second)
	m.run.Used = RoomSeconds(Size(m.run.Used).Plus(size, int(held.Seconds())))
}

// countFailure records that a slot's task failed, or could not be launched.
func (m *machine) countFailure(i int, verdict Ending) {
	if !m.plan.MultiRole {
		return
	}
	if len(verdict.Message) > maxFailureMessage {
		verdict.Message = strings.ToValidUTF8(verdict.Message[:maxFailureMessage], "") + "..."
	}
	task := m.run.taskOf(i)
	role := m.plan.roleOf(i)
	failures := make([]RoleFailures, len(m.plan.Roles))
	copy(failures, m.run.Failures)
	failures[role] = RoleFailures{Count: failures[role].Count + 1, Task: task, Ending: verdict, At: m.now}
	m.run.Failures = failures
	if task.ARN != "" {
		m.rememberReplaced(task)
	}
}

func (m *machine) rememberReplaced(task AttemptTask) {
	dropped := max(len(m.run.Replaced)+1-maxReplaced, 0)
	m.run.Forgotten += dropped
	m.run.Replaced = slices.Concat(m.run.Replaced[dropped:], []AttemptTask{task})
}

func (r *Run) taskOf(slot int) AttemptTask {
	return AttemptTask{Slot: slot, Option: r.Slots[slot].Intent.Option, ARN: r.Slots[slot].ARN()}
}

// roleTasks returns nothing unless the run has roles and tasks of its own.
func (r *Run) roleTasks(p *Plan) map[string]RoleTasks {
	if !p.MultiRole || !r.hasSlots() {
		return nil
	}
	byName := map[string]RoleTasks{}
	for i, role := range r.roles(p) {
		tasks := RoleTasks{Running: role.count(SlotRunning)}
		if r.Live() && r.Ending == nil {
			wanted := role.slots[:role.size()]
			tasks.Waiting = wanted.count(SlotIdle, SlotLaunching, SlotUnplaced, SlotStarting)
		}
		// Runs from before PastTasks have only their slots' counts.
		tasks.Failed = role.count(SlotFailed)
		for _, slot := range role.slots {
			tasks.Failed += slot.Backoff.Failures
		}
		if r.Failures != nil && r.Failures[i].Count > 0 {
			tasks.Failed = max(tasks.Failed, r.Failures[i].Count)
			tasks.LastFailure = r.Failures[i].last(p)
		}
		byName[role.Name] = tasks
	}
	return byName
}

func (f RoleFailures) last(p *Plan) *TaskFailure {
	_, index := p.Locate(f.Task.Slot)
	return &TaskFailure{
		Task:     f.Task.ARN,
		Index:    index,
		At:       f.At.Time(),
		Reason:   f.Ending.Reason,
		ExitCode: f.Ending.ExitCode,
		Message:  f.Ending.Message,
	}
}

// explainFailedTasks returns what to add to the message of a run that succeeded.
func explainFailedTasks(roles map[string]RoleTasks) string {
	failed := 0
	for _, tasks := range roles {
		failed += tasks.Failed
	}
	if failed == 0 {
		return ""
	}
	return fmt.Sprintf(" Along the way, %d of its tasks failed.", failed)
}

// explainNeverWhole adds to the verdict of a leader that exited while a role lacked its min.
func (m *machine) explainNeverWhole(verdict Ending) Ending {
	leaderExited := verdict.Slot == 0 && verdict.ExitCode != nil
	if !m.plan.MultiRole || m.run.StartedAt != 0 || !leaderExited {
		return verdict
	}
	for _, role := range m.run.roles(m.plan)[1:] {
		// An exit code shows that a task ran, even if its events came after the leader's.
		ran := 0
		for _, slot := range role.slots {
			if slot.Phase == SlotDone && slot.Task != nil && slot.Task.ExitCode != nil {
				ran++
			}
		}
		if ran < role.Min {
			verdict.Message += fmt.Sprintf(" The leader exited before the run was ever whole: role %q had %d of the %d tasks it needs.", role.Name, ran, role.Min)
			break
		}
	}
	return verdict
}
