package request

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"
)

const (
	schemaFile = "../../../../docs/request.schema.json"
	manualFile = "../../../../docs/requests.md"
)

var update = flag.Bool("update", false, "rewrite "+schemaFile)

// descriptions are what an editor shows for ecsq's own keys, and for the RunTask
// fields that it treats differently.
var descriptions = map[string]string{
	"after":            "How long the run waits before these fields replace the request's.",
	"clientToken":      "The run's id, if id is absent.",
	"cluster":          "A name or ARN. Default: the stack's DefaultCluster; else a cluster of its own for a run with roles, and \"default\" for any other.",
	"command":          "The main container's command.",
	"count":            "Above 1: an array of so many independent runs. In a role: its number of tasks.",
	"cpu":              "The task's CPU: units, or text such as \"2 vCPU\".",
	"dependsOn":        "The runs that must end first: ids, or objects with id, on and each.",
	"each":             "Member N of this array waits only for member N of that one.",
	"on":               "How the dependency must end. Default: success.",
	"env":              "Variables for the main container.",
	"executionRoleArn": "The role that pulls the image and reads secrets. Default: the stack's.",
	"fallback":         "Fields that replace the request's once it has waited so long.",
	"gpu":              "GPUs for the main container: a whole number, a fraction such as 0.25, or \"ALL\".",
	"id":               "The idempotency key: the same id and request again changes nothing.",
	"image":            "The short form, instead of taskDefinition: ecsq writes the definition.",
	"indexes":          "Instead of count: the members that the array has, such as \"3,10-20\".",
	"items":            "Instead of count: one member for each text, which it gets as ECSQ_ITEM.",
	"itemPages":        "Written by ecsq in place of a long list of items.",
	"launchTimeout":    "The longest time from placement to RUNNING. Default: 15m.",
	"lease":            "Cancels the run once this key has gone without renewal for so long.",
	"limit":            "Start only while fewer than max runs with this key hold a slot.",
	"mainContainer":    "The container whose exit code decides.",
	"maxMemory":        "After OutOfMemory, the next attempt has twice the memory, up to this. Such attempts use no retries.",
	"maxWait":          "The longest time WAITING, per attempt. Default: 24h.",
	"memory":           "The task's memory: MiB, or text such as \"4 GB\".",
	"min":              "The fewest tasks with which the role can work. Default: its count.",
	"name":             "Held by one live run at a time. In a role: the role's name.",
	"priority":         "Higher goes first among the runs of a share that compete for the same capacity.",
	"share":            "Who the run is counted to, for fair shares and caps.",
	"networkMode":      "The network mode of the short form.",
	"retries":          "Further attempts after the code ran and failed. Default: 0.",
	"retryOf":          "The id of the run that this one repeats.",
	"retryOn":          "The reasons and exit codes that retries are limited to.",
	"roles":            "Makes a multi-role run. The first role is the leader.",
	"secrets":          "With image: variables whose values ECS reads from Secrets Manager or Parameter Store.",
	"startRetries":     "Relaunches of a task that was placed but whose code never ran. Default: 3.",
	"startedBy":        "Kept in the status and in the tag ecsq:startedBy.",
	"taskDefinition":   "A name, an ARN or a whole task definition.",
	"taskRoleArn":      "The role that the task's code acts as.",
	"taskToken":        "A Step Functions task token, answered with the final status.",
	"timeout":          "The longest running time, per attempt.",
}

// textRules restate, as far as JSON Schema can, the checks of some text fields.
var textRules = map[string]object{
	"Request.id":          idRule,
	"Request.clientToken": idRule,
	"Request.name":        {"minLength": 1, "maxLength": MaxIDLength},
	"Lease.key":           {"minLength": 1, "maxLength": MaxIDLength},
	"Limit.key":           {"minLength": 1, "maxLength": MaxIDLength},
	"Role.name":           {"pattern": "^[A-Za-z0-9_-]{1,64}$"},
	"Tag.key":             {"minLength": 1, "maxLength": 128, "not": object{"pattern": "^(aws|ecsq):"}},
	"Tag.value":           {"maxLength": 256},
}

var idRule = object{"minLength": 1, "maxLength": MaxIDLength, "not": object{"pattern": "#[0-9]+$"}}

// schemaWriter collects a definition for each structure.
type schemaWriter struct{ definitions object }

func anyOf(choices ...any) object { return object{"anyOf": choices} }

func matching(pattern string) object { return object{"type": "string", "pattern": pattern} }

func between(least, most any) object {
	return object{"type": "integer", "minimum": least, "maximum": most}
}

func (w schemaWriter) of(s *shape) object {
	textMap := object{"type": "object", "additionalProperties": object{"type": "string"}}
	switch s.kind {
	case integerKind:
		return between(s.min, s.max)
	case booleanKind:
		return object{"type": "boolean"}
	case enumKind:
		return object{"enum": s.values}
	case listKind:
		list := object{"type": "array", "items": w.of(s.item)}
		if s.max > 0 {
			list["maxItems"] = s.max
		}
		return list
	case mapKind:
		return textMap
	case pairsKind:
		return anyOf(textMap, object{"type": "array", "items": w.of(s.item)})
	case structKind:
		w.define(s)
		return object{"$ref": "#/definitions/" + s.name}
	case durationKind:
		return anyOf(matching(`^([0-9]+(\.[0-9]+)?[dhms])+$`), between(s.min, s.max))
	case cpuKind:
		return anyOf(between(cpuUnit.least, cpuUnit.most), matching(`^[0-9.]+( ?(vCPU|vcpu))?$`))
	case memoryKind:
		return anyOf(between(memoryUnit.least, memoryUnit.most), matching(`^[0-9.]+( ?[MG]i?B)?$`))
	case gpuKind:
		return anyOf(between(0, maxGPUs), object{"type": "number", "minimum": 0.001, "exclusiveMaximum": 1}, object{"const": allGPUs})
	case definitionKind, dependencyKind:
		return anyOf(object{"type": "string"}, w.of(s.item))
	case indexesKind:
		return anyOf(matching(`^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$`),
			object{"type": "array", "items": between(0, MaxCount-1), "uniqueItems": true})
	case itemsKind:
		return object{"type": "array", "minItems": 1, "maxItems": MaxCount, "items": object{"type": "string", "minLength": 1, "maxLength": MaxItemBytes}}
	case retryOnKind:
		return anyOf(object{"enum": retryReasons}, object{"type": "integer", "not": object{"const": 0}})
	}
	return object{"type": "string"}
}

func (w schemaWriter) define(s *shape) {
	properties := object{}
	for _, f := range s.fields {
		if f.shape == nil {
			if f.name != "cancel" && f.name != "renew" && f.name != "update" {
				properties[f.name] = object{"description": "Accepted and dropped."}
			}
			continue
		}
		property := w.of(f.shape)
		maps.Copy(property, textRules[s.name+"."+f.name])
		if description := descriptions[f.name]; s.own && description != "" && s.name+"."+f.name != "Dependency.id" {
			property["description"] = description
		}
		properties[f.name] = property
	}
	definition := object{"type": "object", "properties": properties, "additionalProperties": false}
	if s.needs != nil {
		definition["required"] = s.needs
	}
	has := func(keys ...string) object { return object{"required": keys} }
	if s.get("sharingStrategy") != nil {
		definition["required"] = []string{"type"}
		definition["oneOf"] = []any{has("value"), has("sharingStrategy")}
	}
	if s.get("launchType") != nil {
		definition["not"] = anyOf(has("image", "taskDefinition"), has("launchType", "capacityProviderStrategy"), has("count", "indexes"), has("count", "items"))
	}
	if s == model().request {
		definition["anyOf"] = []any{has("image"), has("taskDefinition"), has("roles")}
	}
	w.definitions[s.name] = definition
}

func generateSchema(t *testing.T) []byte {
	t.Helper()
	sole := func(key, description string) object {
		return object{"type": "object", "additionalProperties": false, "properties": object{
			"$schema": object{"type": "string"},
			key:       object{"type": "string", "minLength": 1, "description": description},
		}}
	}
	w := schemaWriter{object{"Cancel": sole("cancel", "The id of the run to cancel."), "Renew": sole("renew", "The key of the lease to renew.")}}
	change := sole("update", "The id of the run to change.")
	maps.Copy(get[object](change, "properties"), object{"priority": w.of(priority), "roles": object{
		"type": "object", "description": "The new count of each role.", "minProperties": 1, "maxProperties": MaxRoles,
		"propertyNames": textRules["Role.name"], "additionalProperties": w.of(roleCount),
	}})
	change["anyOf"] = []any{object{"required": []string{"priority"}}, object{"required": []string{"roles"}}}
	w.definitions["Update"] = change
	when := func(key, definition string, otherwise object) object {
		return object{"if": object{"required": []string{key}}, "then": object{"$ref": "#/definitions/" + definition}, "else": otherwise}
	}
	var text bytes.Buffer
	if err := json.Indent(&text, encode(object{
		"$schema":     "http://json-schema.org/draft-07/schema#",
		"$comment":    "Generated: go test ./shared/internal/core/request -run TestSchemaIsCurrent -update",
		"title":       "ecsq request",
		"description": "The clean form of a message for ecsq's queue. ecsq accepts more spellings, and checks more: see requests.md.",
		"if":          object{"required": []string{"cancel"}},
		"then":        object{"$ref": "#/definitions/Cancel"},
		"else":        when("renew", "Renew", when("update", "Update", w.of(model().request))),
		"definitions": w.definitions,
	}), "", "  "); err != nil {
		t.Fatal(err)
	}
	return append(text.Bytes(), '\n')
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func TestSchemaIsCurrent(t *testing.T) {
	want := generateSchema(t)
	if *update {
		if err := os.WriteFile(schemaFile, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readFile(t, schemaFile) != string(want) {
		t.Errorf("%s is stale; run this test with -update", schemaFile)
	}
}

// validator returns a function that checks a body against the published schema.
func validator(t *testing.T) func(body string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	return func(body string) error {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
		if err != nil {
			return err
		}
		return schema.Validate(value)
	}
}

func TestSchemaAcceptsWhatParseWrites(t *testing.T) {
	validate := validator(t)
	for name, form := range cleanForms {
		if err := validate(form.clean); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		if r := checkParse(t, encode(drawRequest(t))); r != nil {
			if err := validate(string(r.JSON())); err != nil {
				t.Fatalf("%s: %v", r.JSON(), err)
			}
		}
	})
}

func TestSchemaAndParseRefuseAlike(t *testing.T) {
	validate := validator(t)
	bodies := []string{`{}`, `[]`, `{"cancel": ""}`, `{"renew": ""}`, `{"taskDefinition": {"containerDefinitions": [{"name": "c"}]}}`}
	for _, fields := range []string{
		`"cancel": "a"`, `"retrys": 1`, `"taskDefinition": "d"`, `"launchType": "SPOT"`, `"count": 100001`, `"priority": 1.5`,
		`"launchType": "EC2", "capacityProviderStrategy": [{"capacityProvider": "p"}]`, `"count": 2, "indexes": [1]`,
		`"id": "a#1"`, `"maxWait": "soon"`, `"maxWait": 9999999`, `"cpu": 2`, `"memory": "4 TB"`, `"command": "ls"`, `"env": {"A": {"b": 1}}`,
		`"limit": {"key": "k"}`, `"retryOn": ["NoCapacity"]`, `"retryOn": [0]`, `"tags": [{"key": "ecsq:run"}]`, `"indexes": "1..3"`,
		`"roles": [{"count": 1}]`, `"roles": [{"name": "a b"}]`, `"roles": [{"name": "l", "maxWait": 5}]`, `"fallback": [{"cpu": 512}]`,
		`"renew": "k"`, `"lease": {"key": "k"}`, `"lease": {"for": 60}`, `"lease": {"key": "k", "for": 59}`, `"lease": "k"`,
		`"items": []`, `"items": ["a", ""]`, `"items": "a"`, `"items": [{"a": 1}]`, `"items": ["a"], "count": 2`,
		`"overrides": {"ephemeralStorage": {"sizeInGiB": 20}}`,
	} {
		bodies = append(bodies, `{"image": "a", `+fields+`}`)
	}
	for _, body := range bodies {
		_ = refuse(t, body)
		if validate(body) == nil {
			t.Errorf("the schema accepts %s", body)
		}
	}
}

func TestManual(t *testing.T) {
	manual, validate := readFile(t, manualFile), validator(t)
	// An example is valid, unless a text block with its refusal follows at once.
	examples := regexp.MustCompile("```json\n([^`]*)```\n(?:\n```text\n([^`]*)\n```)?").FindAllStringSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		body, refusal := example[1], example[2]
		if refusal != "" {
			var lines []string
			for _, problem := range refuse(t, body).Problems {
				lines = append(lines, problem.String())
			}
			if got := strings.Join(lines, "\n"); got != refusal {
				t.Errorf("the refusal of %s is\n%s", body, got)
			}
			continue
		}
		message, err := ParseMessage([]byte(body))
		if req, isRequest := message.(*Request); err != nil || (isRequest && req.Warnings() != nil) {
			t.Errorf("%s is refused, or would be on Fargate: %v", body, err)
		}
		if err := validate(body); err != nil {
			t.Errorf("%s: %v", body, err)
		}
	}
	for key := range descriptions {
		if !strings.Contains(manual, "`"+key+"`") {
			t.Errorf("the manual does not mention %s", key)
		}
	}
}
