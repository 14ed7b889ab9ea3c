package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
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
	// Notice is told what goes wrong without ending the call, such as a log that cannot be read.
	Notice func(text string)
	// Watch, if set, sees the run's status before each poll.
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
func (s *Service) Logs(ctx context.Context, receipt Receipt, options LogOptions) (report run.Report, err error) {
	r := &logReader{
		Service: s, LogOptions: options, api: cloudwatchlogs.NewFromConfig(s.AWS),
		definitions: map[string][]ecstypes.ContainerDefinition{}, noticed: map[string]bool{},
	}
	for began := s.Clock.Now(); ; {
		var record *store.Record
		if r.Follow { // the request may still be in SQS
			record, err = s.resolve(ctx, receipt, s.Clock.Now().Sub(began))
		} else {
			record, err = s.find(ctx, receipt.ID)
		}
		if err == nil && record != nil {
			report, err = r.poll(ctx, record)
		}
		if err != nil || !r.Follow || report.Status.Final() && len(r.sources) == 0 {
			return report, err
		}
		if err := s.Clock.Sleep(ctx, min(PollPause(s.Clock.Now().Sub(began), 0), 2*time.Second)); err != nil {
			return report, err
		}
	}
}

// Attach follows a run's output to its end, as a foreground process would be, and
// returns its final status. Ending the context cancels the run, and waits for that.
func (s *Service) Attach(ctx context.Context, receipt Receipt, options LogOptions) (run.Report, error) {
	options.Follow = true
	report, err := s.Logs(ctx, receipt, options)
	switch {
	case err == nil:
		return report, nil
	case report.Status.Final():
		options.Notice(fmt.Sprintf("the output may be incomplete: %v", err))
		return report, nil
	case ctx.Err() == nil:
		options.Notice(fmt.Sprintf("waiting without the output: %v", err))
		if reports, err := s.Wait(ctx, []Receipt{receipt}, nil); ctx.Err() == nil {
			return reports[0], err
		}
	}
	ctx = context.WithoutCancel(ctx)
	if err := s.Cancel(ctx, receipt.ID); err != nil {
		return run.Report{}, err
	}
	options.Notice(fmt.Sprintf("cancelling %s; interrupt again to leave without waiting for that", receipt.ID))
	reports, err := s.Wait(ctx, []Receipt{receipt}, nil)
	return reports[0], err
}

func (r *logReader) poll(ctx context.Context, record *store.Record) (run.Report, error) {
	report, err := r.report(ctx, record)
	if err != nil {
		return report, err
	}
	if r.Watch != nil {
		r.Watch(report)
	}
	if err := r.refreshSources(ctx, record); err != nil {
		return report, err
	}
	var unfinished []*logSource
	for _, source := range r.sources {
		if source.endedAt.IsZero() && source.record.Run.Status.Final() {
			source.endedAt = r.Clock.Now()
		}
		lingered := r.Clock.Now().Sub(source.endedAt) >= r.Linger
		if err := r.read(ctx, source); err != nil {
			return report, err
		}
		if source.endedAt.IsZero() || !lingered && len(source.streams) > 0 {
			unfinished = append(unfinished, source)
		}
	}
	r.sources = unfinished
	return report, nil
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
	err := r.each(len(r.sources), func(i int) (err error) {
		r.sources[i].record, err = r.Store.LoadID(ctx, r.sources[i].id)
		return err
	})
	if err == nil {
		r.sources = slices.DeleteFunc(r.sources, func(source *logSource) bool { return source.record.Run.Status == "" }) // expired
	}
	return err
}

func (r *logReader) read(ctx context.Context, source *logSource) error {
	for i, slot := range source.record.Run.Slots {
		if slot.ARN() != "" && !slices.Contains(source.tasks, slot.Task.ARN) {
			source.tasks = append(source.tasks, slot.Task.ARN)
			source.streams = append(source.streams, r.streamsOf(ctx, source, i)...)
		}
	}
	for _, stream := range source.streams {
		if err := r.readStream(ctx, stream); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *logReader) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !r.noticed[text] {
		r.noticed[text] = true
		r.Notice(text)
	}
}
