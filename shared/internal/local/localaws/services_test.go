package localaws_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ecsq/shared/internal/local/localevents"
	"ecsq/shared/internal/local/localsfn"
)

func TestPutEvents(t *testing.T) {
	f := bare(t)
	client := eventbridge.NewFromConfig(f.Config())
	entry := func(bus, detail string) eventtypes.PutEventsRequestEntry {
		return eventtypes.PutEventsRequestEntry{EventBusName: &bus, Source: aws.String("ecsq"), DetailType: aws.String("Change"), Detail: &detail}
	}
	put := func(entries ...eventtypes.PutEventsRequestEntry) (*eventbridge.PutEventsOutput, error) {
		return client.PutEvents(t.Context(), &eventbridge.PutEventsInput{Entries: entries})
	}
	matched, seen := 0, 0
	f.Events.OnPublish = func(localevents.Event) { seen++ }
	equal(t, "rule", f.Events.AddRule(`{"detail":{"n":[3]}}`, func([]byte) { matched++ }), nil)

	out := must(put(entry("default", `{"n":1}`), entry("missing", `{"n":2}`), entry("default", `{"n":3}`), entry("default", `{`)))
	equal(t, "failures", []any{out.FailedEntryCount, *out.Entries[3].ErrorCode}, []any{int32(1), "MalformedDetail"})
	equal(t, "too many", code(put(make([]eventtypes.PutEventsRequestEntry, 11)...)), "ValidationException")
	equal(t, "too large", code(put(entry("default", strings.Repeat(" ", 1<<20)))), "ValidationException")
	f.Events.DiscardPublished = true
	must(put(entry("default", `{"n":4}`)))
	f.Events.FailEntry = func() bool { return true }
	equal(t, "failed by a fault", must(put(entry("default", `{}`))).FailedEntryCount, 1)
	f.pass(time.Second)

	var kept []string
	for _, event := range f.Events.Published() {
		kept = append(kept, string(event.Detail))
	}
	equal(t, "kept", kept, []string{`{"n":1}`, `{"n":3}`})
	equal(t, "matched and seen", []int{matched, seen}, []int{1, 3})
}

func TestThePutEventsQuotaCountsEntries(t *testing.T) {
	f := bare(t)
	entries := slices.Repeat([]string{`{"Source":"ecsq","DetailType":"Change","Detail":"{}"}`}, 10)
	accepted := func() (count int) {
		for ; count < 10_000; count += len(entries) {
			if _, err := f.Events.Operations()["PutEvents"]([]byte(`{"Entries":[` + strings.Join(entries, ",") + `]}`)); err != nil {
				equal(t, "refusal", err.Error(), "ThrottlingException: Rate exceeded")
				break
			}
		}
		return count
	}
	equal(t, "at once", accepted(), 400)
	f.pass(time.Second / 2)
	equal(t, "half a second later", accepted(), 200)
	f.Events.SetQuota(1000)
	equal(t, "with a higher quota", accepted(), 1000)
	equal(t, "published and throttled", []int{len(f.Events.Published()), f.Events.Throttled()}, []int{1600, 3})
}

func TestGetLogEventsFollowsAStream(t *testing.T) {
	f := bare(t)
	client := cloudwatchlogs.NewFromConfig(f.Config())
	in := &cloudwatchlogs.GetLogEventsInput{LogGroupName: aws.String(f.stack.Outputs["TaskLogGroupName"]), LogStreamName: aws.String("s"), Limit: aws.Int32(2)}
	page := func() (text string) {
		out := must(client.GetLogEvents(t.Context(), in))
		for _, event := range out.Events {
			text += *event.Message
		}
		in.NextToken = out.NextForwardToken
		return text
	}
	equal(t, "before the first line", code(client.GetLogEvents(t.Context(), in)), "ResourceNotFoundException")
	for _, line := range []string{"a", "b", "c"} {
		f.Logs.Write(*in.LogGroupName, "s", line)
	}
	equal(t, "tail", page(), "bc")
	in.NextToken, in.StartFromHead = nil, aws.Bool(true)
	equal(t, "pages", []string{page(), page()}, []string{"ab", "c"})
	last := *in.NextToken
	equal(t, "at the end", []string{page(), *in.NextToken}, []string{"", last})
	f.Logs.Write(*in.LogGroupName, "s", "d")
	equal(t, "later", page(), "d")
	in.NextToken = aws.String("junk")
	equal(t, "bad token", code(client.GetLogEvents(t.Context(), in)), "InvalidParameterException")
}

func TestFilterLogEvents(t *testing.T) {
	f := bare(t)
	for _, line := range []string{"a0", "a1", "b2", "c3", "a4"} {
		f.Logs.Write("group", line[:1], line)
		f.pass(time.Second)
	}
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(cloudwatchlogs.NewFromConfig(f.Config()), &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName: aws.String("group"), LogStreamNames: []string{"a", "c"}, StartTime: aws.Int64(f.started.UnixMilli() + 1000), Limit: aws.Int32(2),
	})
	var got []string
	for pages.HasMorePages() {
		for _, event := range must(pages.NextPage(t.Context())).Events {
			got = append(got, *event.LogStreamName+":"+*event.Message)
		}
	}
	equal(t, "events", got, []string{"a:a1", "c:c3", "a:a4"})
}

func TestTaskTokens(t *testing.T) {
	f := bare(t)
	client := sfn.NewFromConfig(f.Config())
	succeed := func(token, output string) string {
		return code(client.SendTaskSuccess(t.Context(), &sfn.SendTaskSuccessInput{TaskToken: &token, Output: &output}))
	}
	fail := func(token, name, cause string) string {
		return code(client.SendTaskFailure(t.Context(), &sfn.SendTaskFailureInput{TaskToken: &token, Error: &name, Cause: &cause}))
	}
	good, bad := f.StepFunctions.NewToken(), f.StepFunctions.NewToken()
	equal(t, "unknown token", succeed("other", "{}"), "InvalidToken")
	equal(t, "not JSON", succeed(good, "{"), "InvalidOutput")
	equal(t, "long error", fail(bad, strings.Repeat("e", 257), ""), "ValidationException")
	equal(t, "long cause", fail(bad, "", strings.Repeat("c", 32769)), "ValidationException")
	_, answered := f.StepFunctions.Answer(good)
	equal(t, "answered by a refused call", answered, false)
	equal(t, "answers", []string{succeed(good, "{}"), fail(bad, "ExitCode", "3"), fail(good, "", "")}, []string{"", "", "TaskTimedOut"})
	for token, want := range map[string]localsfn.Answer{good: {Succeeded: true, Output: "{}"}, bad: {Error: "ExitCode", Cause: "3"}} {
		got, _ := f.StepFunctions.Answer(token)
		equal(t, "answer", got, want)
	}
}

func TestDescribeStacks(t *testing.T) {
	f := bare(t)
	client := cloudformation.NewFromConfig(f.Config())
	stack := must(client.DescribeStacks(t.Context(), &cloudformation.DescribeStacksInput{StackName: aws.String("ecsq")})).Stacks[0]
	outputs, parameters := map[string]string{}, map[string]string{}
	for _, output := range stack.Outputs {
		outputs[*output.OutputKey] = *output.OutputValue
	}
	for _, parameter := range stack.Parameters {
		parameters[*parameter.ParameterKey] = *parameter.ParameterValue
	}
	equal(t, "outputs", outputs, f.stack.Outputs)
	equal(t, "a default", parameters["AllowedClusters"], "*")
	equal(t, "status", stack.StackStatus, "CREATE_COMPLETE")
	equal(t, "missing stack", code(client.DescribeStacks(t.Context(), &cloudformation.DescribeStacksInput{StackName: aws.String("<x>")})), "ValidationError")
}

func TestDescribeSubnets(t *testing.T) {
	f := bare(t)
	f.AddSubnet("subnet-1")
	f.AddSubnet("subnet-2")
	describe := func(ids ...string) (*ec2.DescribeSubnetsOutput, error) {
		return ec2.NewFromConfig(f.Config()).DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: ids})
	}
	equal(t, "all", len(must(describe()).Subnets), 2)
	equal(t, "one", *must(describe("subnet-2")).Subnets[0].SubnetId, "subnet-2")
	equal(t, "missing", code(describe("subnet-1", "subnet-3")), "InvalidSubnetID.NotFound")
}
