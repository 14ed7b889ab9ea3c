package run

import (
	"cmp"
	"fmt"
	"time"
)

// scalingPatience is the least time that ECS lets a task wait for managed scaling.
// A task that stops for a shortage sooner says something about the next one too.
const scalingPatience = 10 * time.Minute

// Task is what ECS said of a task at one moment, in a reply or an event.
type Task struct {
	ARN    string
	Launch Launch
	// Version orders what is said of one task.
	Version int64
	// Status is ECS's lastStatus; empty when only the ARN is known.
	Status        string
	Placed        bool
	StopRequested bool
	Instance      string
	Address       string
	StartedAt     Instant
	// StoppedContainers may have some while the task goes on.
	StoppedContainers []ContainerStop
	// Stop is set once the task has stopped.
	Stop *Stop
}

// StopCause is the class of a task's stop.
type StopCause int

// The causes. Their numbers are stored.
const (
	// Exited: an essential container exited by itself.
	Exited StopCause = iota
	// NeverPlaced: RunTask took it, and then no instance or address could be had.
	NeverPlaced
	// RetryableStart: it could not start, but another might.
	RetryableStart
	// PermanentStart: it could not start, and no other will.
	PermanentStart
	// Evicted: Spot or the loss of its host took it.
	Evicted
	// StoppedByUs: ecsq called StopTask.
	StoppedByUs
	// StoppedByOther: somebody else did.
	StoppedByOther
)

// Stop is how a task ended.
type Stop struct {
	Cause StopCause
	// Shortage is set for NeverPlaced.
	Shortage   Cause
	Message    string
	Containers []Container
}

// Container is how one container ended.
type Container struct {
	Name        string `json:"name"`
	ExitCode    *int   `json:"exitCode,omitempty"`
	OutOfMemory bool   `json:"outOfMemory,omitempty"`
	Message     string `json:"message,omitempty"`
}

// Observe records what ECS said of tasks. It may be said twice, late, out of
// order, or before RunTask has answered.
type Observe struct{ Tasks []Task }

func (o Observe) apply(m *machine) {
	for _, task := range o.Tasks {
		m.observe(task)
	}
}

func (m *machine) observe(task Task) {
	if task.Launch.Nonce != m.Nonce {
		return // only a record makes a task ours
	}
	slot := m.slotOf(task.Launch)
	if slot != nil && slot.Phase == SlotLaunching {
		m.adopt(slot, task)
	}
	if slot == nil || slot.ARN() != task.ARN {
		if !task.StopRequested && task.Stop == nil {
			m.strays = append(m.strays, task.ARN)
		}
		return
	}
	if !slot.hasTask() || task.Status == "" {
		return
	}
	slot.Task.MissingSince, slot.Task.StopRequested = 0, slot.Task.StopRequested || task.StopRequested
	if task.Stop == nil && task.Version < slot.Task.Version {
		return
	}
	if slot.Task.MainStop == nil {
		slot.Task.MainStop = m.mainStop(slot, task)
	}
	task = slot.byMainContainer(task)
	stuck := m.launchTimeout(slot) // while the slot still says where it was stuck
	slot.Task.Version, slot.Task.Status = task.Version, task.Status
	if task.Launch.Slot == 0 && task.StartedAt != 0 && !m.plan.MultiRole && m.StartedAt == 0 {
		m.StartedAt = task.StartedAt
	}
	if task.Stop != nil {
		m.stopped(task, stuck)
		return
	}
	m.progress(slot, task)
}

// adopt settles a launch with the task that it made.
func (m *machine) adopt(slot *Slot, task Task) {
	slot.Intent, slot.Backoff.NotBefore, slot.Backoff.RetryableErrors = Intent{Number: slot.Intent.Number, Option: slot.Intent.Option, At: slot.Intent.At}, 0, 0
	*slot = Slot{Phase: SlotUnplaced, Intent: slot.Intent, Task: &SlotTask{ARN: task.ARN}, Backoff: slot.Backoff}
	m.note(Note{Event: Launched, Task: task.ARN})
	switch {
	case task.Status == "":
		m.DueAt = m.now // the next sweep asks for the rest
	case !task.Placed && task.Stop == nil:
		m.lackCapacity(CauseFull, "ECS took the task, and its capacity provider is finding room for it")
	}
}

func (m *machine) progress(slot *Slot, task Task) {
	if slot.Phase == SlotUnplaced && task.Placed {
		slot.Phase, slot.Task.PlacedAt = SlotStarting, m.now
	}
	if m.plan.Timeout > 0 && !m.plan.MultiRole {
		slot.Task.Instance = cmp.Or(task.Instance, slot.Task.Instance)
	}
	if task.Status == "RUNNING" || task.StartedAt != 0 {
		slot.Phase = SlotRunning
	}
	if task.Launch.Slot == 0 && m.Address == "" && slot.Phase == SlotRunning {
		m.Address = task.Address
	}
}

// withdrawn reports whether the slot's task is being exchanged for another:
// a fallback's, a later one of its own, or one that may not get stuck.
func (r *Run) withdrawn(slot *Slot) bool {
	return slot.Phase == SlotUnplaced && (slot.Intent.Option < r.Fallbacks || slot.Task.Withdrawn) || slot.Phase == SlotStarting && slot.Task.Stuck
}

// Withdraw takes back the tasks that a capacity provider has not placed yet.
type Withdraw struct{}

func (Withdraw) apply(m *machine) {
	for _, slot := range m.Slots {
		if slot.Phase == SlotUnplaced {
			slot.Task.Withdrawn = true
		}
	}
}

// DeferStop puts off stopping the run's tasks until the rate limit allows it.
// Of two, the first to be stored holds.
type DeferStop struct{ Until Instant }

func (d DeferStop) apply(m *machine) {
	if m.NeedsStopTime(m.now) {
		m.StopAt, m.StopWasLate = d.Until, m.StopAt != 0
	}
}

// NeedsStopTime reports whether the rate limit must be asked when to stop the run's
// tasks. Wakes that were held up arrive together, so a missed time is replaced, though only once.
func (r *Run) NeedsStopTime(now Instant) bool {
	const late = 3 * time.Second // ECS's burst makes up for this much
	return r.StopAt == 0 || !r.StopWasLate && now.Since(r.StopAt) > late
}

// ToStop returns the tasks that must be stopped and are not yet stopping.
func (r *Run) ToStop() []string {
	var tasks []string
	for _, slot := range r.Slots {
		if !slot.hasTask() || slot.Task.StopRequested {
			continue
		}
		if r.Ending != nil || r.withdrawn(&slot) || slot.Task.Surplus || slot.outlivesMain() {
			tasks = append(tasks, slot.Task.ARN)
		}
	}
	return tasks
}

// Tasks returns the tasks that are not known to have stopped.
func (r *Run) Tasks() []string {
	var tasks []string
	for _, slot := range r.Slots {
		if slot.hasTask() {
			tasks = append(tasks, slot.Task.ARN)
		}
	}
	return tasks
}

func (m *machine) stopped(task Task, stuck Ending) {
	i, stop := task.Launch.Slot, task.Stop
	slot := &m.Slots[i]
	option := m.plan.Option(i, slot.Intent.Option)
	verdict := judge(stop, option)
	ran := slot.Phase == SlotRunning || task.StartedAt != 0 || stop.mayHaveRun(option)
	if !ran && stop.Cause == Exited {
		verdict = failure(StartFailed, "The task could not start: "+stop.failedContainers(option, ""))
	}
	slot.Task.ExitCode, verdict.Slot = verdict.ExitCode, i
	m.rememberStop(task, verdict, stuck, ran)

	switch {
	case m.Ending != nil:
		slot.Phase = SlotDone
		// The leader's own exit outranks a stop that came too late to cause it.
		if i == 0 && ran && stop.Cause == Exited && (verdict.Status == Succeeded || m.Ending.Status != Cancelled) {
			m.Ending = &verdict
		}
	case slot.Task.Surplus && (verdict.Status != Succeeded || !ran):
		slot.vacate()
	case !ran && stop.Cause == StoppedByUs && slot.Task.Stuck:
		if m.BelowMinSince != 0 {
			m.BelowMinSince = m.now // the next task gets a whole launchTimeout too
		}
		m.replace(i, stuck)
	case !ran && stop.Cause == StoppedByUs:
		slot.vacate()
		m.lackCapacity(CauseFull, "Its capacity provider found no room for its task, so ecsq took that back")
	case !ran && stop.Cause == NeverPlaced:
		// RunTask will take the next one too, so the run must pace itself. The
		// usual late miss took so long that its pause is over already.
		notBefore := slot.Intent.At.Add(Backoff(slot.Backoff.LateMisses+1, maxRetryPause))
		if m.now.Since(slot.Intent.At) < scalingPatience {
			m.effects = append(m.effects, HoldBackQueue{Wait: Wait{Reason: NoCapacity, Cause: stop.Shortage, Message: stop.Message}})
		}
		slot.vacate()
		slot.Backoff.LateMisses, slot.Backoff.NotBefore = slot.Backoff.LateMisses+1, notBefore
		m.lackCapacity(stop.Shortage, stop.Message)
		m.note(Note{Event: Missed, Cause: NoCapacity, Message: stop.Message})
	case !ran && stop.Cause == Exited:
		m.replace(i, verdict)
	case !ran && (stop.Cause == RetryableStart || stop.Cause == Evicted):
		m.replace(i, failure(StartFailed, "The task could not start: "+stop.Message))
	case verdict.Status == Succeeded:
		slot.Phase = SlotDone
		if i == 0 {
			m.end(verdict)
		}
	case i == 0 || stop.Cause == PermanentStart:
		m.giveUpOn(i, verdict)
	case stop.Cause == Evicted || stop.Cause == StoppedByUs:
		slot.vacate()
		m.note(Note{Event: Replacing, Task: task.ARN, Message: verdict.Message})
	default:
		m.replace(i, verdict)
	}
}

// replace relaunches a slot whose task failed, while startRetries lasts.
func (m *machine) replace(i int, verdict Ending) {
	slot := &m.Slots[i]
	if slot.Backoff.Failures >= m.plan.StartRetries {
		m.giveUpOn(i, verdict)
		return
	}
	if i == 0 && slot.Task.PlacedAt != 0 {
		m.NotWaiting += m.now.Since(slot.Task.PlacedAt)
	}
	m.note(Note{Event: Replacing, Task: slot.Task.ARN, Message: verdict.Message})
	slot.vacate()
	slot.Backoff.Failures++
	m.pause(i, Backoff(slot.Backoff.Failures, maxRetryPause))
	m.wait(Retry, verdict.Message)
}

// giveUpOn leaves a slot without a task, and fails the attempt if that leaves
// its role unable to reach min.
func (m *machine) giveUpOn(i int, verdict Ending) {
	m.Slots[i].Phase = SlotFailed
	if m.Slots[i].Task == nil { // a refused launch; a task was counted when it stopped
		m.countFailure(i, verdict)
	}
	role := m.roles(m.plan)[m.plan.roleOf(i)]
	if m.plan.MultiRole {
		verdict.Message = fmt.Sprintf("In role %q, %s", role.Name, uncapitalise(verdict.Message))
	}
	if i == 0 || len(role.slots)-role.count(SlotFailed) < role.Min {
		m.end(verdict)
	}
}

// lose settles a slot of which ECS knows nothing, though its code may have run.
func (m *machine) lose(i int, words string) {
	if slot := &m.Slots[i]; slot.outlivesMain() { // all that counts is known
		task := Task{ARN: slot.Task.ARN, Launch: m.LaunchOf(i), Stop: slot.Task.MainStop.asTaskStop()}
		slot.Task.Status = "STOPPED"
		m.stopped(task, m.launchTimeout(slot))
		return
	}
	verdict := failure(Lost, words+"; it may have run, so check its output before you send it again")
	slot := &m.Slots[i]
	slot.Call, slot.Task, slot.Backoff.NotBefore = nil, cmp.Or(slot.Task, &SlotTask{}), 0
	slot.Task.Status = "MISSING"
	m.countUse(i, slot.Task.PlacedAt)
	if !slot.Task.StopRequested {
		m.countFailure(i, verdict)
	}
	switch {
	case m.Ending != nil:
		slot.Phase = SlotDone
		if i == 0 && !slot.Task.StopRequested && m.Ending.Status != Cancelled {
			m.Ending = &verdict // nothing shows that our stop is what ended it
		}
	case i == 0:
		m.giveUpOn(i, verdict)
	default:
		m.replace(i, verdict)
	}
}
