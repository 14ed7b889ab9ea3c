package run

import "slices"

// ContainerStop is the end of one container, which its task may outlive. It is stored.
type ContainerStop struct {
	Container
	// Cause is Exited, RetryableStart or PermanentStart.
	Cause StopCause `json:"cause,omitempty"`
}

// asTaskStop returns how the task would have ended, had the container been essential.
func (c *ContainerStop) asTaskStop() *Stop {
	message := c.Message
	if message == "" {
		message = "ECS gave no reason"
	}
	return &Stop{Cause: c.Cause, Message: message, Containers: []Container{c.Container}}
}

// mainStop returns the end of a task's main container, if that came by itself
// and ECS will not stop the task for it.
func (m *machine) mainStop(slot *Slot, task Task) *ContainerStop {
	option := m.plan.Option(task.Launch.Slot, slot.Intent.Option)
	at := slices.IndexFunc(task.StoppedContainers, func(c ContainerStop) bool {
		return slices.Equal(option.Main, []string{c.Name})
	})
	if at < 0 {
		return nil
	}
	main := task.StoppedContainers[at]
	switch {
	case task.Stop == nil && !slot.Task.StopRequested:
		// An older plan does not say whether it is essential, so a check takes it that it is not.
		if option.MainNotEssential || m.checked {
			return &main
		}
	case task.Stop != nil && task.Stop.Cause == RetryableStart:
		// ECS calls it a failed start when another container waited for this one to succeed.
		if option.MainNotEssential && main.failedByItself() {
			return &main
		}
	}
	return nil
}

func (c *Container) failedByItself() bool {
	if c.ExitCode == nil || *c.ExitCode == 0 {
		return false
	}
	return c.OutOfMemory || !isSignal(*c.ExitCode)
}

// isSignal reports whether an exit code is that of SIGKILL or SIGTERM, which ECS sends to stop a task.
func isSignal(code int) bool { return code == 137 || code == 143 }

// byMainContainer returns the task as its main container fared, which is what counts.
func (s *Slot) byMainContainer(task Task) Task {
	main := s.Task.MainStop
	if main == nil {
		return task
	}
	if task.Stop != nil {
		task.Stop = main.asTaskStop()
	}
	if main.Cause != Exited && s.Phase != SlotRunning {
		task.StartedAt = 0 // only the other containers started
		if task.Status == "RUNNING" {
			task.Status = "PENDING"
		}
	}
	return task
}

// outlivesMain reports whether the slot's task goes on without its main container.
func (s *Slot) outlivesMain() bool { return s.hasTask() && s.Task.MainStop != nil }
