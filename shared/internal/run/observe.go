package run

import (
	"fmt"
	"slices"
)

// Task is what ECS said of a task at one moment, in a reply or an event.
type Task struct {
	ARN    string
	Launch Launch
	// Version orders what is said of one task.
	Version int64
	// Status is ECS's lastStatus; empty when only the ARN is known.
	Status    string
	Placed    bool
	Halting   bool
	Address   string
	StartedAt Instant
	// Stop is set once the task has stopped.
	Stop *Stop
}

// StopCause is the class of a task's stop.
type StopCause int

// The causes.
const (
	// Exited: an essential container exited by itself.
	Exited StopCause = iota
	// NeverPlaced: a capacity provider found no room.
	NeverPlaced
	// FlakyStart: it could not start, but another might.
	FlakyStart
	// HopelessStart: it could not start, and no other will.
	HopelessStart
	// Evicted: Spot or the loss of its host took it.
	Evicted
	// Recalled: ecsq called StopTask.
	Recalled
	// Halted: somebody else did.
	Halted
)

// Stop is how a task ended.
type Stop struct {
	Cause      StopCause
	Words      string
	Containers []Container
}

// Container is how one container of a stopped task ended.
type Container struct {
	Name        string
	ExitCode    *int
	OutOfMemory bool
	Words       string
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
	if slot == nil || slot.TaskARN != task.ARN {
		if !task.Halting && task.Stop == nil {
			m.strays = append(m.strays, task.ARN)
		}
		return
	}
	if !slot.hasTask() || task.Status == "" {
		return
	}
	slot.MissingSince, slot.Halting = 0, slot.Halting || task.Halting
	if task.Stop == nil && task.Version < slot.TaskVersion {
		return
	}
	slot.TaskVersion, slot.TaskStatus = task.Version, task.Status
	if task.Launch.Slot == 0 && task.StartedAt != 0 && !m.plan.MultiRole && m.StartedAt == 0 {
		m.StartedAt = task.StartedAt
	}
	if task.Stop != nil {
		m.stopped(task)
		return
	}
	m.progress(slot, task)
}

// adopt settles a launch with the task that it made.
func (m *machine) adopt(slot *Slot, task Task) {
	*slot = Slot{
		Phase: SlotUnplaced, TaskARN: task.ARN,
		Launch: slot.Launch, Option: slot.Option, IntentAt: slot.IntentAt, Failures: slot.Failures, LateMisses: slot.LateMisses,
	}
	m.note(Note{Event: Launched, Task: task.ARN})
	switch {
	case task.Status == "":
		m.DueAt = m.now // the next sweep asks for the rest
	case !task.Placed && task.Stop == nil:
		m.wait(NoCapacity, "ECS took the task, and its capacity provider is finding room for it")
	}
}

func (m *machine) progress(slot *Slot, task Task) {
	if slot.Phase == SlotUnplaced && task.Placed {
		slot.Phase, slot.PlacedAt = SlotStarting, m.now
	}
	if task.Status == "RUNNING" || task.StartedAt != 0 {
		slot.Phase = SlotRunning
	}
	if task.Launch.Slot == 0 && m.Address == "" && slot.Phase == SlotRunning {
		m.Address = task.Address
	}
}

// withdrawn reports whether the slot's task is being exchanged for a fallback's.
func (r *Run) withdrawn(slot *Slot) bool { return slot.Phase == SlotUnplaced && slot.Option < r.Option }

// ToStop returns the tasks that must be stopped and are not yet stopping.
func (r *Run) ToStop() []string {
	var tasks []string
	for _, slot := range r.Slots {
		if slot.hasTask() && !slot.Halting && (r.Ending != nil || r.withdrawn(&slot)) {
			tasks = append(tasks, slot.TaskARN)
		}
	}
	return tasks
}

// Tasks returns the tasks that are not known to have stopped.
func (r *Run) Tasks() []string {
	var tasks []string
	for _, slot := range r.Slots {
		if slot.hasTask() {
			tasks = append(tasks, slot.TaskARN)
		}
	}
	return tasks
}

func (m *machine) stopped(task Task) {
	i, stop := task.Launch.Slot, task.Stop
	slot := &m.Slots[i]
	main := m.plan.Option(i, slot.Option).Main
	verdict := judge(stop, main)
	ran := slot.Phase == SlotRunning || task.StartedAt != 0 || verdict.ExitCode != nil || stop.Cause == Exited
	slot.ExitCode = verdict.ExitCode

	switch {
	case m.Ending != nil:
		slot.Phase = SlotDone
		// The leader's own exit outranks a stop that came too late to cause it.
		if i == 0 && stop.Cause == Exited && (verdict.Status == Succeeded || m.Ending.Status != Cancelled) {
			m.Ending = &verdict
		}
	case !ran && stop.Cause == Recalled: // without a verdict, only ever for a fallback
		slot.vacate()
		m.wait(NoCapacity, "Its capacity provider found no room in time, so it is trying its fallback")
	case !ran && stop.Cause == NeverPlaced:
		// RunTask took it, so no line will rest: the run must pace itself. The
		// usual late miss took so long that its pause is over already.
		notBefore := slot.IntentAt.Add(Backoff(slot.LateMisses+1, maxRetryPause))
		slot.vacate()
		slot.LateMisses, slot.NotBefore = slot.LateMisses+1, notBefore
		m.lackCapacity(NoCapacity, stop.Words)
	case !ran && (stop.Cause == FlakyStart || stop.Cause == Evicted):
		m.replace(i, failure(StartFailed, "The task could not start: "+stop.Words))
	case verdict.Status == Succeeded:
		slot.Phase = SlotDone
		if i == 0 {
			m.end(verdict)
		}
	case i == 0 || stop.Cause == HopelessStart:
		m.giveUpOn(i, verdict)
	case stop.Cause == Evicted || stop.Cause == Recalled:
		slot.vacate()
		m.note(Note{Event: Replacing, Task: task.ARN, Words: verdict.Message})
	default:
		m.replace(i, verdict)
	}
}

// replace relaunches a slot whose task failed, while startRetries lasts.
func (m *machine) replace(i int, verdict Ending) {
	slot := &m.Slots[i]
	if slot.Failures >= m.plan.StartRetries {
		m.giveUpOn(i, verdict)
		return
	}
	if i == 0 && slot.PlacedAt != 0 {
		m.Placed += m.now.Since(slot.PlacedAt)
	}
	m.note(Note{Event: Replacing, Task: slot.TaskARN, Words: verdict.Message})
	slot.vacate()
	slot.Failures++
	slot.NotBefore = m.now.Add(Backoff(slot.Failures, maxRetryPause))
	m.wait(Retry, verdict.Message)
}

// giveUpOn leaves a slot without a task, and fails the attempt if that leaves
// its role unable to reach min.
func (m *machine) giveUpOn(i int, verdict Ending) {
	m.Slots[i].Phase = SlotFailed
	index, _ := m.plan.Locate(i)
	role := m.roles(m.plan)[index]
	if m.plan.MultiRole {
		verdict.Message = fmt.Sprintf("In role %q, %s", role.Name, uncapitalise(verdict.Message))
	}
	if i == 0 || role.Count-role.count(SlotFailed) < role.Min {
		m.end(verdict)
	}
}

// lose settles a slot of which ECS knows nothing, though its code may have run.
func (m *machine) lose(i int, words string) {
	verdict := failure(Lost, words+"; it may have run, so check its output before you send it again")
	slot := &m.Slots[i]
	slot.Holder, slot.NotBefore, slot.TaskStatus = "", 0, "MISSING"
	switch {
	case m.Ending != nil:
		slot.Phase = SlotDone
		if i == 0 && !slot.Halting && m.Ending.Status != Cancelled {
			m.Ending = &verdict // nothing shows that our stop is what ended it
		}
	case i == 0:
		m.giveUpOn(i, verdict)
	default:
		m.replace(i, verdict)
	}
}

// judge returns the verdict on a stopped task whose main containers are given.
func judge(stop *Stop, main []string) Ending {
	decisive := decisiveContainer(stop, main)
	var verdict Ending
	switch {
	case stop.Cause == Evicted:
		verdict = failure(Interrupted, "The task was interrupted: "+stop.Words)
	case stop.Cause == Recalled:
		verdict = failure(Interrupted, "The task started just as ecsq stopped it to use its fallback")
	case stop.Cause == Halted:
		verdict = failure(Stopped, "Someone else stopped the task: "+stop.Words)
	case decisive.OutOfMemory:
		verdict = failure(OutOfMemory, fmt.Sprintf("Container %q ran out of memory (%s); give it more", decisive.Name, decisive.Words))
	case stop.Cause != Exited:
		verdict = failure(StartFailed, "The task could not start: "+stop.Words)
	case decisive.ExitCode == nil:
		verdict = failure(ExitCode, fmt.Sprintf("Container %q stopped without an exit code: %s", decisive.Name, stop.Words))
	case *decisive.ExitCode != 0:
		verdict = failure(ExitCode, fmt.Sprintf("Container %q exited with code %d", decisive.Name, *decisive.ExitCode))
	default:
		verdict = Ending{Status: Succeeded, Message: "Exited with code 0."}
	}
	verdict.ExitCode = decisive.ExitCode
	return verdict
}

// decisiveContainer returns the main container that best explains the stop.
// When one fails, ECS kills the others, so a signal's code is weaker evidence.
func decisiveContainer(stop *Stop, main []string) Container {
	blame := func(c Container) int {
		switch {
		case c.ExitCode != nil && *c.ExitCode == 0:
			return 0
		case c.OutOfMemory:
			return 4
		case c.ExitCode == nil:
			return 1
		case *c.ExitCode == 137 || *c.ExitCode == 143:
			return 2
		}
		return 3
	}
	decisive, most := Container{}, -1
	for _, name := range main {
		c := Container{Name: name}
		if at := slices.IndexFunc(stop.Containers, func(c Container) bool { return c.Name == name }); at >= 0 {
			c = stop.Containers[at]
		}
		if blame(c) > most {
			decisive, most = c, blame(c)
		}
	}
	// A child process can be killed for memory while its container exits 0.
	decisive.OutOfMemory = decisive.OutOfMemory && most > 0
	return decisive
}
