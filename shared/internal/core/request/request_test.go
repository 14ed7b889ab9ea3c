package request

import (
	"bytes"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func mustParse(t testing.TB, body string) *Request {
	t.Helper()
	req, err := ParseRequest([]byte(body))
	if err != nil {
		t.Fatalf("ParseMessage(%s): %v", body, err)
	}
	return req
}

// cleanForms pairs what people send with its canonical form. Fingerprints are
// compared across releases, so an entry here may be added but never changed.
var cleanForms = map[string]struct{ sent, clean string }{
	"letter case and snake_case": {
		`{"TaskDefinition": "a:1", "launch_type": "fargate", "ENABLE_ECS_MANAGED_TAGS": "True", "max-wait": 90}`,
		`{"enableECSManagedTags":true,"launchType":"FARGATE","maxWait":"1m30s","taskDefinition":"a:1"}`,
	},
	"the sender's own keys keep their spelling": {
		`{"image": "a", "ENV": {"my_var": 1.10, "MyVar": true, "EMPTY": "", "UNSET": null}, "Tags": {"Cost_Centre": 7}}`,
		`{"env":{"EMPTY":"","MyVar":"true","my_var":"1.10"},"image":"a","tags":[{"key":"Cost_Centre","value":"7"}]}`,
	},
	"unused fields": {
		`{"taskDefinition": "a", "cluster": null, "group": "", "tags": [], "overrides": {"containerOverrides": [{}]},
		  "count": 0, "cancel": null, "roles": [], "enableExecuteCommand": false, "$schema": "x"}`,
		`{"taskDefinition":"a"}`,
	},
	"defaults": {
		`{"image": "a", "cpu": "0.25 vCPU", "memory": "0.5GB", "gpu": 0, "count": 1, "maxWait": "1d", "launchTimeout": 900,
		  "timeout": 0, "startRetries": 3, "retries": 0, "priority": 0, "id": "x", "clientToken": "y", "taskToken": "z"}`,
		`{"image":"a"}`,
	},
	"no-break spaces in sizes": {
		`{"image": "a", "cpu": "1\u202fvCPU", "memory": "4\u00a0GB"}`,
		`{"cpu":1024,"image":"a","memory":4096}`,
	},
	"zeros that mean something": {
		`{"taskDefinition": "a", "startRetries": 0, "capacityProviderStrategy": [{"capacityProvider": "p", "weight": 0, "base": 0}]}`,
		`{"capacityProviderStrategy":[{"capacityProvider":"p","weight":0}],"startRetries":0,"taskDefinition":"a"}`,
	},
	"numbers and strings": {
		`{"taskDefinition": "a", "count": "007", "priority": -2.0, "overrides": {"cpu": 1024, "memory": "2 GB",
		  "containerOverrides": [{"name": "c", "memory": "512", "command": ["sleep", 5, ""], "environment": {"B": 2, "A": "<&>"}}]}}`,
		`{"count":7,"overrides":{"containerOverrides":[{"command":["sleep","5",""],"environment":[{"name":"A","value":"<&>"},{"name":"B","value":"2"}],"memory":512,"name":"c"}],"cpu":"1024","memory":"2048"},"priority":-2,"taskDefinition":"a"}`,
	},
	"lists for maps": {
		`{"image": "a", "env": [{"Name": "A", "Value": ""}, {"name": "B"}], "secrets": [{"name": "S", "value_from": "/s"}], "tags": [{"key": "k"}]}`,
		`{"env":{"A":""},"image":"a","secrets":{"S":"/s"},"tags":[{"key":"k","value":""}]}`,
	},
	"sets": {
		`{"taskDefinition": "a", "retries": 1, "retryOn": ["out_of_memory", "137", 137, "TIMEOUT"],
		  "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["b", "", "a", "b"]}}}`,
		`{"networkConfiguration":{"awsvpcConfiguration":{"subnets":["a","b"]}},"retries":1,"retryOn":[137,"OutOfMemory","Timeout"],"taskDefinition":"a"}`,
	},
	"durations": {
		`{"image": "a", "maxWait": "1.5d", "launchTimeout": "1H 30M", "timeout": 0.2}`,
		`{"image":"a","launchTimeout":"1h30m","maxWait":"1d12h","timeout":"1s"}`,
	},
	"indexes": {
		`{"image": "a", "indexes": [0, "3-4", 5, 9], "retryOf": "first#2"}`,
		`{"image":"a","indexes":"0,3-5,9","retryOf":"first#2"}`,
	},
	"placement without a skeleton's blanks": {
		`{"taskDefinition": "a", "placementConstraints": [{"type": "distinct_instance", "expression": null}], "placementStrategy": [{"type": "RANDOM"}]}`,
		`{"placementConstraints":[{"type":"distinctInstance"}],"placementStrategy":[{"type":"random"}],"taskDefinition":"a"}`,
	},
	"a described definition": {
		`{"taskDefinition": {"ResponseMetadata": {"HTTPStatusCode": 200}, "tags": [{"key": "aws:x", "value": "y"}], "taskDefinition": {
		  "taskDefinitionArn": "arn:aws:ecs:us-east-1:111122223333:task-definition/f:3", "family": "f", "revision": 3, "status": "ACTIVE",
		  "requiresAttributes": [{"name": "x"}], "compatibilities": ["EC2"], "registeredAt": 1.7e9, "volumes": [{"name": "v", "host": {}}],
		  "containerDefinitions": [{"name": "c", "image": "i", "cpu": 0, "memory": 64, "essential": true, "entryPoint": [""], "mountPoints": [],
		    "ulimits": [{"name": "core", "softLimit": 0, "hardLimit": 0}], "logConfiguration": {"logDriver": "JSON_FILE", "options": {"max_size": 1}}}]}}}`,
		`{"taskDefinition":{"containerDefinitions":[{"entryPoint":[""],"essential":true,"image":"i","logConfiguration":{"logDriver":"json-file","options":{"max_size":"1"}},"memory":64,"name":"c","ulimits":[{"hardLimit":0,"name":"core","softLimit":0}]}],"family":"f","volumes":[{"name":"v"}]}}`,
	},
	"roles": {
		`{"image": "a", "cpu": 256, "roles": [{"name": "l", "count": 1, "min": 1}, {"name": "w", "count": 4, "min": 4}, {"name": "x", "min": 0, "gpu": 0}]}`,
		`{"cpu":256,"image":"a","roles":[{"name":"l"},{"count":4,"name":"w"},{"gpu":0,"min":0,"name":"x"}]}`,
	},
	"EventBridge's EcsParameters": {
		`{"TaskDefinitionArn": "arn:aws:ecs:us-east-1:123456789012:task-definition/report:4", "TaskCount": 1, "LaunchType": "FARGATE"}`,
		`{"launchType":"FARGATE","taskDefinition":"arn:aws:ecs:us-east-1:123456789012:task-definition/report:4"}`,
	},
	"EcsParameters in CloudFormation": {
		`{"TaskDefinitionArn": "a", "TaskCount": 3, "TagList": [{"Key": "k", "Value": "v"}], "PlacementStrategies": [{"Type": "random"}],
		  "NetworkConfiguration": {"AwsVpcConfiguration": {"Subnets": ["s"]}}}`,
		`{"count":3,"networkConfiguration":{"awsvpcConfiguration":{"subnets":["s"]}},"placementStrategy":[{"type":"random"}],"tags":[{"key":"k","value":"v"}],"taskDefinition":"a"}`,
	},
	"byte-order mark and CRLF": {"\ufeff{\r\n\"image\": \"a\"\r\n}\r\n", `{"image":"a"}`},
}

func TestCanonicalForm(t *testing.T) {
	for name, form := range cleanForms {
		t.Run(name, func(t *testing.T) {
			for _, body := range []string{form.sent, form.clean} {
				if got := string(mustParse(t, body).Canonical()); got != form.clean {
					t.Errorf("got  %s\nwant %s", got, form.clean)
				}
			}
		})
	}
}

func TestFingerprintIsPinned(t *testing.T) {
	// printf '{"image":"a"}' | openssl dgst -sha256 -binary | head -c 16 | basenc --base64url
	const want = "pNtuWxJBVf2ey6hvZbd5_w"
	if got := mustParse(t, `{"id": "any", "Image": "a", "taskToken": "any"}`).Fingerprint(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHalfFilledSkeleton(t *testing.T) {
	skeleton, err := os.ReadFile("testdata/run-task-skeleton.json")
	if err != nil {
		t.Fatal(err)
	}
	body := strings.Replace(string(skeleton), `"taskDefinition": ""`, `"taskDefinition": "etl"`, 1)
	const want = `{"enableECSManagedTags":true,"enableExecuteCommand":true,"launchType":"EC2","propagateTags":"TASK_DEFINITION","taskDefinition":"etl"}`
	if got := string(mustParse(t, body).Canonical()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestID(t *testing.T) {
	event := func(detail string) string {
		return `{"version": "0", "id": "event", "detail-type": "Job", "source": "app", "detail": ` + detail + `}`
	}
	notification := func(message string) string {
		return `{"Type": "Notification", "MessageId": "notice", "TopicArn": "t", "Message": ` + strconv.Quote(message) + `}`
	}
	for body, want := range map[string]string{
		`{"image": "a"}`:                                "",
		`{"image": "a", "id": 42}`:                      "42",
		`{"image": "a", "id": "夜間 #1 run"}`:             "夜間 #1 run",
		`{"image": "a", "id": "", "clientToken": "t"}`:  "t",
		`{"image": "a", "id": "i", "clientToken": "t"}`: "i",
		event(`{"image": "a"}`):                         "event",
		event(`{"image": "a", "id": "i"}`):              "i",
		notification(`{"image": "a"}`):                  "notice",
		notification(event(`{"image": "a"}`)):           "event",
	} {
		if r := mustParse(t, body); r.ID != want || string(r.Canonical()) != `{"image":"a"}` {
			t.Errorf("%s: got id %q and %s, want id %q", body, r.ID, r.Canonical(), want)
		}
	}
}

func TestCancel(t *testing.T) {
	for body, want := range map[string]string{
		`{"cancel": "a"}`: "a",
		`{"Cancel": "a#3", "id": null, "$schema": "x"}`: "a#3",
		`{"detail-type": "x", "detail": {"cancel": 7}}`: "7",
	} {
		if got, err := ParseMessage([]byte(body)); err != nil || got != (Cancel{ID: want}) {
			t.Errorf("%s: got %+v, %v; want to cancel %q", body, got, err, want)
		}
	}
}

func TestFields(t *testing.T) {
	got := mustParse(t, `{"id": "i", "taskToken": "t", "image": "a", "name": "n", "startedBy": "cron", "retryOf": "r", "tags": {"k": "v"},
		"priority": 5, "limit": {"key": "db", "max": 2}, "indexes": "4", "timeout": "1h", "retries": 2, "retryOn": [3, "lost"],
		"fallback": [{"after": "5m", "launchType": "FARGATE"}]}`)
	want := &Request{
		ID: "i", TaskToken: "t", Name: "n", StartedBy: "cron", RetryOf: "r", Tags: map[string]string{"k": "v"},
		Priority: 5, Limit: &Limit{"db", 2}, Count: 1, Indexes: []int{4},
		MaxWait: 24 * time.Hour, LaunchTimeout: 15 * time.Minute, Timeout: time.Hour, StartRetries: 3, Retries: 2, RetryOn: []string{"3", "Lost"},
		Roles: []Role{{Count: 1, Min: 1}}, FallbackAfter: []time.Duration{5 * time.Minute},
	}
	ignored := cmp.Options{cmpopts.IgnoreUnexported(Request{}), cmpopts.IgnoreFields(Role{}, "Options")}
	if diff := cmp.Diff(want, got, ignored); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(got, mustParse(t, string(got.JSON())), ignored); diff != "" {
		t.Errorf("JSON does not read back: %s", diff)
	}
}

func TestRolesAndFallbacksInherit(t *testing.T) {
	r := mustParse(t, `{"image": "a", "launchType": "EC2", "placementStrategy": [{"type": "random"}], "gpu": 1,
		"env": {"A": "outer", "B": "outer"}, "tags": {"t": "outer", "u": "outer"},
		"roles": [{"name": "l", "taskDefinition": "d"}, {"name": "w", "env": {"B": "role"}, "tags": {"t": "role"}}],
		"fallback": [{"after": "1m", "gpu": 0, "env": {"C": "first"}, "capacityProviderStrategy": [{"capacityProvider": "FARGATE_SPOT"}]},
		             {"after": "2m", "cpu": 512}]}`)
	const onEC2 = `"launchType":"EC2","placementStrategy":[{"type":"random"}]`
	const tags = `"tags":[{"key":"t","value":"role"},{"key":"u","value":"outer"}]`
	for i, want := range []string{
		`{"env":{"A":"outer","B":"role"},"gPU":"1","image":"a","runTaskInput":{` + onEC2 + `,` + tags + `}}`,
		`{"env":{"A":"outer","B":"role","C":"first"},"image":"a","runTaskInput":{"capacityProviderStrategy":[{"capacityProvider":"FARGATE_SPOT"}],` + tags + `}}`,
		`{"cPU":512,"env":{"A":"outer","B":"role"},"gPU":"1","image":"a","runTaskInput":{` + onEC2 + `,` + tags + `}}`,
	} {
		if got := string(Wire(r.Roles[1].Options[i])); got != want {
			t.Errorf("option %d:\ngot  %s\nwant %s", i, got, want)
		}
	}
	if leader := r.Roles[0].Options[0]; leader.Image != "" || *leader.TaskDefinition != "d" {
		t.Errorf("the leader's taskDefinition did not replace the image: %s", Wire(leader))
	}
}

func TestWarnings(t *testing.T) {
	warnings := mustParse(t, `{"image": "a", "cpu": 8192, "memory": 8192}`).Warnings()
	if len(warnings) != 1 || warnings[0].Path != "memory" {
		t.Errorf("got %v, want one about memory", warnings)
	}
	if warnings := mustParse(t, `{"image": "a", "cpu": 8192, "memory": 8192, "launchType": "EC2"}`).Warnings(); warnings != nil {
		t.Errorf("got %v on EC2", warnings)
	}
}

func TestCheckFargateSize(t *testing.T) {
	for _, c := range []struct {
		cpu, memory int
		windows     bool
		nearest     string
	}{
		{256, 512, false, ""},
		{8192, 16384, false, ""},
		{32768, 249856, false, ""},
		{4096, 30720, true, ""},
		{8192, 8192, false, "cpu 8192 with memory 16384, or cpu 4096 with memory 8192"},
		{256, 1536, false, "cpu 256 with memory 1024, or cpu 256 with memory 2048"},
		{3072, 8192, false, "cpu 2048 with memory 8192, or cpu 4096 with memory 8192"},
		{65536, 999999, false, "cpu 32768 with memory 249856"},
		{256, 512, true, "cpu 1024 with memory 2048"},
	} {
		got := ""
		if err := CheckFargateSize(c.cpu, c.memory, c.windows); err != nil {
			_, got, _ = strings.Cut(err.Error(), "the nearest are ")
		}
		if got != c.nearest {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	var body bytes.Buffer
	if err := json.Compact(&body, []byte(`{"id": "etl-42", "cluster": "batch", "taskDefinition": "etl", "launchType": "EC2", "tags": {"team": "ml"},
		"overrides": {"containerOverrides": [{"name": "app", "command": ["etl", "--day", "3"], "environment": [{"name": "A", "value": "b"}]}]}}`)); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := ParseMessage(body.Bytes()); err != nil {
			b.Fatal(err)
		}
	}
}
