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

	"ecsq/shared/internal/run"
)

// A rule classes something that ECS says. Its reasons are free text, and most of
// its codes too coarse: an empty cluster and a misspelt container are both
// InvalidParameterException.
type rule struct {
	// starts match the beginning, where an exception's code or a placement
	// failure's is. phrases match anywhere. Both ignore case.
	starts, phrases []string
	outcome         run.Outcome
	// meaning goes before ECS's own words, and advice after them.
	meaning, advice string
}

const (
	noInstancesText = "no container instances were found"
	noRoom          = "ECS has no room for the task"
	refused         = "ECS refused the request"
)

var staleDefinitionTexts = []string{"taskdefinition is inactive", "taskdefinition not found", "unable to describe task definition"}

// rules is tried in order. What no rule knows is Doubtful.
var rules = []rule{
	{starts: []string{"accessdenied"}, outcome: run.Refused, meaning: refused,
		advice: "the stack's AllowedClusters and PassableRoles parameters set what it may use"},
	{starts: []string{"throttling", "toomanyrequests", "requestlimitexceeded"},
		phrases: []string{"rate exceeded", "request limit exceeded", "errorcode: throttling", "too many concurrent attempts"},
		outcome: run.Busy, meaning: "ECS is throttling"},

	{starts: []string{"resource:"}, phrases: []string{"capacity is unavailable", "provisioning capacity limit exceeded", "insufficient capacity"},
		outcome: run.NoRoom, meaning: noRoom},
	{phrases: []string{noInstancesText, "no active instances", "empty capacity provider"}, outcome: run.NoRoom, meaning: "the cluster has no instances"},
	{starts: []string{"attribute", "location", "memberof", "distinctinstance"}, outcome: run.NoRoom,
		meaning: "no instance has what the task requires", advice: "check its constraints, subnets and required attributes"},
	{starts: []string{"agent"}, outcome: run.NoRoom, meaning: "an instance's agent is disconnected"},
	{phrases: []string{"reached the limit on the number of"}, outcome: run.NoRoom,
		meaning: "the account is at its Fargate quota", advice: "Service Quotas can raise it"},

	{phrases: []string{"above your limit"}, outcome: run.Refused,
		meaning: "the task is larger than the account's Fargate quota", advice: "ask for more in Service Quotas or use a smaller size"},
	{phrases: staleDefinitionTexts, outcome: run.Refused, meaning: refused, advice: "name a task definition that is registered and active"},
	{starts: []string{"clusternotfound"}, phrases: []string{"cluster was inactive"}, outcome: run.Refused,
		meaning: refused, advice: "check the cluster's name and Region"},
	{phrases: []string{"unable to assume the role"}, outcome: run.Doubtful, // a new role takes a while
		meaning: refused, advice: "the role must trust ecs-tasks.amazonaws.com"},
	{starts: []string{"blocked", "platformunknown", "platformtaskdefinitionincompatibility", "unsupportedfeature"},
		phrases: []string{
			"overrides length must be", "is not a container", "no fargate configuration exists", "setting for task",
			"network configuration must be provided", "does not support launch_type", "does not exist",
		}, outcome: run.Refused, meaning: refused},
}

// names are what ECS quotes of the user's own: ARNs, images, paths and quoted
// text. A role called "timeout-test" must not read as a timeout.
var names = regexp.MustCompile(`\barn:\S+|\S+/\S+|\s'[^']*'|"[^"]*"`)

func mentions(words string, phrases ...string) bool {
	words = strings.ToLower(names.ReplaceAllString(words, " "))
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(words, phrase) })
}

func match(words string) rule {
	begins := func(start string) bool { return strings.HasPrefix(strings.ToLower(words), start) }
	for _, r := range rules {
		if slices.ContainsFunc(r.starts, begins) || mentions(words, r.phrases...) {
			return r
		}
	}
	return rule{outcome: run.Doubtful, meaning: "ECS did not take the request"}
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
	Words   string
}

// Classify says what an error from ECS means for the call that got it.
func Classify(err error) Verdict {
	if invalid, ok := errors.AsType[smithy.InvalidParamsError](err); ok { // it never left the SDK
		return Verdict{run.Refused, rule{meaning: "the request is incomplete"}.explain(invalid.Error())}
	}
	unclear := rule{meaning: "ECS gave no clear answer"}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return Verdict{run.Unknown, unclear.explain(rootCause(err).Error())}
	}
	words := answer.ErrorCode() + ": " + answer.ErrorMessage()
	response, ok := errors.AsType[*awshttp.ResponseError](err)
	if answer.ErrorCode() == "ServerException" || ok && (response.HTTPStatusCode() >= 500 || response.HTTPStatusCode() == http.StatusRequestTimeout) {
		return Verdict{run.Unknown, unclear.explain(words)}
	}
	r := match(words)
	return Verdict{r.outcome, r.explain(words)}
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
		if r := match(words); i == 0 || r.outcome < best.outcome || r.meaning == noRoom {
			best = r
		}
	}
	if len(said) == 0 {
		said = []string{"a reply with no task and no reason"}
	}
	return Verdict{best.outcome, best.explain(strings.Join(said, ", "))}
}

// NoInstances reports whether the words say that the cluster is empty.
func NoInstances(words string) bool { return mentions(words, noInstancesText) }

// StaleDefinition reports whether the words say that the definition is gone.
func StaleDefinition(words string) bool { return mentions(words, staleDefinitionTexts...) }

// NoCluster reports whether the words say that the cluster does not exist.
func NoCluster(words string) bool { return mentions(words, "clusternotfound") }

var (
	// No relaunch heals these. Any other failure to start gets startRetries.
	hopelessStartTexts = []string{
		"not found", "notfoundexception", "manifest unknown", "does not exist", "access denied", "accessdenied", "not authorized",
		"unauthorized", "403 forbidden", "invalid reference format", "no match for platform", "no matching manifest",
		"cannotstartcontainererror", "outofmemoryerror",
	}
	// These win over the above: a registry that times out also "fails to resolve".
	flakyStartTexts = []string{"timeout", "timed out", "toomanyrequests", "too many requests", "rate exceeded", "throttl", "internalerror"}
	startErrorTexts = []string{"cannotpull", "cannotcreate", "cannotstart", "resourceinitializationerror", "containerruntime"}
)

// classifyStop says why a task stopped, from its code and all that was said of it.
func classifyStop(code, words string, anyExited bool) (run.StopCause, string) {
	placement, late := strings.CutPrefix(words, "TaskFailedToStart: ")
	switch r := match(placement); {
	case code == "SpotInterruption", code == "TerminationNotice", code == "InfrastructureHealth", code == "ServiceSchedulerInitiated",
		mentions(words, "spot task was interrupted", "host ec2 (instance", "container instance deregistration forced"):
		return run.Evicted, clip(words)
	case code == "UserInitiated" && strings.HasPrefix(words, stopPrefix):
		return run.Recalled, clip(words)
	case code == "UserInitiated":
		return run.Halted, clip(words)
	case r.outcome == run.NoRoom && (late || code == "TaskFailedToStart"):
		return run.NeverPlaced, r.explain(words)
	case code != "TaskFailedToStart" && (anyExited || !mentions(words, startErrorTexts...)):
		return run.Exited, clip(words)
	case mentions(words, hopelessStartTexts...) && !mentions(words, flakyStartTexts...):
		return run.HopelessStart, clip(words)
	}
	return run.FlakyStart, clip(words)
}
