package request

import (
	"errors"
	"regexp"
)

// templateMark finds the placeholders of Go and Jinja templates, envsubst,
// Terraform, shells, Azure Pipelines and CodePipeline.
var templateMark = regexp.MustCompile(`\{\{|\{%|\$[{(]|(^|[:/])\$[A-Za-z_]|<[A-Za-z_][\w -]*>`)

var errTemplate = errors.New("holds a template that nothing has filled in; render the file first, or write the value itself")

// checkFilledIn is for the name of something in AWS. A command or a variable
// may have braces of the sender's own.
func checkFilledIn(text string) error {
	if templateMark.MatchString(text) {
		return errTemplate
	}
	return nil
}

// resourceKeys are the keys that name something in AWS, in whichever of the SDK's structures.
var resourceKeys = []string{
	"accessPointId", "capacityProvider", "credentialsParameter", "executionRoleArn", "fileSystemId",
	"image", "kmsKeyId", "roleArn", "snapshotId", "taskRoleArn", "valueFrom",
}

// resourceOptions are the log options that do.
var resourceOptions = []string{"awslogs-group", "awslogs-region"}

// refuses reports whether an error counts. A request that is reopened may have
// been accepted with one of those that are let pass here.
func (p *parser) refuses(err error) bool {
	if p.reopening && (errors.Is(err, errTemplate) || errors.Is(err, errValueAndSharing)) {
		return false
	}
	return err != nil
}
