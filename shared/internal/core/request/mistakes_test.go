package request

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// inline returns a request whose one container has more keys, as the request may have.
func inline(containerKeys string, keys ...string) string {
	return fmt.Sprintf(`{"taskDefinition": {"containerDefinitions": [{"name": "app", "memory": 512, %s}]}%s}`,
		containerKeys, strings.Join(append([]string{""}, keys...), ","))
}

func wantOneProblem(t *testing.T, body, want string) {
	t.Helper()
	if problems := refuse(t, body).Problems; len(problems) != 1 || !strings.Contains(problems[0].String(), want) {
		t.Errorf("%s\ngot %v\nwant one problem with %q", body, problems, want)
	}
}

func TestAnUnfilledTemplateIsRefusedByItsField(t *testing.T) {
	marks := []string{"{{ must_env `TAG` }}", "${TAG}", "$TAG", "$(TAG)", "<IMAGE1_NAME>", "{% x %}"}
	places := map[string]string{
		inline(`"image": "etl:@"`): "[0].image",
		inline(`"image": "a", "secrets": [{"name": "A", "valueFrom": "arn:aws:ssm:@"}]`):                           "secrets[0].valueFrom",
		inline(`"image": "a", "logConfiguration": {"logDriver": "awslogs", "options": {"awslogs-group": "/a/@"}}`): "options.awslogs-group",
		inline(`"image": "a", "repositoryCredentials": {"credentialsParameter": "@"}`):                             "credentialsParameter",
		`{"taskDefinition": {"executionRoleArn": "@", "containerDefinitions": [{"name": "c", "image": "a"}]}}`:     "executionRoleArn",
		`{"taskDefinition": "a", "overrides": {"taskRoleArn": "role/@"}}`:                                          "overrides.taskRoleArn",
		`{"image": "a", "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["@"]}}}`:                      "subnets[0]",
		`{"image": "etl:@"}`:                    "image",
		`{"image": "a", "taskRoleArn": "@"}`:    "taskRoleArn",
		`{"image": "a", "secrets": {"A": "@"}}`: "secrets.A",
		`{"image": "a", "cluster": "@"}`:        "cluster",
		`{"image": "a", "cpu": "@"}`:            "cpu",
	}
	for body, path := range places {
		for _, mark := range marks {
			wantOneProblem(t, strings.ReplaceAll(body, "@", mark), path+": holds a template that nothing has filled in")
		}
	}
	wantOneProblem(t, `{"image": "a", "cpu": {{ .CPU }}}`, "holds a template")
}

func TestBracesElsewhereAreTheSendersOwn(t *testing.T) {
	mustParse(t, inline(`"image": "a", "command": ["{{x}}", "${Y}"], "environment": [{"name": "A", "value": "{{x}}"}],
		"dockerLabels": {"image": "{{x}}"}, "logConfiguration": {"logDriver": "fluentd", "options": {"tag": "{{.Name}}"}}`,
		`"env": {"image": "{{x}}"}`))
}

func TestAStoredRequestStillOpens(t *testing.T) {
	for _, body := range []string{
		inline(`"image": "etl:{{ tag }}"`),
		`{"image": "a", "secrets": {"A": "${ARN}"}}`,
		inline(`"image": "a", "resourceRequirements": [{"type": "GPU", "value": "1", "sharingStrategy": {"nvidiaMps": {"memory": 1}}}]`),
	} {
		_ = refuse(t, body)
		req, err := ReopenRequest([]byte(body))
		if err != nil {
			t.Fatalf("%s: %v", body, err)
		}
		if _, err := req.With(nil); err == nil {
			t.Errorf("%s can be sent again", body)
		}
	}
}

func TestAnEntryInTheWrongListIsToldItsPlace(t *testing.T) {
	const entry = `[{"name": "DB", "valueFrom": "arn:aws:ssm:us-east-1:123456789012:parameter/db"}]`
	for _, body := range []string{
		inline(`"image": "a", "environment": ` + entry),
		`{"taskDefinition": "a", "overrides": {"containerOverrides": [{"name": "c", "environment": ` + entry + `}]}}`,
		`{"image": "a", "env": ` + entry + `}`,
		`{"image": "a", "env": {"DB": {"valueFrom": "arn"}}}`,
	} {
		wantOneProblem(t, body, `"valueFrom" goes in "secrets"`)
	}
	wantOneProblem(t, inline(`"image": "a", "secrets": [{"name": "DB", "value": "`+secret+`"}]`), `goes in "environment"`)
}

func TestFilesOfOtherToolsAreNamed(t *testing.T) {
	for body, want := range map[string]string{
		`{"region": "us-east-1", "cluster": "c", "service": "web", "service_definition": "s.json", "task_definition": "t.json"}`: "ecspresso",
		`{"region": "us-east-1", "cluster": "c", "task_definition": "ecs-task-def.jsonnet", "timeout": "10m0s"}`:                 "ecspresso",
		`{"name": "api", "type": "Load Balanced Web Service", "image": {"build": "Dockerfile"}, "cpu": 256}`:                     "Copilot",
		`{"name": "report", "type": "Scheduled Job", "on": {"schedule": "@daily"}}`:                                              "Copilot",
	} {
		wantOneProblem(t, body, want)
	}
}

func TestParseBaseTakesADefinitionByItself(t *testing.T) {
	const content = `"family": "etl", "containerDefinitions": [{"name": "app", "image": "etl:9", "memory": 512}]`
	const described = `{"taskDefinitionArn": "arn:aws:ecs:us-east-1:123456789012:task-definition/etl:3", "revision": 3, ` + content + `}`
	want := string(mustParse(t, `{"taskDefinition": {`+content+`}}`).Canonical())
	for _, body := range []string{
		`{` + content + `}`,
		described,
		`{"taskDefinition": ` + described + `, "tags": []}`,
		`{"taskDefinition": ` + described + `, "tags": [{"key": "aws:cloudformation:stack-name", "value": "etl"}]}`,
		`{"taskDefinition": ` + described + `, "ResponseMetadata": {"HTTPStatusCode": 200}}`,
	} {
		message, err := ParseBase([]byte(body))
		if err != nil || string(message.(*Request).Canonical()) != want {
			t.Errorf("%s: %v", body, err)
		}
	}
	wantOneProblem(t, `{`+content+`}`, "this is a task definition")
}

func TestShellNotes(t *testing.T) {
	const shell, job = `"image": "a", "entryPoint": ["sh", "-c"]`, `"command": ["python", "` + secret + `"]`
	named := func(name string) *ecs.RegisterTaskDefinitionInput {
		if name != "etl" {
			return nil
		}
		return &ecs.RegisterTaskDefinitionInput{ContainerDefinitions: []types.ContainerDefinition{
			{Name: new("app"), EntryPoint: []string{"/bin/bash", "-eu", "-c"}},
		}}
	}
	for body, want := range map[string]string{
		inline(shell, job):        "command: the entry point is a shell with -c, which will run only the first word",
		inline(shell + "," + job): "taskDefinition: the entry point is a shell",
		inline(shell, `"overrides": {"containerOverrides": [{"name": "app", `+job+`}]}`): "overrides.containerOverrides[0].command: ",
		inline(shell, `"roles": [{"name": "l"}, {"name": "w", `+job+`}]`):                "roles[1].command: ",
		inline(`"image": "a", "entryPoint": ["sh", "-c", "serve"]`, job):                 "will ignore the command",
		`{"taskDefinition": "etl", ` + job + `}`:                                         "only the first word",
		`{"image": "a", "command": ["sh", "-c", "python", "job.py"]}`:                    "only the first word after -c",

		inline(shell, `"command": ["python job.py"]`):                                "",
		inline(shell, `"command": ["echo \"$1\"", "sh", "a"]`):                       "",
		inline(`"image": "a", "entryPoint": ["sh", "-c", "exec $@", "sh"]`, job):     "",
		`{"image": "a", "command": ["python", "-c", "print(1)", "a"]}`:               "",
		`{"taskDefinition": "unknown", "command": ["sh", "job.sh", "-c", "a", "b"]}`: "",
	} {
		notes := mustParse(t, body).ShellNotes(named)
		got := fmt.Sprint(notes)
		if (want == "") != (notes == nil) || !strings.Contains(got, want) || strings.Contains(got, secret) {
			t.Errorf("%s\ngot %s\nwant %q", body, got, want)
		}
	}
}

func TestTheKeyGPUTakesWhatECSDoes(t *testing.T) {
	for sent, want := range map[string]string{`0.25`: `0.25`, `"0.250"`: `0.25`, `"all"`: `"ALL"`, `"2"`: `2`} {
		r := mustParse(t, `{"image": "a", "gpu": `+sent+`}`)
		if got := string(r.Canonical()); got != `{"gpu":`+want+`,"image":"a"}` {
			t.Errorf("%s became %s", sent, got)
		}
		if err := validator(t)(string(r.Canonical())); err != nil {
			t.Error(err)
		}
	}
	for _, sent := range []string{`1.5`, `-1`, `"many"`, `65`} {
		wantOneProblem(t, `{"image": "a", "gpu": `+sent+`}`, `gpu: must be a whole number from 0 to 64, a fraction`)
	}
	wantOneProblem(t, `{"taskDefinition": "a", "launchType": "FARGATE", "overrides": {"containerOverrides": [{"name": "c",
		"resourceRequirements": [{"type": "GPU", "sharingStrategy": {"nvidiaMps": {"memory": 1024}}}]}]}}`, "overrides: Fargate has no GPUs")
}
