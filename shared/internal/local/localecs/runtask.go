package localecs

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"ecsq/shared/internal/local/wire"
)

const (
	tokenLifetime = 24 * time.Hour
	// The apostrophe is U+2019, as ECS has been seen to send it.
	quotaReason = "You’ve reached the limit on the number of tasks you can run concurrently"
)

type tasksOutput struct {
	Tasks    []taskView[float64] `json:"tasks"`
	Failures []failure           `json:"failures"`
}

// runResult is the result of a RunTask call, kept for repeats of its client token.
type runResult struct {
	fingerprint [sha256.Size]byte
	at          time.Time
	tasks       []*task
	failures    []failure
}

// runTask validates a request before it looks at the client token. An error
// therefore says nothing about an earlier call with the same token, and leaves
// the token free for another try.
func (s *Service) runTask(in runInput) (tasksOutput, error) {
	l, err := s.newLaunch(in)
	if err != nil {
		return tasksOutput{}, err
	}
	if err := s.checkBeforeToken(l); err != nil {
		return tasksOutput{}, err
	}
	canonical, err := json.Marshal(in)
	if err != nil {
		return tasksOutput{}, err
	}
	r := &runResult{fingerprint: sha256.Sum256(canonical), at: s.clock.Now()}
	if first := l.cluster.runResults[in.ClientToken]; first != nil && r.at.Sub(first.at) < tokenLifetime {
		if first.fingerprint != r.fingerprint {
			return tasksOutput{}, first.conflict()
		}
		return first.reply(r.at), nil
	}
	if err := s.admit(l); err != nil {
		return tasksOutput{}, err
	}
	for i := 0; i < l.count && r.failures == nil; i++ {
		s.startOne(l, r)
	}
	if in.ClientToken != "" {
		s.keepResult(l.cluster, in.ClientToken, r)
	}
	return r.reply(r.at), nil
}

// checkBeforeToken applies the refusals that meet a repeated call too.
func (s *Service) checkBeforeToken(l *launch) error {
	if l.launchType == fargate {
		return s.draw(s.fargateCalls, 1)
	}
	if !l.managed() && len(l.cluster.instances) == 0 {
		return invalidParameter("No Container Instances were found in your cluster.")
	}
	return nil
}

// keepResult stores a result under its token. One with tasks is released when they are forgotten.
func (s *Service) keepResult(c *cluster, token string, r *runResult) {
	c.runResults[token] = r
	if len(r.tasks) == 0 {
		s.clock.After(tokenLifetime, func() { c.release(token, r) })
	}
}

// admit applies the limits that refuse a whole call.
func (s *Service) admit(l *launch) error {
	switch {
	case l.provider == fargateSpot:
		return s.draw(s.spotLaunches, l.count)
	case l.launchType == fargate:
		return s.draw(s.fargateLaunches, l.count)
	case l.managed() && len(l.cluster.unplaced)+l.count > maxUnplaced:
		return clientError("Tasks provisioning capacity limit exceeded.")
	}
	return nil
}

// startOne adds a task to the runResult, or the reason why there is no room.
func (s *Service) startOne(l *launch, r *runResult) {
	if l.launchType == fargate {
		if s.FargateQuota > 0 && s.fargateTasks >= s.FargateQuota {
			r.failures = []failure{{Reason: quotaReason}}
			return
		}
		s.fargateTasks++
		t := s.newTask(l, r)
		s.place(t, nil)
		return
	}
	host := s.chooseInstance(l)
	switch {
	case host != nil:
		t := s.newTask(l, r)
		s.place(t, host)
	case l.managed():
		t := s.newTask(l, r)
		s.awaitRoom(t)
	default:
		r.failures = []failure{l.miss()}
	}
}

func (r *runResult) reply(now time.Time) tasksOutput {
	out := tasksOutput{Tasks: []taskView[float64]{}, Failures: append([]failure{}, r.failures...)}
	for _, t := range r.tasks {
		if t.LastStatus == statusStopped {
			out.Tasks = append(out.Tasks, taskView[float64]{ARN: t.ARN, LastStatus: statusStopped, DesiredStatus: statusStopped})
		} else {
			out.Tasks = append(out.Tasks, t.describeWithTags())
		}
	}
	if len(r.failures) > 0 && now.Sub(r.at) > retention {
		out.Failures = []failure{{Reason: fmt.Sprintf("%d failures in the original request", len(r.failures))}}
	}
	return out
}

func (r *runResult) conflict() error {
	arns := []string{}
	for _, t := range r.tasks {
		arns = append(arns, t.ARN)
	}
	err := wire.Errorf("ConflictException", "The RunTask request could not be processed due to conflicts. "+
		"The provided clientToken is already in use with a different RunTask request.")
	err.Fields = map[string]any{"resourceIds": arns}
	return err
}

// release frees a token once ECS has forgotten every task that it started.
func (c *cluster) release(token string, r *runResult) {
	if c.runResults[token] == r && !slices.ContainsFunc(r.tasks, func(t *task) bool { return !t.forgotten }) {
		delete(c.runResults, token)
	}
}
