package request

import (
	"path"
	"slices"
)

// copilotTypes are the values of "type" in AWS Copilot's manifests.
var copilotTypes = []string{
	"Backend Service", "Environment", "Load Balanced Web Service", "Request-Driven Web Service",
	"Scheduled Job", "Static Site", "Worker Service",
}

// otherDocument says what a body is that was written for something else, or returns "".
func otherDocument(root *node) string {
	kind := root.member("type")
	switch {
	case isBareDefinition(root):
		return `this is a task definition, not a request; put it in "taskDefinition": {"taskDefinition": {...}}`
	case isEcspressoConfig(root):
		return "this is ecspresso's configuration, not a request; give `ecsq run --file` what `ecspresso render taskdef` prints, or use `ecsq run --service`"
	case kind != nil && slices.Contains(copilotTypes, kind.text):
		return "this is an AWS Copilot manifest, not a request; run what Copilot deployed with `ecsq run --task-definition APP-ENV-NAME`, or `--service`"
	}
	return ""
}

func isBareDefinition(root *node) bool {
	return root.member("containerdefinitions").given() && !root.member("taskdefinition").given()
}

func isEcspressoConfig(root *node) bool {
	if root.member("servicedefinition").given() {
		return true
	}
	definition := root.member("taskdefinition")
	if definition == nil || !slices.Contains([]string{".json", ".jsonnet"}, path.Ext(definition.text)) {
		return false
	}
	return slices.ContainsFunc([]string{"region", "service", "plugins", "requiredversion"}, func(key string) bool {
		return root.member(key).given()
	})
}

// describedKeys are all that the AWS CLI and the SDKs print for DescribeTaskDefinition.
var describedKeys = []string{"taskdefinition", "tags", "responsemetadata", "resultmetadata", "$metadata"}

func isDescribedDefinition(root *node) bool {
	hasARN := root.member("taskdefinition").member("taskdefinitionarn").given()
	otherKey := func(m member) bool { return !slices.Contains(describedKeys, fold(m.key)) }
	return hasARN && !slices.ContainsFunc(root.members, otherKey)
}

// ParseBase reads a message as leniently as ReopenRequest. The body may also be a task
// definition, as one registers it or as ECS describes it, which stands for a request to run it.
func ParseBase(body []byte) (Message, error) {
	asMessage := parser{reopening: true}
	message, refusal := asMessage.parse(body)
	if refusal == nil {
		return message, nil
	}
	root, err := readTree(body)
	if err != nil {
		return nil, refusal
	}
	if !isBareDefinition(root) && !isDescribedDefinition(root) {
		return nil, refusal
	}
	wrapped := &node{kind: objectNode, members: []member{{key: "taskDefinition", value: root}}}
	asDefinition := parser{reopening: true}
	return asDefinition.read(wrapped, "")
}
