package scenario

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/wire"
)

func failures(reasons ...string) localaws.Fault {
	type failure struct {
		Reason string `json:"reason"`
	}
	list := []failure{}
	for _, reason := range reasons {
		list = append(list, failure{reason})
	}
	reply, _ := json.Marshal(map[string]any{"tasks": []string{}, "failures": list})
	return localaws.Fault{Reply: reply}
}

func exception(code, message string) localaws.Fault {
	return localaws.Fault{Error: wire.Errorf(code, "%s", message)}
}

var serverError = &wire.Error{Status: http.StatusInternalServerError, Code: "ServerException", Message: "Service Unavailable"}

// tokens records the client token of every RunTask call, faulted ones too.
func (s *stack) tokens() *[]string {
	tokens, inner := &[]string{}, s.Intercept
	s.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Operation == "RunTask" {
			var in struct{ ClientToken string }
			s.must(json.Unmarshal(call.Body, &in))
			*tokens = append(*tokens, in.ClientToken)
		}
		if inner == nil {
			return localaws.Fault{}
		}
		return inner(call)
	}
	return tokens
}

func TestEachReplyToRunTask(t *testing.T) {
	const full, slow, refused = "WAITING NoCapacity", "WAITING Throttled", "FAILED LaunchRefused"
	for name, c := range map[string]struct {
		reply localaws.Fault
		want  string
		texts []string
	}{
		"no memory": {localaws.Fault{Reply: []byte(`{"failures":[{"arn":"arn:aws:ecs:us-east-1:123456789012:container-instance/batch/1","reason":"RESOURCE:MEMORY"}]}`)},
			full, []string{"RESOURCE:MEMORY"}},
		"no port":           {failures("RESOURCE:PORTS"), full, nil},
		"two reasons":       {failures("AGENT", "RESOURCE:CPU"), full, []string{"AGENT", "RESOURCE:CPU"}},
		"attribute":         {failures("ATTRIBUTE"), full, []string{"No instance has what the task requires"}},
		"constraint":        {failures("MemberOf placement constraint unsatisfied."), full, nil},
		"zone":              {failures("LOCATION"), full, nil},
		"empty provider":    {failures("EMPTY CAPACITY PROVIDER"), full, nil},
		"Fargate is full":   {failures("Capacity is unavailable at this time. Please try again later or in a different availability zone"), full, nil},
		"vCPU quota":        {failures("You’ve reached the limit on the number of vCPUs you can run concurrently"), full, []string{"quota", "vCPUs"}},
		"task quota":        {failures("You've reached the limit on the number of tasks you can run concurrently"), full, []string{"quota"}},
		"larger than quota": {failures("The requested CPU configuration is above your limit"), refused, []string{"quota"}},
		"no instances":      {exception("InvalidParameterException", "No Container Instances were found in your cluster."), full, []string{"No Container Instances"}},
		"provisioning cap":  {exception("ClientException", "Tasks provisioning capacity limit exceeded."), full, nil},
		"EC2 throttles": {exception("InvalidParameterException", "Error retrieving subnet information for [subnet-1]: Rate exceeded (ErrorCode: Throttling)"),
			slow, nil},
		"EC2's limit": {exception("InvalidParameterException",
			"Error retrieving security group information for [sg-1]: Request limit exceeded. (ErrorCode: RequestLimitExceeded)"), slow, nil},
		"ECS throttles":                  {exception("ThrottlingException", "Rate exceeded"), slow, nil},
		"new role":                       {exception("ClientException", "ECS was unable to assume the role 'r' that was provided for this task."), "WAITING Retry", nil},
		"a role named like a cause":      {exception("ClientException", "ECS was unable to assume the role 'rate exceeded' that was provided for this task."), "WAITING Retry", nil},
		"a container named like a cause": {exception("InvalidParameterException", "Override for container named throttling is not a container in the TaskDefinition."), refused, nil},
		"no cluster":                     {exception("ClusterNotFoundException", "Cluster not found."), refused, []string{"Cluster not found"}},
		"inactive definition":            {exception("InvalidParameterException", "TaskDefinition is inactive"), refused, []string{"inactive"}},
		"denied": {exception("AccessDeniedException",
			"User: arn:aws:sts::123456789012:assumed-role/s is not authorized to perform: iam:PassRole on resource: arn:aws:iam::123456789012:role/r"), refused, []string{"PassableRoles"}},
		"blocked": {exception("BlockedException", "Your account is currently blocked."), refused, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.fail("RunTask", 1, c.reply)
			tokens := s.tokens()
			s.send(`{"id":"a","cluster":"batch","taskDefinition":"job:1"}`)
			s.Pass(2 * time.Second)
			s.is("a", c.want, c.texts...)
			if c.want == refused {
				s.isClean()
				s.hasTasks("a", 0)
				return
			}
			s.allSucceedOnce([]string{"a"}, 20*time.Second)
			if len(*tokens) != 2 || (*tokens)[0] == (*tokens)[1] {
				t.Errorf("tokens %q, want a new one after the miss", *tokens)
			}
		})
	}
}

func TestAReplyThatSaysNothingKnownGetsAFewTries(t *testing.T) {
	for text, reply := range map[string]localaws.Fault{
		"no task and no reason": failures(),
		"Something new":         exception("ClientException", "Something new"),
	} {
		t.Run(text, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 1)
			s.fail("RunTask", always, reply)
			tokens := s.tokens()
			s.send(job("a"))
			s.reaches("a", "FAILED LaunchRefused", 5*time.Minute, text)
			if len(*tokens) != 5 {
				t.Errorf("%d tries, want 5", len(*tokens))
			}
		})
	}
}

func TestAnUnknownOutcomeRepeatsItsToken(t *testing.T) {
	for name, fault := range map[string]localaws.Fault{
		"500 without a task": {Error: serverError},
		"500 with a task":    {Error: serverError, ErrorAfter: true},
		"lost reply":         {LoseReply: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.AddSlots("batch", 5)
			s.loseEvents()
			faults := []localaws.Fault{fault, exception("ThrottlingException", "Rate exceeded"), {}}
			s.Intercept = func(call *localaws.Call) (next localaws.Fault) {
				if call.Operation == "RunTask" {
					next, faults = faults[0], faults[1:]
				}
				return next
			}
			tokens := s.tokens()
			s.send(job("a"))
			s.allSucceedOnce([]string{"a"}, 5*time.Minute)
			if got := *tokens; len(got) != 3 || got[0] != got[1] || got[0] != got[2] {
				t.Errorf("tokens %q, want the same three times: a throttle settles nothing", got)
			}
		})
	}
}

func TestAnEmptyClusterWithManagedScalingSaysThatLaunchTypeBypassesIt(t *testing.T) {
	s := newStack(t)
	s.ECS.AddCluster(localecs.Cluster{Name: "scaling", ManagedScaling: true})
	s.send(`{"id":"a","cluster":"scaling","taskDefinition":"job","launchType":"EC2"}`, job("b", `"launchType":"EC2"`))
	s.Pass(2 * time.Second)
	s.is("a", "WAITING NoCapacity", "launchType bypasses")
	if message := s.is("b", "WAITING NoCapacity").Message; strings.Contains(message, "bypasses") {
		t.Errorf("a cluster without managed scaling got the hint: %s", message)
	}
}

func TestARegistrationRefusedWithAnUnknownMessageGetsAFewTries(t *testing.T) {
	s := newStack(t)
	s.fail("RegisterTaskDefinition", 2, exception("ClientException", "Role is not valid"))
	s.send(`{"id":"a","image":"example/app"}`)
	s.allSucceedOnce([]string{"a"}, time.Minute)
	s.fail("RegisterTaskDefinition", always, exception("ClientException", "Role is not valid"))
	s.send(`{"id":"b","image":"example/other"}`)
	s.reaches("b", "FAILED LaunchRefused", 2*time.Minute, "Role is not valid")
}

func TestOurOwnDefinitionIsRegisteredAgainIfSomeoneDeregistersIt(t *testing.T) {
	s := newStack(t)
	s.send(`{"id":"a","image":"example/app"}`)
	s.allSucceedOnce([]string{"a"}, time.Minute)
	_, err := ecs.NewFromConfig(s.Config()).DeregisterTaskDefinition(t.Context(),
		&ecs.DeregisterTaskDefinitionInput{TaskDefinition: aws.String(s.tasks("a")[0].Definition)})
	s.must(err)

	s.send(`{"id":"b","image":"example/app"}`)
	s.allSucceedOnce([]string{"b"}, time.Minute)
	if definition := s.tasks("b")[0].Definition; !strings.HasSuffix(definition, ":2") {
		t.Errorf("b ran %s, want a second revision", definition)
	}
}
