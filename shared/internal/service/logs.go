package service

import (
	"cmp"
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
	// Attempt, if set, picks that attempt in place of the latest. Following ends with it.
	Attempt int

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
	// firstSeen is the attempt that the run was in when it was first read.
	firstSeen int
	// endedAt is when the run, or the attempt asked for, was first seen to have ended, by this clock.
	endedAt time.Time
}

// Logs reads the logs of a run's latest attempt, and returns its status as last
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
		if err != nil || !r.Follow || record != nil && r.ended(record.Run) && len(r.sources) == 0 {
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
	if err := r.checkAttempt(record); err != nil {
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
		if source.endedAt.IsZero() && r.ended(source.record.Run) {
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

// ended reports whether a run, or the attempt asked for, will have no more tasks.
func (r *logReader) ended(of *run.Run) bool {
	return of.Status.Final() || r.Attempt != 0 && of.Attempt.Number > r.Attempt
}

// checkAttempt refuses an attempt that a run does not have. An array's members
// that lack it are just left out.
func (r *logReader) checkAttempt(record *store.Record) error {
	id, latest := record.Run.ID, record.Run.Attempt.Number
	switch oldest := latest - len(record.Run.Earlier); {
	case r.Attempt == 0 || record.Run.Array != nil:
	case r.Attempt < oldest:
		return fmt.Errorf("the record of %q goes back only to attempt %d; older streams stay in CloudWatch", id, oldest)
	case r.Attempt > latest && (!r.Follow || record.Run.Status.Final()):
		return fmt.Errorf("%q has no attempt %d; its latest is %d", id, r.Attempt, latest)
	}
	return nil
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
	present := source.record.Run.Attempt
	if source.firstSeen == 0 {
		source.firstSeen = present.Number
		if present.Forgotten > 0 && r.wants(source, present.Number) {
			r.notice("%d older tasks that were replaced are left out; their streams stay in CloudWatch", present.Forgotten)
		}
	}
	for _, attempt := range source.record.Run.Attempts(source.record.Plan) {
		if !r.wants(source, attempt.Number) {
			continue
		}
		tasks := attempt.Tasks
		if attempt.Number == present.Number {
			tasks = slices.Concat(present.Replaced, tasks)
			slices.SortStableFunc(tasks, func(a, b run.AttemptTask) int { return cmp.Compare(a.Slot, b.Slot) })
		}
		for _, task := range tasks {
			if !slices.Contains(source.tasks, task.ARN) {
				source.tasks = append(source.tasks, task.ARN)
				source.streams = append(source.streams, r.streamsOf(ctx, source, task)...)
			}
		}
	}
	for _, stream := range source.streams {
		if err := r.readStream(ctx, stream); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// wants reports whether to read an attempt. A whole one may have passed between two polls.
func (r *logReader) wants(source *logSource, attempt int) bool {
	return attempt == r.Attempt || r.Attempt == 0 && attempt >= source.firstSeen
}

func (r *logReader) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !r.noticed[text] {
		r.noticed[text] = true
		r.Notice(text)
	}
}
