package proxy_test

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/proxy"
)

func TestLogsFollowAStandIn(t *testing.T) {
	r := newRig(t, 1)
	r.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		attempt := task.Env["ECSQ_ATTEMPT"]
		for after, line := range map[time.Duration]string{2 * time.Second: "begin ", 20 * time.Second: "end "} {
			r.Clock.After(after, func() { r.Logs.Write("g", "p/app/"+path.Base(task.ARN), line+attempt) })
		}
		return localecs.Behaviour{StartAfter: time.Second, RunFor: 19 * time.Second, ExitCode: map[string]int{"1": 3}[attempt]}
	}
	arn := r.start(job("", "ecsq.retries", "1"))
	group, stream := aws.String("g"), aws.String("p/app/"+path.Base(arn))

	var lines []string
	tail := &cloudwatchlogs.GetLogEventsInput{LogGroupName: group, LogStreamName: stream, StartFromHead: aws.Bool(true), Limit: aws.Int32(1)}
	for range 15 {
		r.restart(proxy.Options{})
		for pages := cloudwatchlogs.NewGetLogEventsPaginator(r.logs, tail, func(o *cloudwatchlogs.GetLogEventsPaginatorOptions) { o.StopOnDuplicateToken = true }); pages.HasMorePages(); {
			page, err := pages.NextPage(r.ctx)
			r.Must(err)
			for _, event := range page.Events {
				lines = append(lines, *event.Message)
			}
			tail.NextToken = page.NextForwardToken
		}
		r.Pass(13 * time.Second)
	}
	equal(t, "the tail", lines, []string{"begin 1", "end 1", "begin 2", "end 2"})

	first, err := r.logs.GetLogEvents(r.ctx, &cloudwatchlogs.GetLogEventsInput{LogGroupName: group, LogStreamName: stream, StartFromHead: aws.Bool(true)})
	r.Must(err)
	equal(t, "from the head, afterwards", *first.Events[0].Message, "begin 1")

	last, err := r.logs.GetLogEvents(r.ctx, &cloudwatchlogs.GetLogEventsInput{LogGroupName: group, LogStreamName: stream, Limit: aws.Int32(1)})
	r.Must(err)
	earlier, err := r.logs.GetLogEvents(r.ctx, &cloudwatchlogs.GetLogEventsInput{LogGroupName: group, LogStreamName: stream, Limit: aws.Int32(1), NextToken: last.NextBackwardToken})
	r.Must(err)
	equal(t, "reading backwards", []string{*last.Events[0].Message, *earlier.Events[0].Message}, []string{"end 2", "begin 2"})

	for _, in := range []*cloudwatchlogs.FilterLogEventsInput{{LogStreamNames: []string{*stream}}, {LogStreamNamePrefix: stream}} {
		in.LogGroupName, in.FilterPattern = group, aws.String(`"end 2"`)
		found, err := r.logs.FilterLogEvents(r.ctx, in)
		r.Must(err)
		equal(t, "the stream of a search's event", found.Events[0].LogStreamName, stream)
	}
	streams, err := r.logs.DescribeLogStreams(r.ctx, &cloudwatchlogs.DescribeLogStreamsInput{LogGroupName: group, LogStreamNamePrefix: stream})
	r.Must(err)
	equal(t, "the listed stream", streams.LogStreams[0].LogStreamName, stream)

	_, err = r.logs.GetLogEvents(r.ctx, &cloudwatchlogs.GetLogEventsInput{LogGroupName: aws.String("misspelt"), LogStreamName: stream})
	equal(t, "a wrong group", codeOf(err), "ResourceNotFoundException")
}

func TestARunThatNeverHadATaskHasAnEmptyLog(t *testing.T) {
	r := newRig(t, 0)
	arn := r.start(job("", "ecsq.maxWait", "1m"))
	r.until(arn, "STOPPED")
	out, err := r.logs.GetLogEvents(r.ctx, &cloudwatchlogs.GetLogEventsInput{LogGroupName: aws.String("g"), LogStreamName: aws.String("p/app/" + path.Base(arn))})
	r.Must(err)
	equal(t, "events", len(out.Events), 0)
}

func TestATailDoesNotGoBackWhenALaterAttemptIsRelaunched(t *testing.T) {
	r, launches := newRig(t, 1), 0
	r.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if launches++; launches == 2 {
			return localecs.Behaviour{StartAfter: 20 * time.Second, StartError: "Timeout waiting for network interface provisioning to complete."}
		}
		attempt := task.Env["ECSQ_ATTEMPT"]
		r.Clock.After(2*time.Second, func() { r.Logs.Write("g", "p/app/"+path.Base(task.ARN), "attempt "+attempt) })
		return localecs.Behaviour{StartAfter: time.Second, RunFor: 10 * time.Second, ExitCode: map[string]int{"1": 3}[attempt]}
	}
	arn := r.start(job("", "ecsq.retries", "1"))
	tail := &cloudwatchlogs.GetLogEventsInput{LogGroupName: aws.String("g"), LogStreamName: aws.String("p/app/" + path.Base(arn)), StartFromHead: aws.Bool(true)}
	var lines []string
	for range 60 {
		page, err := r.logs.GetLogEvents(r.ctx, tail)
		r.Must(err)
		for _, event := range page.Events {
			lines = append(lines, *event.Message)
		}
		tail.NextToken = page.NextForwardToken
		r.Pass(2 * time.Second)
	}
	equal(t, "launches", launches, 3)
	equal(t, "the tail", lines, []string{"attempt 1", "attempt 2"})
}

func TestASearchByNameBearsStreamsThatDoNotExist(t *testing.T) {
	r := newRig(t, 2)
	r.Logs.Write("g", "other", "another's")
	r.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		if task.Env["ECSQ_ATTEMPT"] == "1" { // it leaves no stream
			return localecs.Behaviour{StartAfter: time.Second, RunFor: time.Second, ExitCode: 3}
		}
		r.Clock.After(2*time.Second, func() { r.Logs.Write("g", "p/app/"+path.Base(task.ARN), "second attempt") })
		return localecs.Behaviour{StartAfter: time.Second, RunFor: 10 * time.Second}
	}
	retried := r.start(job("", "ecsq.retries", "1"))
	r.until(retried, "STOPPED")
	r.ECS.Script = func(*localecs.Task) localecs.Behaviour { return localecs.Behaviour{RunFor: time.Hour} }
	silent := r.start(job(""))
	r.until(silent, "RUNNING")
	waiting := r.start(tooLarge())
	stream := func(arn string) string { return "p/app/" + path.Base(arn) }

	const notFound = "ResourceNotFoundException"
	for name, c := range map[string]struct {
		group         string
		streams, want []string
	}{
		"one attempt has no stream":  {"g", []string{stream(retried)}, []string{stream(retried) + ": second attempt"}},
		"the run has no task":        {"g", []string{stream(waiting)}, nil},
		"the task has no stream yet": {"g", []string{stream(silent)}, nil},
		"all at once": {
			"g", []string{stream(waiting), stream(silent), "other", stream(retried)},
			[]string{"other: another's", stream(retried) + ": second attempt"},
		},
		"a wrong group":                     {"misspelt", []string{stream(waiting)}, []string{notFound}},
		"a wrong name beside it":            {"g", []string{stream(retried), "misspelt"}, []string{notFound}},
		"a wrong name for a run that ended": {"g", []string{"misspelt/" + stream(retried)}, []string{notFound}},
	} {
		var got []string
		out, err := r.logs.FilterLogEvents(r.ctx, &cloudwatchlogs.FilterLogEventsInput{LogGroupName: &c.group, LogStreamNames: c.streams})
		if err != nil {
			got = []string{codeOf(err)}
		} else {
			for _, event := range out.Events {
				got = append(got, *event.LogStreamName+": "+*event.Message)
			}
		}
		equal(t, name, got, c.want)
	}
}

func TestLiveTailIsRefusedWithAWayRound(t *testing.T) {
	r := newRig(t, 0)
	_, err := r.logs.StartLiveTail(r.ctx, &cloudwatchlogs.StartLiveTailInput{LogGroupIdentifiers: []string{"g"}})
	if err == nil || !strings.Contains(err.Error(), "without AWS_ENDPOINT_URL_CLOUDWATCH_LOGS") {
		t.Errorf("got %v", err)
	}
}
