package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// job is one request of a simulation, and what the checks need to know about it.
type job struct {
	id, body string
	invalid  bool
	// corrected is set if an invalid request with its id is sent too.
	corrected bool
	// members is the count of an array, and workers of a multi-role run.
	members, workers int
	// slots is the size of a task for "batch", which is simple if nothing but room holds it up.
	slots  int
	simple bool
	// mayBeWithdrawn is set if its unplaced task may be exchanged for another.
	mayBeWithdrawn bool
	// endless code runs until it is stopped.
	endless bool
	// raises is how often its memory may be doubled.
	raises int
	items  []string

	name, share      string
	limit, retries   int
	maxWait, timeout time.Duration
	taskToken        string
	// cancelled holds the ids for which a cancel is sent.
	cancelled map[string]bool
	dependsOn []run.Dependency
	lease     *lease
	updated   *updated
}

// runIDs returns the ids of the job's runs that have tasks.
func (j *job) runIDs() []string {
	if j.members == 0 {
		return []string{j.id}
	}
	ids := make([]string, j.members)
	for i := range ids {
		ids[i] = run.MemberID(j.id, i)
	}
	return ids
}

const (
	startRetries  = 1
	launchTimeout = 3 * time.Minute
)

func (s *simulation) drawJobs() {
	for i := range 3 + s.random.IntN(6) {
		j := s.drawJob(fmt.Sprint("job-", i))
		s.jobs = append(s.jobs, j)
		at := pick(s, 0, s.upTo(busyTime))
		s.drawCorrection(j, at)
		s.sendAt(at, j.body)
		if s.chance(0.2) {
			s.sendAt(at+pick(s, 0, s.upTo(busyTime)), j.body)
		}
		if j.cancelled[j.id] {
			continue // a second cancel would hide the loss of the first
		}
		if j.endless && j.timeout == 0 && j.lease == nil || s.chance(0.15) {
			s.cancelAt(max(at+pick(s, s.upTo(2*time.Second), s.upTo(busyTime))-time.Second/2, 0), j, j.id)
		} else if j.members > 0 && s.chance(0.3) {
			s.cancelAt(s.upTo(busyTime), j, pick(s, j.runIDs()...))
		}
	}
}

func (s *simulation) drawJob(id string) *job {
	type object = map[string]any
	j := &job{id: id, cancelled: map[string]bool{}, maxWait: pick(s, 5*time.Minute, 20*time.Minute, 90*time.Minute)}
	request := object{"id": id, "maxWait": j.maxWait.Seconds(), "launchTimeout": launchTimeout.Seconds(), "startRetries": startRetries, "priority": s.random.IntN(2)}
	shortForm := object{"image": "example/app", "cpu": 1024, "memory": 2048}
	var placement object
	switch kind := s.random.IntN(12); {
	case kind < 6:
		j.slots, j.simple = pick(s, 1, 1, 1, 1, 2, 2, 3, largestInstance, largestInstance+1), true
		s.Seen[fmt.Sprint("runs of ", j.slots, " slots")]++
		placement = object{"cluster": "batch", "taskDefinition": "job", "cpu": j.slots * sandbox.Slot.CPU}
	case kind < 7:
		placement, j.mayBeWithdrawn = object{"cluster": "scaling", "taskDefinition": "job"}, true
	case kind < 8:
		placement, j.mayBeWithdrawn = shortForm, true
		placement["cluster"], placement["fallback"] = "scaling", []object{{"after": "1m", "launchType": "FARGATE"}}
	case kind < 10:
		placement = shortForm
	default:
		j.workers, placement = 1+s.random.IntN(2), shortForm
		placement["roles"] = []object{{"name": "leader"}, {"name": "worker", "count": j.workers, "min": 1 + s.random.IntN(j.workers)}}
		if s.chance(0.5) {
			j.slots, placement["cluster"], placement["launchType"] = 1, "batch", "EC2"
		}
	}
	maps.Copy(request, placement)
	if j.workers == 0 && s.chance(0.2) {
		j.members = pick(s, 2, 2, 3, 4, 9)
		if s.chance(0.5) {
			request["count"] = j.members
		} else {
			j.items = j.runIDs()
			request["items"] = j.items
		}
	}
	if j.workers == 0 && s.chance(0.1) {
		j.raises, j.simple = 2, false
		request["memory"], request["maxMemory"] = sandbox.Slot.Memory, sandbox.Slot.Memory<<j.raises
	}
	s.addPolicies(j, request)
	s.drawLease(j, request)
	s.drawDependencies(j, request)
	body, _ := json.Marshal(request)
	j.body = string(body)
	return j
}

func (s *simulation) addPolicies(j *job, request map[string]any) {
	j.endless = s.chance(0.15)
	if s.chance(0.25) {
		j.name, request["name"] = "nightly", "nightly"
	}
	if s.chance(0.3) {
		j.limit, j.simple = pick(s, 1, 1, 2), false
		request["limit"] = map[string]any{"key": "db", "max": j.limit}
	}
	if j.share = pick(s, "", "", "", "light", "heavy", cappedShare); j.share != "" {
		request["share"], j.simple = j.share, j.simple && j.share != cappedShare
	}
	if s.chance(0.3) {
		j.retries, request["retries"] = 1, 1
	}
	if s.chance(0.25) {
		j.timeout, request["timeout"] = 45*time.Second, 45
	}
	if s.chance(0.15) {
		j.taskToken = s.StepFunctions.NewToken()
		request["taskToken"] = j.taskToken
	}
	if j.invalid = s.chance(0.07); j.invalid {
		request["retires"] = 1
	}
}

// sendAt sends as a user whose own call to SQS succeeds in the end.
func (s *simulation) sendAt(at time.Duration, body string) {
	s.Clock.After(at, func() {
		s.tracef("user sends %s", body)
		s.SQS.QueueByARN(s.Stack.Outputs["QueueArn"]).Send(body, nil, 0)
	})
}

func (s *simulation) cancelAt(at time.Duration, j *job, id string) {
	j.cancelled[id] = true
	s.sendAt(at, fmt.Sprintf(`{"cancel":%q}`, id))
}

// drawBehaviour decides what a task does.
func (s *simulation) drawBehaviour(task *localecs.Task) localecs.Behaviour {
	behaviour := localecs.Behaviour{StartAfter: pick(s, 0, time.Second, s.upTo(30*time.Second)), RunFor: pick(s, 0, s.upTo(time.Minute))}
	j := s.jobOf(task)
	if j == nil {
		return localecs.Behaviour{Forever: task.Cluster == "default", RunFor: s.upTo(faultTime)}
	}
	switch roll := s.random.IntN(100); {
	case roll < 6:
		behaviour.StartError = "Timeout waiting for network interface provisioning to complete."
	case roll < 8:
		behaviour.StartError = "CannotPullContainerError: failed to resolve ref example/app: not found"
	case roll < 12:
		s.Seen["stuck task"]++
		behaviour.StuckPending = true
	case roll < 14:
		behaviour.Stop = &localecs.RawStop{StopCode: "TaskFailedToStart", StoppedReason: "TaskFailedToStart: RESOURCE:MEMORY"}
	case j.endless, task.Env["ECSQ_ROLE"] == "worker" && roll < 80:
		behaviour.Forever = true
	case roll < 18, j.raises > 0 && roll < 60:
		behaviour.OutOfMemory = true
	case roll < 35, roll >= 92:
		behaviour.ExitCode = 3
	}
	return behaviour
}

func (s *simulation) jobOf(task *localecs.Task) *job {
	return s.jobNamed(run.Root(task.Env["ECSQ_RUN_ID"]))
}

func (s *simulation) jobNamed(id string) *job {
	for _, j := range s.jobs {
		if j.id == id {
			return j
		}
	}
	return nil
}
