package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/proxy/prefect"
	"ecsq/shared/internal/service"
)

const (
	maxCount = 10
	// tokenGrace is how long ECS keeps a client token after its last task has stopped.
	tokenGrace = time.Hour
	// describedAge is how long a change to a family or cluster may take to show. It
	// decides only what is refused at once, since the stack looks for itself.
	describedAge = 10 * time.Second
)

type runTaskInput struct {
	Cluster, TaskDefinition, ClientToken, Group, LaunchType string

	Count *int
	Tags  []tag
}

// launch is a RunTask call that is fit to be sent.
type launch struct {
	in runTaskInput
	// request has ecsq's keys, and no id yet.
	request *request.Request
	// standIn is what the call's stand-ins share.
	standIn store.StandIn
}

type tasksOutput[T any] struct {
	Tasks    []T       `json:"tasks"`
	Failures []failure `json:"failures"`
}

type failure struct {
	ARN    string `json:"arn"`
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
}

// runTask stores each stand-in, sends its run, and marks it sent. A crash between
// any two steps leaves the caller unanswered, and its next try does the rest.
func (p *Proxy) runTask(ctx context.Context, c call) (any, error) {
	l, err := p.readLaunch(c.body)
	if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	standIns, err := p.claim(ctx, l)
	if err != nil {
		return nil, err
	}
	repeat := standIns[0].Sent
	p.rememberFlowRun(ctx, l.standIn.FlowRun)
	if err := p.send(ctx, l, standIns); err != nil {
		return nil, err
	}
	out := tasksOutput[task]{Failures: []failure{}}
	if repeat {
		out.Tasks, err = p.tasksOf(ctx, standIns...)
		return out, err
	}
	for _, s := range standIns {
		waiting := unrecorded(s.StandInEntry, s.CreatedAt)
		out.Tasks = append(out.Tasks, taskOf(p.prefix, s, waiting, nil))
	}
	return out, nil
}

func (p *Proxy) readLaunch(text []byte) (*launch, error) {
	var body object
	if err := decode(text, &body); err != nil {
		return nil, err
	}
	var in runTaskInput
	if err := decode(text, &in); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(body)) {
		if !isRunTaskField(key) {
			return nil, refuse(invalidParameter, "%s is not a field of RunTask; give ecsq's keys as tags such as ecsq.priority", request.Quote(key))
		}
	}
	count := aws.ToInt(cmp.Or(in.Count, new(1)))
	if count < 1 || count > maxCount {
		return nil, refuse(invalidParameter, "count: must be from 1 to %d", maxCount)
	}
	if in.TaskDefinition == "" {
		return nil, refuse(invalidParameter, "taskDefinition: is required")
	}
	// To ECS, no cluster means "default", whatever the stack's DefaultCluster is.
	body.with(map[string]any{"count": nil, "clientToken": nil, "cluster": cmp.Or(in.Cluster, plan.DefaultCluster)})
	// The fingerprint leaves the proxy's keys out, so that any proxy knows a repeat.
	asked, err := parse(body)
	if err != nil {
		return nil, err
	}
	if err := p.Options.Keys.and(in.Tags).addTo(body); err != nil {
		return nil, err
	}
	withKeys, err := parse(body)
	if err != nil {
		return nil, err
	}
	in.ClientToken = cmp.Or(in.ClientToken, run.NewNonce(p.service.Random)+run.NewNonce(p.service.Random))
	standIn := store.StandIn{
		StandInEntry: store.StandInEntry{
			Cluster:    clusterOrDefault(in.Cluster),
			StartedBy:  asked.StartedBy,
			LaunchType: in.LaunchType,
			CreatedAt:  p.now(),
			FlowRun:    prefect.FlowRun(asked.Tags),
		},
		Fingerprint: asked.Fingerprint(),
		Count:       count,
		Tags:        asked.Tags,
	}
	if withKeys.Lease != nil {
		standIn.Lease = withKeys.Lease.Key
	} else if p.Options.CancelOnExit {
		return nil, refuse(invalidParameter, "tags: %slease leaves the run no lease, so it could outlive this proxy; remove the tag", keyTagPrefix)
	}
	return &launch{in: in, request: withKeys, standIn: standIn}, nil
}

// isRunTaskField asks the SDK's type, whose fields differ from the JSON keys in their first letter.
func isRunTaskField(key string) bool {
	hasKey := func(field string) bool { return strings.ToLower(field[:1])+field[1:] == key }
	_, known := reflect.TypeFor[ecs.RunTaskInput]().FieldByNameFunc(hasKey)
	return known
}

// resolve checks a launch as the stack will, and fills in what its definition says.
func (p *Proxy) resolve(ctx context.Context, l *launch) error {
	stack, err := p.settings.one(ctx, "")
	if err != nil {
		return err
	}
	account := p.described.Load().AsOf(p.now().Add(-describedAge))
	planned, err := plan.Build(ctx, l.request, stack, account)
	if err != nil && ecsapi.Classify(err).Cause.DefinitionGone() {
		return refuse("ClientException", "TaskDefinition not found. Name one that is registered and active.")
	}
	if err != nil {
		return err
	}
	definition, err := account.TaskDefinition(ctx, l.in.TaskDefinition)
	if err != nil {
		return err
	}
	if definition.Status != types.TaskDefinitionStatusActive {
		return refuse(invalidParameter, "TaskDefinition is inactive")
	}
	s := &l.standIn
	cluster, err := account.Cluster(ctx, s.Cluster)
	if err != nil {
		return err
	}
	if cluster == nil && s.Cluster != plan.DefaultCluster { // the stack creates that one
		account.ForgetCluster(s.Cluster)
		return refuse("ClusterNotFoundException", "Cluster not found. There is no cluster %s in %s.", s.Cluster, p.service.AWS.Region)
	}
	option := planned.Option(0, 0)
	s.Definition = aws.ToString(definition.TaskDefinitionArn)
	s.Family = aws.ToString(definition.Family)
	s.Size = option.Size
	s.Group = cmp.Or(l.in.Group, "family:"+s.Family)
	s.Containers = slices.Clone(option.Main) // first, since Airflow reads the first one's log
	for _, container := range definition.ContainerDefinitions {
		if name := aws.ToString(container.Name); !slices.Contains(option.Main, name) {
			s.Containers = append(s.Containers, name)
		}
	}
	return nil
}

// claim returns the stand-ins of a launch's client token, storing those that are new.
func (p *Proxy) claim(ctx context.Context, l *launch) ([]*store.StandIn, error) {
	// A repeat gets its first answer, even if its definition has gone since.
	unfit := p.resolve(ctx, l)
	for generation := 0; ; generation++ {
		id := func(index int) string {
			return standInID(p.service.Stack.Name, l.standIn.Cluster, l.in.ClientToken, generation, index)
		}
		first, isNew, err := p.create(ctx, l.standIn, id(0), unfit)
		if err != nil {
			return nil, err
		}
		all := make([]store.StandInEntry, first.Count)
		for i := range all {
			all[i] = first.StandInEntry
			all[i].ID = id(i)
		}
		if !isNew {
			// Were a token kept for as long as its run, a nightly job that always
			// sends the same one would be shown the first night's success.
			lapsed, err := p.lapsed(ctx, all)
			if err != nil {
				return nil, err
			}
			if lapsed {
				continue
			}
		}
		if first.Fingerprint != l.standIn.Fingerprint || first.Count != l.standIn.Count {
			return nil, p.conflict(all)
		}
		standIns := []*store.StandIn{first}
		for _, entry := range all[1:] {
			s, _, err := p.create(ctx, l.standIn, entry.ID, unfit)
			if err != nil {
				return nil, err
			}
			standIns = append(standIns, s)
		}
		return standIns, nil
	}
}

// create stores a stand-in under an id, or returns the one that is there. If there is
// none and the launch is unfit, it returns that error.
func (p *Proxy) create(ctx context.Context, s store.StandIn, id string, unfit error) (_ *store.StandIn, isNew bool, err error) {
	s.ID = id
	if unfit == nil {
		err := p.store.SaveStandIn(ctx, &s)
		if !errors.Is(err, store.ErrChanged) {
			return &s, true, err
		}
	}
	stored, err := p.load(ctx, id)
	if stored == nil {
		return nil, false, cmp.Or(err, unfit, store.ErrChanged)
	}
	return stored, false, nil
}

// lapsed reports whether ECS would have forgotten the client token of these tasks.
func (p *Proxy) lapsed(ctx context.Context, entries []store.StandInEntry) (bool, error) {
	runs, err := p.runsOf(ctx, entries...)
	if err != nil {
		return false, err
	}
	for _, r := range runs {
		if !r.Status.Final() || p.now().Since(r.FinishedAt) < tokenGrace {
			return false, nil
		}
	}
	return true, nil
}

func (p *Proxy) conflict(entries []store.StandInEntry) error {
	e := refuse("ConflictException", "clientToken: belongs to a different request, which is left alone; send this one with a new token")
	for _, entry := range entries {
		e.ResourceIDs = append(e.ResourceIDs, p.prefix.task(entry))
	}
	return e
}

// send sends the runs of those stand-ins that are not marked sent, and marks them.
func (p *Proxy) send(ctx context.Context, l *launch, standIns []*store.StandIn) error {
	failures := make([]error, len(standIns))
	p.clock.Parallel(len(standIns), maxCount, func(i int) {
		if standIns[i].Sent {
			return
		}
		if err := p.sendRun(ctx, *l.request, standIns[i].StandInEntry); err != nil {
			failures[i] = fmt.Errorf("sending run %s: %w", standIns[i].ID, err)
			return
		}
		standIns[i], failures[i] = p.update(ctx, standIns[i], func(s *store.StandIn) error {
			s.Sent = true
			return nil
		})
	})
	return cmp.Or(failures...)
}

// sendRun takes a run for the proxy's own first, since a send that fails may have worked.
func (p *Proxy) sendRun(ctx context.Context, req request.Request, s store.StandInEntry) error {
	if p.Options.CancelOnExit {
		if err := p.ownRuns.add(s.ID, s); err != nil {
			return err
		}
	}
	req.ID = s.ID
	_, err := p.service.Submit(ctx, []*request.Request{&req}, nil)
	if errors.Is(err, service.ErrIDTaken) { // a proxy with other keys sent this very call
		p.ownRuns.remove(s.ID)
		return nil
	}
	if err != nil {
		return err
	}
	return p.awaited.add(s.ID, s)
}
