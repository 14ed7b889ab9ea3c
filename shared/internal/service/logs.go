package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
)

// LogLine is one event of a task's log.
type LogLine struct {
	// Source tells a run's tasks apart, as in "worker/1" or "#3". It is empty
	// for a run with one log.
	Source string    `json:"source,omitempty"`
	Time   time.Time `json:"time"`
	Text   string    `json:"text"`
}

// LogOptions say which logs to read, and where they go.
type LogOptions struct {
	// Follow keeps reading until the run has ended.
	Follow bool
	// Linger is how long after a run's end its last lines may take to show.
	Linger time.Duration
	// Container names one container in place of the main ones.
	Container string

	Line func(LogLine)
	// Notice is told, once each, why a task's log cannot be read.
	Notice func(text string)
	// Watch, if set, sees the run's status before each round of reading.
	Watch func(run.Report)
}

// logReader is how far the logs of one run, or of an array's members, are read.
type logReader struct {
	*Service
	LogOptions
	api         *cloudwatchlogs.Client
	definitions map[string][]ecstypes.ContainerDefinition
	noticed     map[string]bool
	sources     []*logSource
	// opened is how many of an array's members have become sources.
	opened int
}

// logSource is a run that may have tasks.
type logSource struct {
	id, label string
	record    *store.Record
	tasks     []string
	streams   []*logStream
	// endedAt is when the run was first seen to have ended, by this clock.
	endedAt time.Time
}

// Logs reads the logs of a run's latest tasks, and returns its status as last
// seen. When following, it stays with the run through relaunches and retries.
func (o *Service) Logs(ctx context.Context, receipt Receipt, options LogOptions) (report run.Report, err error) {
	r := &logReader{
		Service: o, LogOptions: options, api: cloudwatchlogs.NewFromConfig(o.AWS),
		definitions: map[string][]ecstypes.ContainerDefinition{}, noticed: map[string]bool{},
	}
	for began := o.Clock.Now(); ; {
		record, err := r.find(ctx, receipt, o.Clock.Now().Sub(began))
		if err == nil && record != nil {
			report, err = r.round(ctx, record)
		}
		if err != nil || !r.Follow || report.Status.Final() && len(r.sources) == 0 {
			return report, err
		}
		if err := o.Clock.Sleep(ctx, min(PollPause(o.Clock.Now().Sub(began), 0), 2*time.Second)); err != nil {
			return report, err
		}
	}
}

func (r *logReader) find(ctx context.Context, receipt Receipt, waited time.Duration) (*store.Record, error) {
	if r.Follow {
		return r.Resolve(ctx, receipt, waited)
	}
	return r.Find(ctx, receipt.ID)
}

func (r *logReader) round(ctx context.Context, record *store.Record) (run.Report, error) {
	reports, err := r.Reports(ctx, []*store.Record{record})
	if err != nil {
		return run.Report{}, err
	}
	if r.Watch != nil {
		r.Watch(reports[0])
	}
	if err := r.refreshSources(ctx, record); err != nil {
		return reports[0], err
	}
	var unfinished []*logSource
	for _, source := range r.sources {
		if source.endedAt.IsZero() && source.record.Run.Status.Final() {
			source.endedAt = r.Clock.Now()
		}
		lingered := r.Clock.Now().Sub(source.endedAt) >= r.Linger
		if err := r.read(ctx, source); err != nil {
			return reports[0], err
		}
		if source.endedAt.IsZero() || !lingered && len(source.streams) > 0 {
			unfinished = append(unfinished, source)
		}
	}
	r.sources = unfinished
	return reports[0], nil
}

func (r *logReader) refreshSources(ctx context.Context, record *store.Record) error {
	if record.Run.Array == nil {
		if len(r.sources) == 0 {
			r.sources = []*logSource{{}}
		}
		r.sources[0].record = record
		return nil
	}
	for ; r.opened < record.Run.Array.Written; r.opened++ {
		index := record.Plan.IndexAt(r.opened)
		r.sources = append(r.sources, &logSource{id: run.MemberID(record.Run.ID, index), label: run.MemberID("", index)})
	}
	err := r.Each(len(r.sources), func(i int) (err error) {
		r.sources[i].record, err = r.Store.LoadID(ctx, r.sources[i].id)
		return err
	})
	if err == nil {
		r.sources = slices.DeleteFunc(r.sources, func(s *logSource) bool { return s.record.Run.Status == "" }) // expired
	}
	return err
}

func (r *logReader) read(ctx context.Context, source *logSource) error {
	for i, slot := range source.record.Run.Slots {
		if slot.TaskARN != "" && !slices.Contains(source.tasks, slot.TaskARN) {
			source.tasks = append(source.tasks, slot.TaskARN)
			source.streams = append(source.streams, r.streamsOf(ctx, source, i)...)
		}
	}
	for _, stream := range source.streams {
		if err := r.drain(ctx, stream); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// drain reads until CloudWatch hands the same token back: an empty page is not the end.
func (r *logReader) drain(ctx context.Context, stream *logStream) error {
	for !stream.denied {
		out, err := r.api.GetLogEvents(ctx, &cloudwatchlogs.GetLogEventsInput{
			LogGroupName: &stream.group, LogStreamName: &stream.name, StartFromHead: aws.Bool(true), NextToken: stream.token,
		}, func(o *cloudwatchlogs.Options) { o.Region = stream.region })
		if _, notYet := errors.AsType[*types.ResourceNotFoundException](err); notYet {
			return nil
		}
		if stream.denied = Denied(err); stream.denied {
			r.notice("reading log group %s takes logs:GetLogEvents on it, which these credentials lack", stream.group)
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading log stream %s of %s: %w", stream.name, stream.group, err)
		}
		for _, event := range out.Events {
			r.Line(LogLine{Source: stream.label, Time: run.Instant(aws.ToInt64(event.Timestamp)).Time(), Text: aws.ToString(event.Message)})
		}
		if out.NextForwardToken == nil || *out.NextForwardToken == aws.ToString(stream.token) {
			return nil
		}
		stream.token = out.NextForwardToken
	}
	return nil
}

func (r *logReader) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !r.noticed[text] {
		r.noticed[text] = true
		r.Notice(text)
	}
}
