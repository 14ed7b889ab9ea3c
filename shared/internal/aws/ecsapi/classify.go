package ecsapi

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/smithy-go"

	"ecsq/shared/internal/core/run"
)

// A rule classes something that ECS says. Its reasons are free text, and most of
// its codes too coarse: an empty cluster and a misspelt container are both
// InvalidParameterException.
type rule struct {
	// starts match the beginning, where an exception's code or a placement
	// failure's is. phrases match anywhere. Both ignore case.
	starts, phrases []string
	outcome         run.Outcome
	cause           run.Cause
	// meaning goes before ECS's own words, and advice after them.
	meaning, advice string
}

const (
	refused         = "ECS refused the request"
	checkDefinition = "name a task definition that is registered and active"
)

// rules is tried in order. What no rule knows is Retryable.
var rules = []rule{
	{
		starts:  []string{"accessdenied"},
		outcome: run.Refused,
		cause:   run.CauseDenied,
		meaning: refused,
		advice:  "the stack's AllowedClusters and PassableRoles parameters set what it may use",
	},
	{
		starts:  []string{"throttling", "toomanyrequests", "requestlimitexceeded"},
		phrases: []string{"rate exceeded", "request limit exceeded", "errorcode: throttling", "too many concurrent attempts"},
		outcome: run.RateLimited,
		meaning: "ECS is throttling",
	},

	{
		phrases: []string{"insufficientfreeaddressesinsubnet", "enough free addresses"},
		outcome: run.Shortage,
		cause:   run.CauseNetwork,
		meaning: "the subnet has no free address",
		advice:  "add subnets to the request or the stack",
	},
	{
		starts:  []string{"resource:eni"},
		outcome: run.Shortage,
		cause:   run.CauseNetwork,
		meaning: "no instance has a free network interface",
		advice:  `set "networkMode" to bridge, or turn on the account's awsvpcTrunking setting`,
	},
	{
		starts:  []string{"resource:ports"},
		outcome: run.Shortage,
		cause:   run.CauseConstraint,
		meaning: "no instance has the task's host ports free",
	},
	{
		starts: []string{"resource:"},
		phrases: []string{
			"capacity is unavailable", "provisioning capacity limit exceeded", "insufficient capacity", "insufficientinstancecapacity", "unfulfillablecapacity",
		},
		outcome: run.Shortage,
		cause:   run.CauseFull,
		meaning: "ECS has no room for the task",
	},
	{
		phrases: []string{"no container instances were found", "no active instances", "empty capacity provider"},
		outcome: run.Shortage,
		cause:   run.CauseNoInstances,
		meaning: "the cluster has no instances",
	},
	{
		starts:  []string{"attribute", "location", "memberof", "distinctinstance"},
		outcome: run.Shortage,
		cause:   run.CauseConstraint,
		meaning: "no instance has what the task requires",
		advice:  "check its constraints, subnets and required attributes",
	},
	{
		starts:  []string{"agent"},
		outcome: run.Shortage,
		cause:   run.CauseNoInstances,
		meaning: "an instance's agent is disconnected",
	},
	{
		phrases: []string{"reached the limit on the number of"},
		outcome: run.Shortage,
		cause:   run.CauseQuota,
		meaning: "the account is at its Fargate quota",
		advice:  "Service Quotas can raise it",
	},
	{
		phrases: []string{"vcpulimitexceeded", "maxspotinstancecountexceeded", "instancelimitexceeded", "networkinterfacelimitexceeded"},
		outcome: run.Shortage,
		cause:   run.CauseQuota,
		meaning: "the account is at an EC2 quota",
		advice:  "Service Quotas can raise it",
	},

	{
		phrases: []string{"above your limit"},
		outcome: run.Refused,
		meaning: "the task is larger than the account's Fargate quota",
		advice:  "ask for more in Service Quotas or use a smaller size",
	},
	{
		phrases: []string{"taskdefinition is inactive"},
		outcome: run.Refused,
		cause:   run.CauseDefinitionInactive,
		meaning: refused,
		advice:  checkDefinition,
	},
	{
		phrases: []string{"unable to describe task definition"},
		outcome: run.Refused,
		cause:   run.CauseDefinitionNotFound,
		meaning: refused,
		advice:  checkDefinition,
	},
	// Only RunTask says this, and only of a definition that ECS has shown to exist.
	{
		phrases: []string{"taskdefinition not found"},
		outcome: run.Retryable,
		cause:   run.CauseDefinitionNotFound,
		meaning: refused,
		advice:  checkDefinition,
	},
	{
		starts:  []string{"clusternotfound"},
		phrases: []string{"cluster was inactive"},
		outcome: run.Refused,
		cause:   run.CauseClusterNotFound,
		meaning: refused,
		advice:  "check the cluster's name and Region",
	},
	{
		phrases: []string{"task was not found"},
		outcome: run.Refused,
		cause:   run.CauseTaskNotFound,
		meaning: refused,
	},
	{
		phrases: []string{"unable to assume the service linked role"},
		outcome: run.RateLimited,
		cause:   run.CauseServiceRole,
		meaning: "ECS's service-linked role is not ready",
		advice:  "a new one takes a moment, and `aws iam create-service-linked-role --aws-service-name ecs.amazonaws.com` makes a missing one",
	},
	// A new role takes a while.
	{
		phrases: []string{"unable to assume the role"},
		outcome: run.Retryable,
		meaning: refused,
		advice:  "the role must trust ecs-tasks.amazonaws.com",
	},
	{
		starts: []string{"blocked", "platformunknown", "platformtaskdefinitionincompatibility", "unsupportedfeature"},
		phrases: []string{
			"overrides length must be", "is not a container", "no fargate configuration exists", "setting for task",
			"network configuration must be provided", "does not support launch_type", "does not exist",
		},
		outcome: run.Refused,
		meaning: refused,
	},
}

// names are what ECS quotes of the user's own: ARNs, images, paths and quoted
// text. A role called "timeout-test" must not read as a timeout.
var names = regexp.MustCompile(`\barn:\S+|\S+/\S+|\s'[^']*'|"[^"]*"`)

func withoutNames(words string) string { return strings.ToLower(names.ReplaceAllString(words, " ")) }

func mentions(words string, phrases ...string) bool {
	words = withoutNames(words)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(words, phrase) })
}

func match(words string) rule {
	begins := func(start string) bool { return strings.HasPrefix(strings.ToLower(words), start) }
	for _, r := range rules {
		if slices.ContainsFunc(r.starts, begins) || mentions(words, r.phrases...) {
			return r
		}
	}
	return rule{outcome: run.Retryable, meaning: "ECS did not take the request"}
}

// explain puts ECS's words, cut to a length that keeps records small, in a sentence.
func (r rule) explain(words string) string {
	explanation := strings.ToUpper(r.meaning[:1]) + r.meaning[1:] + " (" + clip(strings.TrimSuffix(words, ".")) + ")"
	if r.advice != "" {
		explanation += "; " + r.advice
	}
	return explanation
}

func clip(words string) string {
	const longest = 600
	if len(words) > longest {
		return strings.ToValidUTF8(words[:longest], "") + "…"
	}
	return words
}

// Verdict is the class of something that went wrong, with a sentence about it.
type Verdict struct {
	Outcome run.Outcome
	Cause   run.Cause
	Message string
}

func (r rule) verdict(words string) Verdict {
	return Verdict{Outcome: r.outcome, Cause: r.cause, Message: r.explain(words)}
}

// Classify says what an error from ECS means for the call that got it.
func Classify(err error) Verdict {
	if invalid, ok := errors.AsType[smithy.InvalidParamsError](err); ok { // it never left the SDK
		return rule{outcome: run.Refused, meaning: "the request is incomplete"}.verdict(invalid.Error())
	}
	unclear := rule{outcome: run.Unknown, meaning: "ECS gave no clear answer"}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return unclear.verdict(rootCause(err).Error())
	}
	words := answer.ErrorCode() + ": " + answer.ErrorMessage()
	if answer.ErrorCode() == "ServerException" || hasUnclearStatus(err) {
		return unclear.verdict(words)
	}
	return match(words).verdict(words)
}

// hasUnclearStatus reports whether the HTTP status leaves open what became of the call.
func hasUnclearStatus(err error) bool {
	response, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok {
		return false
	}
	status := response.HTTPStatusCode()
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// classifyFailures goes by the most hopeful failure: each is one instance's.
func classifyFailures(failures []types.Failure) Verdict {
	var said []string
	best := match("")
	for i, failure := range failures {
		words := aws.ToString(failure.Reason)
		if detail := aws.ToString(failure.Detail); detail != "" {
			words += ": " + detail
		}
		if !slices.Contains(said, words) {
			said = append(said, words)
		}
		r := match(words)
		moreHopeful := r.outcome < best.outcome || r.cause == run.CauseFull
		if i == 0 || moreHopeful {
			best = r
		}
	}
	if len(said) == 0 {
		said = []string{"a reply with no task and no reason"}
	}
	return best.verdict(strings.Join(said, ", "))
}

// causeOf returns the cause of an error from ECS, and none for nil.
func causeOf(err error) run.Cause {
	if err == nil {
		return ""
	}
	return Classify(err).Cause
}
