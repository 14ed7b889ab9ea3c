package proxy_test

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/proxy"
)

const (
	scratch = "other-dask"
	// lapseTime is the default lease, and a sweep each for the runs and for their cluster.
	lapseTime = 5 * time.Minute
)

// ends are the two ways in which a proxy goes. Each returns when its clusters must be gone.
var ends = map[string]func(*rig){
	"it exits":     func(r *rig) { r.Must(r.proxy.Exit(r.ctx)) },
	"it is killed": func(r *rig) { r.Pass(lapseTime) },
}

func newCleaningRig(t *testing.T) *rig {
	r := newRig(t, 0)
	r.restartCleaning(nil)
	return r
}

func (r *rig) restartCleaning(keys proxy.Keys) {
	r.restart(proxy.Options{Keys: keys.WithLease(), CancelOnExit: true, CleanUpOnExit: true})
}

func (r *rig) create(name string) {
	r.t.Helper()
	_, err := r.ecs.CreateCluster(r.ctx, &ecs.CreateClusterInput{
		ClusterName: &name, CapacityProviders: []string{"FARGATE"}, Tags: []types.Tag{{Key: new("createdBy"), Value: new("dask")}},
	})
	r.Must(err)
}

func (r *rig) hasScratch() bool { return slices.Contains(r.ECS.ActiveClusters(), scratch) }

func (r *rig) direct() *ecs.Client { return ecs.NewFromConfig(r.Config()) }

func (r *rig) register(client *ecs.Client, family, memory string) error {
	_, err := client.RegisterTaskDefinition(r.ctx, &ecs.RegisterTaskDefinitionInput{
		Family: &family, Cpu: new("1024"), Memory: &memory, NetworkMode: types.NetworkModeAwsvpc,
		RequiresCompatibilities: []types.Compatibility{types.CompatibilityFargate},
		ContainerDefinitions:    []types.ContainerDefinition{{Name: new("app"), Image: new("dask")}},
	})
	return err
}

func (r *rig) activeDefinitions() (revisions []string) {
	out, err := r.direct().ListTaskDefinitions(r.ctx, &ecs.ListTaskDefinitionsInput{})
	r.Must(err)
	for _, arn := range out.TaskDefinitionArns {
		revisions = append(revisions, path.Base(arn))
	}
	return revisions
}

func onFargate(family, script string) *ecs.RunTaskInput {
	return with(job(script), func(in *ecs.RunTaskInput) {
		in.Cluster = new(scratch)
		in.TaskDefinition = &family
		in.LaunchType = types.LaunchTypeFargate
		in.NetworkConfiguration = &types.NetworkConfiguration{AwsvpcConfiguration: &types.AwsVpcConfiguration{Subnets: []string{sandbox.Subnet}}}
	})
}

// failOnce gives the first call of an operation a fault. The function is "" for the proxy.
func (r *rig) failOnce(function, operation string, fault localaws.Fault) {
	failed := false
	r.Intercept = func(call *localaws.Call) localaws.Fault {
		if failed || call.Function != function || call.Operation != operation {
			return localaws.Fault{}
		}
		failed = true
		return fault
	}
	r.t.Cleanup(func() { equal(r.t, "the fault was injected", failed, true) })
}

func TestDasksFailedStartLeavesNoCluster(t *testing.T) {
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			r := newCleaningRig(t)
			r.ECS.AddCluster(localecs.Cluster{Name: "other-before"})
			r.create("other-before")
			r.create(scratch)
			r.Must(r.register(r.ecs, "scheduler", "4096"))
			equal(t, "a size that Fargate lacks", codeOf(r.register(r.ecs, "worker", "99999")), "ClientException")
			r.keepLease(10 * time.Minute)
			equal(t, "while it lives", r.hasScratch(), true)

			end(r)
			equal(t, "clusters", r.ECS.ActiveClusters(), []string{"default", "other-before"})
			equal(t, "its definition is active", slices.Contains(r.activeDefinitions(), "scheduler:1"), name == "it is killed")
			r.Pass(20 * time.Minute)
			equal(t, "clusters later", r.ECS.ActiveClusters(), []string{"default", "other-before"})
			equal(t, "leftovers", r.Leftovers(), nil)
			equal(t, "notices", r.notices, nil)
		})
	}
}

func TestAClusterGoesOnceItsRunsAreCancelled(t *testing.T) {
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			r := newCleaningRig(t)
			r.ECS.FargateQuota = 1
			r.ECS.StopDelay = 45 * time.Second
			r.create(scratch)
			r.Must(r.register(r.ecs, "worker", "2048"))
			running := r.start(onFargate("worker", "sleep infinity"))
			r.until(running, "RUNNING")
			waiting := r.start(onFargate("worker", "sleep infinity"))
			r.keepLease(3 * time.Minute)
			justSent := r.start(onFargate("worker", "sleep infinity"))

			end(r)
			equal(t, "the cluster exists", r.hasScratch(), false)
			for _, arn := range []string{running, waiting, justSent} {
				equal(t, "a run", r.Status(path.Base(arn)).Status, run.Cancelled)
			}
			said := map[string][]string{"it exits": {"cancelled 3 unfinished runs at exit"}}
			equal(t, "notices", r.notices, said[name])
		})
	}
}

func TestOnlyAClusterThatTheProxyCreatedIsDeleted(t *testing.T) {
	theirs := localecs.Cluster{Name: scratch}
	remove := func(r *rig) {
		_, err := r.ecs.DeleteCluster(r.ctx, &ecs.DeleteClusterInput{Cluster: new(scratch)})
		r.Must(err)
	}
	for story, c := range map[string]struct {
		play  func(*rig)
		stays bool
	}{
		"someone else took the name just before the call": {stays: true, play: func(r *rig) {
			r.Intercept = func(call *localaws.Call) localaws.Fault {
				if call.Operation == "CreateCluster" {
					r.ECS.AddCluster(theirs)
				}
				return localaws.Fault{}
			}
			r.create(scratch)
		}},
		"someone else took the name after the command deleted it": {stays: true, play: func(r *rig) {
			r.create(scratch)
			remove(r)
			r.ECS.AddCluster(theirs)
		}},
		"another proxy with a longer lease took it then": {stays: true, play: func(r *rig) {
			r.create(scratch)
			remove(r)
			ours := r.proxy
			r.restartCleaning(proxy.Keys{"lease.for": "1d"})
			r.create(scratch)
			r.proxy = ours
			r.create(scratch)
		}},
		"the proxy only cancels": {stays: true, play: func(r *rig) {
			r.restart(proxy.Options{Keys: proxy.Keys{}.WithLease(), CancelOnExit: true})
			r.create(scratch)
		}},
		"a deleted cluster had the name": {play: func(r *rig) {
			r.ECS.AddCluster(theirs)
			remove(r)
			r.create(scratch)
		}},
		"the reply was lost": {play: func(r *rig) {
			r.failOnce("", "CreateCluster", localaws.Fault{LoseReply: true})
			r.create(scratch)
		}},
		"the reply to the record was lost": {play: func(r *rig) {
			r.failOnce("", "PutItem", localaws.Fault{LoseReply: true})
			r.create(scratch)
		}},
	} {
		for name, end := range ends {
			t.Run(story+", and "+name, func(t *testing.T) {
				r := newCleaningRig(t)
				c.play(r)
				end(r)
				equal(t, "the cluster exists", r.hasScratch(), c.stays)
				r.Pass(lapseTime)
				equal(t, "it exists later", r.hasScratch(), c.stays)
				equal(t, "a notice that it stays", strings.Contains(fmt.Sprint(r.notices), "stays"), false)
			})
		}
	}
}

// ECS might add them to it, or refuse the call for differing from the first.
func TestAClusterThatExistsIsSentNoNewTags(t *testing.T) {
	r := newCleaningRig(t)
	var bodies []string
	r.Observe = func(call *localaws.Call, _ []byte, _ error) {
		if call.Operation == "CreateCluster" {
			bodies = append(bodies, string(call.Body))
		}
	}
	r.create(scratch)
	r.restartCleaning(nil)
	r.create(scratch)
	r.create("default")
	equal(t, "the caller's tag is kept", strings.Contains(bodies[0], "createdBy"), true)
	equal(t, "another proxy's repeat", bodies[1], bodies[0])
	equal(t, "the account's cluster got a tag", strings.Contains(bodies[2], "ecsq:"), false)
}

func TestAClusterIsKeptWhileSomeoneElseUsesIt(t *testing.T) {
	const busyFor = 20 * time.Minute
	script := fmt.Sprint("sleep ", busyFor.Seconds())
	for story, use := range map[string]func(*rig){
		"a task": func(r *rig) {
			_, err := r.direct().RunTask(r.ctx, onFargate("theirs", script))
			r.Must(err)
		},
		"a run that has no task yet": func(r *rig) {
			r.AddSlots("default", 1)
			r.Submit(
				fmt.Sprintf(`{"id": "first", "taskDefinition": "job", "command": ["sleep", "%v"]}`, busyFor.Seconds()),
				fmt.Sprintf(`{"taskDefinition": "theirs", "cluster": %q, "launchType": "FARGATE", "command": ["true"], "dependsOn": ["first"]}`, scratch),
			)
			r.Pass(5 * time.Second)
		},
	} {
		for name, end := range ends {
			t.Run(story+", and "+name, func(t *testing.T) {
				r := newCleaningRig(t)
				r.create(scratch)
				r.Must(r.register(r.direct(), "theirs", "2048"))
				use(r)
				end(r)
				r.Pass(lapseTime)
				equal(t, "the cluster exists", r.hasScratch(), true)
				equal(t, "a notice", strings.Contains(fmt.Sprint(r.notices), `cluster "other-dask" stays`), name == "it exits")

				r.Pass(busyFor)
				equal(t, "it exists once it is empty", r.hasScratch(), false)
				tasks := r.ECS.Tasks()
				equal(t, "their task's cluster", tasks[len(tasks)-1].Cluster, scratch)
				equal(t, "its end", tasks[len(tasks)-1].StopCode, "EssentialContainerExited")
			})
		}
	}
}

func TestAClusterWithAServiceStaysAndCountsAsStuck(t *testing.T) {
	r := newCleaningRig(t)
	var log strings.Builder
	r.OnLog = func(line []byte) { log.Write(line) }
	r.create(scratch)
	_, err := r.direct().CreateService(r.ctx, &ecs.CreateServiceInput{
		Cluster: new(scratch), ServiceName: new("web"), TaskDefinition: new("job"), DesiredCount: new(int32(0)),
	})
	r.Must(err)
	r.Must(r.proxy.Exit(r.ctx))
	r.Pass(lapseTime)
	equal(t, "the cluster exists", r.hasScratch(), true)
	equal(t, "the notice says why", strings.Contains(fmt.Sprint(r.notices), "ClusterContainsServicesException"), true)
	equal(t, "the log says why", strings.Contains(log.String(), "ClusterContainsServicesException"), true)
	equal(t, "the metric", strings.Contains(log.String(), `"StuckClusters":1`), true)
}

func TestAClusterThatAppearsAfterTheLeaseHasLapsedIsDeleted(t *testing.T) {
	r := newCleaningRig(t)
	r.failOnce("", "CreateCluster", localaws.Fault{StallBefore: 10 * time.Minute})
	r.create(scratch)
	r.Pass(10 * time.Minute)
	equal(t, "the cluster exists", r.hasScratch(), false)
	equal(t, "leftovers", r.Leftovers(), nil)
}

func TestNoClusterIsCreatedWithoutItsRecord(t *testing.T) {
	r := newCleaningRig(t)
	r.Intercept = func(call *localaws.Call) localaws.Fault {
		if call.Function == "" && call.Operation == "PutItem" && strings.Contains(string(call.Body), "cluster#") {
			return localaws.Fault{Error: wire.Errorf("AccessDeniedException", "not authorized")}
		}
		return localaws.Fault{}
	}
	equal(t, "the check asks for an update", strings.Contains(fmt.Sprint(r.proxy.Check(r.ctx)), "update it"), true)
	_, err := r.ecs.CreateCluster(r.ctx, &ecs.CreateClusterInput{ClusterName: new(scratch)})
	equal(t, "the call", codeOf(err), "AccessDeniedException")
	equal(t, "the cluster exists", r.hasScratch(), false)
}

func TestTheFinalizerMayDieAroundADelete(t *testing.T) {
	for _, operation := range []string{"DeleteCluster", "DeleteItem"} {
		for when, fault := range map[string]localaws.Fault{"before ": {DieBefore: true}, "after ": {DieAfter: true}} {
			t.Run(when+operation, func(t *testing.T) {
				r := newCleaningRig(t)
				r.create(scratch)
				r.failOnce("Finalizer", operation, fault)
				r.Pass(20 * time.Minute)
				equal(t, "the cluster exists", r.hasScratch(), false)
				equal(t, "leftovers", r.Leftovers(), nil)
			})
		}
	}
}

func TestAnExitDeregistersOnlyItsOwnRevisions(t *testing.T) {
	r := newCleaningRig(t)
	for range 3 {
		r.Must(r.register(r.ecs, "job", "2048"))
	}
	r.Pass(time.Minute)
	r.Must(r.register(r.direct(), "job", "2048"))
	_, err := r.ecs.DeregisterTaskDefinition(r.ctx, &ecs.DeregisterTaskDefinitionInput{TaskDefinition: new("job:2")})
	r.Must(err)
	r.failOnce("", "DeregisterTaskDefinition", localaws.Fault{Error: wire.Errorf("ThrottlingException", "Rate exceeded")})
	r.Must(r.proxy.Exit(r.ctx))
	equal(t, "active", r.activeDefinitions(), []string{"job:1", "job:5"})
	equal(t, "calls", r.Made["ecs:DeregisterTaskDefinition"], 3)
}

func TestAnExitNamesTheRevisionsThatItLeaves(t *testing.T) {
	r := newCleaningRig(t)
	r.create(scratch)
	r.Must(r.register(r.ecs, "scheduler", "2048"))
	r.Must(r.register(r.ecs, "worker", "2048"))
	r.failOnce("", "DeregisterTaskDefinition", localaws.Fault{Error: wire.Errorf("AccessDeniedException", "not authorized")})
	message := fmt.Sprint(r.proxy.Exit(context.Background()))
	equal(t, message, strings.Contains(message, "scheduler:1") && strings.Contains(message, "worker:1"), true)
	equal(t, "the cluster exists", r.hasScratch(), false)
}

func TestAClustersTagsLeaveRoomForTheProxys(t *testing.T) {
	r := newCleaningRig(t)
	in := &ecs.CreateClusterInput{ClusterName: new(scratch)}
	for i := range 49 {
		in.Tags = append(in.Tags, types.Tag{Key: new(fmt.Sprint("key", i)), Value: new("value")})
	}
	_, err := r.ecs.CreateCluster(r.ctx, in)
	equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "tags: can have at most 48"), true)
	in.Tags = in.Tags[:48]
	_, err = r.ecs.CreateCluster(r.ctx, in)
	r.Must(err)
}
