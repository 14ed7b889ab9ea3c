package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/localsqs"
	"ecsq/shared/internal/local/sandbox"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
)

// account has a stack, a cluster of the user's with one instance, and tasks
// that start and stop about as slowly as Fargate's.
type account struct {
	*sandbox.Sandbox
	t       *testing.T
	session *session
	printed bytes.Buffer
	// fault decides for every call but those for the scratch queue.
	fault  func(*localaws.Call) localaws.Fault
	queues int
}

func newAccount(t *testing.T, parameters map[string]string) *account {
	t.Helper()
	box, err := sandbox.New(localaws.Options{Seed: 1}, parameters)
	a := &account{Sandbox: box, t: t, fault: func(*localaws.Call) localaws.Fault { return localaws.Fault{} }}
	a.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(a.printed.String())
		}
		box.Close()
	})
	box.ECS.AddCluster(localecs.Cluster{Name: "batch"})
	box.AddSlots("batch", 4)
	box.ECS.StopDelay = 30 * time.Second
	box.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
		behaviour := localecs.DefaultScript(task)
		behaviour.StartAfter = 40 * time.Second
		return behaviour
	}
	box.Intercept = a.intercept
	stack, err := service.Open(t.Context(), box.Platform(), "ecsq")
	a.must(err)
	a.session = newSession(stack, "batch", term.New(&a.printed, os.Getenv))
	return a
}

func (a *account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

// intercept adds the two calls that the embedded SQS lacks.
func (a *account) intercept(call *localaws.Call) localaws.Fault {
	switch call.Operation {
	case "CreateQueue":
		queue, err := a.SQS.CreateQueue(a.session.name, localsqs.Settings{Visibility: 30 * time.Second, Retention: time.Hour})
		if err != nil {
			a.t.Error(err)
		}
		a.queues++
		return localaws.Fault{Reply: fmt.Appendf(nil, `{"QueueUrl": %q}`, queue.URL)}
	case "DeleteQueue":
		a.queues--
		return localaws.Fault{Reply: []byte("{}")}
	}
	return a.fault(call)
}

func (a *account) test(ctx context.Context) outcome {
	result := a.session.test(ctx)
	result.print(a.session.out)
	return result
}

// isClean looks at once: nothing may be left for the stack to remove later.
func (a *account) isClean(result outcome) {
	a.t.Helper()
	for _, task := range a.ECS.Tasks() {
		if task.LastStatus != "STOPPED" {
			a.t.Errorf("task %s is %s", task.ARN, task.LastStatus)
		}
	}
	if clusters := a.ECS.ActiveClusters(); !slices.Equal(clusters, []string{"batch"}) || a.queues != 0 || len(result.left) != 0 {
		a.t.Errorf("clusters %v and %d queues exist, and it reports %q", clusters, a.queues, result.left)
	}
	for _, family := range []string{a.session.name, a.session.oversizedFamily()} {
		out, err := a.session.ecs.DescribeTaskDefinition(a.t.Context(), &ecs.DescribeTaskDefinitionInput{TaskDefinition: new(family + ":1")})
		if err == nil && out.TaskDefinition.Status == types.TaskDefinitionStatusActive {
			a.t.Errorf("%s is registered", family)
		}
	}
}

func claims(result outcome, v verdict) (matching []string) {
	for _, f := range result.findings {
		if f.verdict == v {
			matching = append(matching, f.claim)
		}
	}
	return matching
}

func refuse(code, message string) localaws.Fault {
	return localaws.Fault{Error: &wire.Error{Code: code, Message: message}}
}

// when returns a fault for the calls of an operation whose body has some text.
func when(operation, text string, fault localaws.Fault) func(*account) {
	return func(a *account) {
		a.fault = func(call *localaws.Call) localaws.Fault {
			if call.Operation == operation && bytes.Contains(call.Body, []byte(text)) {
				return fault
			}
			return localaws.Fault{}
		}
	}
}

func deniedToStack(operation string) func(*account) {
	return func(a *account) {
		a.fault = func(call *localaws.Call) localaws.Fault {
			if call.Operation == operation && call.Function != "" {
				return refuse("AccessDeniedException", "no identity-based policy allows it")
			}
			return localaws.Fault{}
		}
	}
}

func TestEverythingHoldsOnTheEmbeddedAWS(t *testing.T) {
	a := newAccount(t, nil)
	result := a.test(t.Context())
	a.isClean(result)
	if got := claims(result, untested); len(claims(result, held)) != len(result.findings)-1 || !slices.Equal(got, []string{noLoopDetection.claim}) {
		t.Errorf("not everything that can be tested held")
	}
	if promise := fmt.Sprintf("launches %d Fargate tasks", len(a.ECS.Tasks())); !strings.Contains(notice, promise) {
		t.Errorf("it %s, which the notice does not say", promise)
	}
	if code := exitCode(result, false); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestReportsWhatIsBrokenAndCleansUp(t *testing.T) {
	for name, c := range map[string]struct {
		breakIt func(*account)
		broken  []assumption
		code    int
	}{
		"the stack may not stop tasks":      {deniedToStack("StopTask"), []assumption{cancelStops}, exitUnsafe},
		"the stack may not delete clusters": {deniedToStack("DeleteCluster"), []assumption{ownClusterGoes}, exitUnsafe},
		"stopped tasks are not listed": {
			when("ListTasks", `"family"`, localaws.Fault{Reply: []byte(`{"taskArns": []}`)}), []assumption{stoppedListed}, exitUnsafe,
		},
		"an empty cluster has a new error message": {
			when("RunTask", `"EC2"`, refuse("InvalidParameterException", "Nowhere to put it.")), []assumption{emptyClusterText}, exitUnsafe,
		},
		"startedBy goes with other filters, which ecsq does not mind": {
			when("ListTasks", `"desiredStatus":"STOPPED","startedBy"`, localaws.Fault{Reply: []byte(`{"taskArns": []}`)}), []assumption{starterAlone}, 0,
		},
		"task events are lost": {func(a *account) {
			a.Events.Deliveries = func(detailType string, _ []byte) []time.Duration {
				if detailType == "Scheduled Event" {
					return []time.Duration{0}
				}
				return nil
			}
		}, []assumption{eventsArrive}, exitUnsafe},
		"tokens are ignored": {func(a *account) {
			a.fault = func(call *localaws.Call) localaws.Fault {
				if call.Operation == "RunTask" && call.Function == "" {
					var fields map[string]json.RawMessage
					_ = json.Unmarshal(call.Body, &fields)
					delete(fields, "clientToken")
					call.Body, _ = json.Marshal(fields)
				}
				return localaws.Fault{}
			}
		}, []assumption{tokenReplays, conflictNames, tokenOutlives, missReplays}, exitUnsafe},
		"the user may not run tasks":  {when("RunTask", `"clientToken":"ecsq-smoke`, refuse("AccessDeniedException", "no")), nil, 0},
		"a launch's replies are lost": {when("RunTask", `/first"`, localaws.Fault{LoseReply: true}), nil, 0},
		"the image can't be pulled": {func(a *account) {
			a.ECS.Script = func(*localecs.Task) localecs.Behaviour {
				return localecs.Behaviour{StartAfter: 20 * time.Second, StartError: "CannotPullContainerError: i/o timeout"}
			}
		}, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAccount(t, nil)
			c.breakIt(a)
			result := a.test(t.Context())
			a.isClean(result)
			var want []string
			for _, assumed := range c.broken {
				want = append(want, assumed.claim)
				if !strings.Contains(a.printed.String(), "DID NOT HOLD  "+assumed.claim) {
					t.Errorf("it did not print %q", assumed.claim)
				}
			}
			if diff := cmp.Diff(want, claims(result, broken)); diff != "" {
				t.Errorf("broken (-want +got):\n%s", diff)
			}
			if code := exitCode(result, false); code != c.code {
				t.Errorf("exit code %d, want %d", code, c.code)
			}
			if i := slices.IndexFunc(result.findings, func(f finding) bool { return f.evidence == "" }); i >= 0 {
				t.Errorf("finding %d has no evidence", i)
			}
		})
	}
}

func TestAStackThatKeepsToOneClusterLeavesSomeUntested(t *testing.T) {
	a := newAccount(t, map[string]string{"DefaultCluster": "batch", "AllowedClusters": "batch"})
	result := a.test(t.Context())
	a.isClean(result)
	want := []string{ownClusterGoes.claim, waitingRunTried.claim, noLoopDetection.claim}
	if got := claims(result, untested); !slices.Equal(got, want) || result.unsafe() {
		t.Errorf("untested: %q, want %q", got, want)
	}
}

func TestAnInterruptStillCleansUp(t *testing.T) {
	for _, after := range []time.Duration{0, 25 * time.Millisecond, 300 * time.Millisecond, time.Second, 20 * time.Second, 50 * time.Second, 100 * time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			a := newAccount(t, nil)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			a.Clock.After(after, interrupt)
			result := a.test(ctx)
			a.isClean(result)
			if code := exitCode(result, ctx.Err() != nil); code != exitIncomplete {
				t.Errorf("exit code %d", code)
			}
			a.Pass(10 * time.Minute)
			a.isClean(result)
		})
	}
}

func TestNamesWhatItCouldNotRemove(t *testing.T) {
	a := newAccount(t, nil)
	when("DeleteCluster", a.session.name, refuse("UpdateInProgressException", "busy"))(a)
	result := a.test(t.Context())
	if want := "LEFT BEHIND: cluster " + a.session.name + ": UpdateInProgressException"; !strings.Contains(a.printed.String(), want) {
		t.Errorf("it did not print %q", want)
	}
	if code := exitCode(result, false); code != exitIncomplete {
		t.Errorf("exit code %d", code)
	}
}

func TestAsksBeforeSpendingMoney(t *testing.T) {
	for reply, goesOn := range map[string]bool{"yes\n": true, "no\n": false, "": false} {
		a := newAccount(t, nil)
		err := options{stack: "ecsq"}.confirm(a.session.Service, strings.NewReader(reply), a.session.out)
		if (err == nil) != goesOn || !strings.Contains(a.printed.String(), "one US cent") {
			t.Errorf("%q: %v", reply, err)
		}
	}
}

func TestLocalMeansLoopback(t *testing.T) {
	t.Setenv("ECSQ_LOCAL_ENDPOINT", "http://192.0.2.1:4599")
	if _, err := (options{local: true}).config(t.Context()); err == nil {
		t.Error("it took an address that is not loopback")
	}
}
