package scenario

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// newAccount is a stack in an account that has nothing else in it.
func newAccount(t *testing.T, parameters map[string]string) *stack {
	t.Helper()
	box, err := sandbox.New(localaws.Options{Seed: 1}, parameters)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(box.Close)
	return &stack{Sandbox: box, t: t}
}

// hello returns a request in the short form, with more keys.
func hello(id string, keys ...string) string {
	return fmt.Sprintf(`{"id":%q,"image":"busybox"%s}`, id, strings.Join(append([]string{""}, keys...), ","))
}

func (s *stack) hasClusters(want ...string) {
	s.t.Helper()
	if got := s.ECS.ActiveClusters(); !slices.Equal(got, want) {
		s.t.Fatalf("the clusters are %q, want %q", got, want)
	}
}

func TestTheREADMEsFirstRunSucceedsInAnEmptyAccount(t *testing.T) {
	readme, err := os.ReadFile("../../../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	steps := regexp.MustCompile(`(?s)sam deploy --parameter-overrides ([^\n]+).*--message-body \\\s+'([^']+)'\necsq status (\S+)`).FindStringSubmatch(string(readme))
	if steps == nil {
		t.Fatal("the README has no steps to deploy, send and ask")
	}
	parameters, message, id := map[string]string{}, steps[2], steps[3]
	for pair := range strings.FieldsSeq(steps[1]) {
		key, value, _ := strings.Cut(pair, "=")
		parameters[key] = value
	}
	s := newAccount(t, parameters)
	s.AddSubnet(parameters["Subnets"])
	s.Pass(5 * time.Minute)
	s.hasClusters()
	s.send(message, message)
	s.allSucceedOnce([]string{id}, 2*time.Minute)
	s.isClean()
	s.Pass(2 * time.Hour)
	s.hasClusters("default")
}

func TestEveryWayToNeedTheDefaultClusterCreatesIt(t *testing.T) {
	for name, keys := range map[string]string{
		"by name":    `"cluster":"default"`,
		"by ARN":     `"cluster":"arn:aws:ecs:us-east-1:123456789012:cluster/default"`,
		"on Spot":    `"capacityProviderStrategy":[{"capacityProvider":"FARGATE_SPOT","weight":1}]`,
		"an array":   `"count":3`,
		"a role":     `"cluster":"default","roles":[{"name":"l","command":["sleep","99"]},{"name":"w"}]`,
		"a fallback": `"cluster":"batch","launchType":"EC2","fallback":[{"after":"1m","cluster":"default","launchType":"FARGATE"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newAccount(t, nil)
			if strings.Contains(keys, "batch") {
				s.ECS.AddCluster(localecs.Cluster{Name: "batch"})
			}
			s.send(hello("a", keys))
			s.reaches("a", "SUCCEEDED", 10*time.Minute)
			if s.isClean(); !slices.Contains(s.ECS.ActiveClusters(), "default") {
				t.Errorf("the clusters are %q", s.ECS.ActiveClusters())
			}
		})
	}
}

func TestNoClusterIsCreatedThatARunDoesNotNeedOrMayNotUse(t *testing.T) {
	s := newAccount(t, map[string]string{"AllowedClusters": "batch"})
	s.send(hello("barred"), hello("typo", `"cluster":"batch"`), hello("own", `"roles":[{"name":"l"}]`))
	s.reaches("barred", "FAILED InvalidRequest", time.Minute, "AllowedClusters")
	s.reaches("typo", "FAILED LaunchRefused", time.Minute, "ClusterNotFound")
	s.reaches("own", "SUCCEEDED", 5*time.Minute)
	s.isClean()
	s.hasClusters()
}

func TestTheDefaultClusterIsCreatedDespiteFaults(t *testing.T) {
	for name, fault := range map[string]localaws.Fault{
		"a crash before": {DieBefore: true}, "a crash after": {DieAfter: true}, "a lost reply": {LoseReply: true},
		"a server error": {Error: serverError}, "a throttle": exception("ThrottlingException", "Rate exceeded"),
		"a slow role": exception("InvalidParameterException", "Unable to assume the service linked role. Please verify that the ECS service linked role exists."),
	} {
		t.Run(name, func(t *testing.T) {
			s, times := newAccount(t, nil), 20
			if fault.DieBefore || fault.DieAfter {
				times = 3
			}
			s.fail("CreateCluster", times, fault)
			s.send(hello("a"))
			s.allSucceedOnce([]string{"a"}, time.Hour)
		})
	}
}

func TestABurstIntoAnEmptyAccountLosesNothing(t *testing.T) {
	s, ids, bodies := newAccount(t, nil), []string{}, []string{}
	for i := range 200 {
		ids = append(ids, fmt.Sprint("run-", i))
		bodies = append(bodies, hello(ids[i]))
	}
	s.send(bodies...)
	s.allSucceedOnce(ids, 5*time.Minute)
	// ECS allows 20 at once and then one a second, for the whole account.
	if calls := s.Calls()["ecs:CreateCluster"]; calls > 40 {
		t.Errorf("%d CreateCluster calls", calls)
	}
}

func TestADeniedCreationSaysWhatToDo(t *testing.T) {
	s := newAccount(t, nil)
	s.fail("CreateCluster", always, exception("AccessDeniedException", "explicit deny in a service control policy"))
	s.send(hello("a"))
	s.reaches("a", "FAILED LaunchRefused", time.Minute, "aws ecs create-cluster", "service control policy")
}

func TestWhatIsDeletedWhileRunsWaitIsCreatedAgain(t *testing.T) {
	for name, remove := range map[string]func(*stack){
		"the role": func(s *stack) { s.ECS.DeleteServiceRole() },
		"the cluster": func(s *stack) {
			_, err := ecs.NewFromConfig(s.Config()).DeleteCluster(s.t.Context(), &ecs.DeleteClusterInput{Cluster: new("default")})
			s.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.fail("RunTask", always, failures("Capacity is unavailable at this time."))
			s.send(hello("a"), hello("b"))
			s.Pass(5 * time.Minute)
			remove(s)
			s.Intercept = nil
			s.allSucceedOnce([]string{"a", "b"}, 5*time.Minute)
		})
	}
}

func TestDefinitionsSuitManagedInstances(t *testing.T) {
	const (
		containers = `"containerDefinitions":[{"name":"c","image":"i","memory":64}]`
		onFleet    = `"capacityProviderStrategy":[{"capacityProvider":"fleet-managed","weight":1}]`
	)
	s := newAccount(t, map[string]string{"DefaultCluster": "fleet", "AssignPublicIp": "ENABLED"})
	s.ECS.AddCluster(localecs.Cluster{Name: "fleet", ManagedInstances: true})
	s.ECS.AddCluster(localecs.Cluster{Name: "empty"})
	s.ECS.AddInstance("fleet", localecs.Resources{CPU: 16384, Memory: 65536, GPU: 1})
	s.send(hello("short"), hello("gpu", `"gpu":1`), hello("named", onFleet),
		hello("fallback", `"cluster":"empty","launchType":"EC2","placementStrategy":[{"type":"random"}],"fallback":[{"after":"1m","cluster":"fleet",`+onFleet+`}]`),
		`{"id":"inline","taskDefinition":{`+containers+`}}`,
		`{"id":"for EC2","taskDefinition":{"requiresCompatibilities":["EC2"],`+containers+`}}`,
		`{"id":"bridge","taskDefinition":{"networkMode":"bridge",`+containers+`}}`,
		hello("spread", `"placementStrategy":[{"type":"random"}]`))
	s.allSucceedOnce([]string{"short", "gpu", "named", "fallback", "inline", "for EC2"}, 5*time.Minute)
	s.is("bridge", "FAILED InvalidRequest", "taskDefinition.networkMode", "awsvpc")
	s.is("spread", "FAILED InvalidRequest", "placementStrategy", "Managed Instances")
}

func TestManagedScalingIsFoundOnALaterPage(t *testing.T) {
	s := newAccount(t, nil)
	s.ECS.AddCluster(localecs.Cluster{Name: "many", FixedGroups: strings.Split("abcdefghijkl", ""), ManagedScaling: true})
	s.send(hello("a", `"cluster":"many","launchType":"EC2"`))
	s.reaches("a", "WAITING NoCapacity", time.Minute, "bypasses")
}

func TestEveryParameterValueThatDeploysAlsoRuns(t *testing.T) {
	for parameter, values := range map[string][]string{
		"LaunchRateShare":  {"12.5", "1", "1.01", "100.0", "1e2", "+50", "080"},
		"WaitAlarmSeconds": {"60.5"},
		"Subnets":          {" " + sandbox.Subnet + ",", sandbox.Subnet + ",\n\t"},
		"SecurityGroups":   {",", "sg-1,\tsg-2\r\n"},
		"AllowedClusters":  {"a, default", "d?f*"},
	} {
		for _, value := range values {
			t.Run(parameter+"="+value, func(t *testing.T) {
				s := newStack(t, parameter+"="+value)
				s.Observe = func(call *localaws.Call, _ []byte, _ error) {
					if call.Operation == "RunTask" && regexp.MustCompile(`\\[nrt]|""`).Match(call.Body) {
						t.Errorf("blank text reached ECS: %s", call.Body)
					}
				}
				s.send(hello("a"))
				s.allSucceedOnce([]string{"a"}, time.Minute)
			})
		}
	}
}

// The measure is harsher than SQS's, which skips messages received three times.
func TestTheQueueAgeAlarmTellsAStoppedSubmitterFromOrdinaryWaiting(t *testing.T) {
	s := newStack(t)
	threshold := time.Duration(s.Stack.Properties("QueueAgeAlarm")["Threshold"].(int)) * time.Second
	oldestWithin := func(span time.Duration) (oldest time.Duration) {
		for end := s.Clock.Now().Add(span); s.Clock.Now().Before(end); s.Pass(10 * time.Second) {
			for _, message := range s.SQS.Messages(s.Stack.Outputs["QueueUrl"]) {
				oldest = max(oldest, run.At(s.Clock.Now()).Since(run.At(message.SentAt)))
			}
		}
		return oldest
	}
	s.sendMany("waits", 3)
	if oldest := oldestWithin(time.Hour); oldest < time.Minute || oldest >= threshold {
		t.Errorf("while runs waited for room, a message grew %v old; the alarm is at %v", oldest, threshold)
	}
	s.AddSlots("batch", 3)
	s.isClean()
	s.PausePollers(true)
	if oldest := oldestWithin(20 * time.Minute); oldest <= threshold {
		t.Errorf("with the submitter off and nothing sent, the oldest message was only %v old", oldest)
	}
}
