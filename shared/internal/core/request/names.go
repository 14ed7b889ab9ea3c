package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

const maxTaskTokenLength = 2048

func isNameRune(r rune) bool {
	letter := ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z')
	digit := '0' <= r && r <= '9'
	return letter || digit || r == '_' || r == '-'
}

func only(text string, allowed func(rune) bool) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !allowed(r) })
}

func isName(text string, most int) bool {
	return text != "" && len(text) <= most && only(text, isNameRune)
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func checkName(most int) func(string) error {
	return func(name string) error {
		if !isName(name, most) {
			return fmt.Errorf("must be up to %d letters, digits, hyphens and underscores", most)
		}
		return nil
	}
}

// CheckShare accepts the name of a share.
func CheckShare(name string) error {
	if !isName(strings.ReplaceAll(name, ".", "_"), 64) {
		return errors.New("must be up to 64 letters, digits, hyphens, underscores and full stops")
	}
	return nil
}

func checkLabel(label string) error {
	if strings.TrimSpace(label) == "" || utf8.RuneCountInString(label) > MaxIDLength || !only(label, unicode.IsPrint) {
		return fmt.Errorf("must be printable text of up to %d characters", MaxIDLength)
	}
	return nil
}

// cutIndex splits the id of an array's member.
func cutIndex(id string) (parent, index string) {
	if i := strings.LastIndexByte(id, '#'); i >= 0 && isDigits(id[i+1:]) {
		return id[:i], id[i+1:]
	}
	return id, ""
}

func checkID(id string) error {
	if _, index := cutIndex(id); index != "" {
		return errors.New(`must not end in "#" and digits, which is how an array's members are named`)
	}
	return checkLabel(id)
}

// CheckRunReference accepts the id of any run, an array's members included.
func CheckRunReference(id string) error {
	parent, index := cutIndex(id)
	if len(index) > len(longestIndex) {
		return fmt.Errorf("names no run: an array's indexes end at %d", MaxCount-1)
	}
	return checkLabel(parent)
}

func checkTaskToken(token string) error {
	if len(token) > maxTaskTokenLength || !only(token, unicode.IsPrint) {
		return fmt.Errorf("must be a Step Functions task token, of up to %d characters", maxTaskTokenLength)
	}
	return nil
}

func isImageRune(r rune) bool { return isNameRune(r) || strings.ContainsRune("./:@#+", r) }

func checkImage(image string) error {
	if resourceName(image, "task-definition") != image {
		return errors.New(`this is a task definition's ARN, not an image; put it in "taskDefinition"`)
	}
	if len(image) > 1024 || arn.IsARN(image) || !only(image, isImageRune) {
		return errors.New(`must be an image reference such as "public.ecr.aws/docker/library/alpine:3"`)
	}
	return nil
}

func checkVariable(name string) error {
	switch {
	case name == "" || strings.ContainsAny(name, "=\x00"):
		return errors.New(`a variable's name must not be empty or hold "="`)
	case slices.Contains([]string{EnvRunID, EnvAttempt, EnvIndex, EnvRole, EnvLeaderAddress}, name):
		return fmt.Errorf("ecsq sets %s itself; use another name", name)
	}
	return nil
}

const tagAlphabet = "letters, digits, spaces and _ . : / = + - @"

func isTagText(text string, most int) bool {
	return utf8.RuneCountInString(text) <= most && only(text, func(r rune) bool {
		return unicode.In(r, unicode.L, unicode.N, unicode.Zs) || strings.ContainsRune("_.:/=+-@", r)
	})
}

func checkTagKey(key string) error {
	if key == "" || !isTagText(key, 128) {
		return errors.New("a tag's key must be 1 to 128 " + tagAlphabet)
	}
	for _, reserved := range []string{"aws:", "ecsq:"} {
		if strings.HasPrefix(strings.ToLower(key), reserved) {
			return fmt.Errorf("tag keys that start with %q are reserved", reserved)
		}
	}
	return nil
}

// CheckTagValue returns an error if ECS would refuse the text as a tag's value.
func CheckTagValue(value string) error {
	if !isTagText(value, 256) {
		return errors.New("must be up to 256 " + tagAlphabet)
	}
	return nil
}

// resourceName returns the name in an ECS ARN of one kind, or the text itself if
// it is no such ARN.
func resourceName(nameOrARN, kind string) string {
	if parsed, err := arn.Parse(nameOrARN); err == nil && parsed.Service == "ecs" {
		if name, found := strings.CutPrefix(parsed.Resource, kind+"/"); found {
			return name
		}
	}
	return nameOrARN
}

// ClusterName returns the name of a cluster that is given by name or ARN.
func ClusterName(nameOrARN string) string { return resourceName(nameOrARN, "cluster") }

// CheckCluster accepts what could be a cluster's name or ARN.
func CheckCluster(cluster string) error {
	if !isName(ClusterName(cluster), 255) {
		return errors.New("must be a cluster's ARN, or its name: up to 255 letters, digits, hyphens and underscores")
	}
	return nil
}

func checkDefinitionName(name string) error {
	family, revision, pinned := strings.Cut(resourceName(name, "task-definition"), ":")
	validRevision := isDigits(revision) && len(revision) <= 9
	if !isName(family, 255) || (pinned && !validRevision) {
		return errors.New(`must be "family", "family:revision", an ARN or a whole task definition`)
	}
	return nil
}
