package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

const (
	// stopTime is how long the exit waits for tasks to stop. ECS kills one after 30 s by default.
	stopTime = 2 * time.Minute
	// retryPause fits DeregisterTaskDefinition, of which ECS takes one a second.
	retryPause = time.Second
	// deleteWidth is how many clusters are deleted at once.
	deleteWidth = 8
)

// Exit does what the options ask for when the proxy has stopped serving.
func (p *Proxy) Exit(ctx context.Context) error {
	unfinished := p.noticeLastEnds(ctx)
	if !p.Options.CancelOnExit {
		return nil
	}
	err := p.EndLease(ctx)
	if err == nil {
		p.noticeCancelled(unfinished)
	}
	if !p.Options.CleanUpOnExit {
		return err
	}
	if err != nil { // the clusters go with the lease, as the runs do
		return errors.Join(err, p.deregisterOwn(ctx))
	}
	// Definitions go first, since the stack deletes the clusters if this process is killed meanwhile.
	if len(p.ownDefinitions.all()) > 0 {
		// A run that lost its definition before its cancel came would end FAILED.
		tookCancel := func(s run.Status) bool { return s == run.Stopping || s.Final() }
		p.await(ctx, callTime, p.ownRuns.all(), tookCancel)
		err = p.deregisterOwn(ctx)
	}
	p.deleteOwnClusters(ctx)
	return err
}

// retry repeats a step until it works, is denied or has used up its patience.
func (p *Proxy) retry(ctx context.Context, patience time.Duration, step func() error) error {
	giveUpAt := p.clock.Now().Add(patience)
	for {
		err := step()
		if err == nil || service.Denied(err) || p.clock.Now().After(giveUpAt) {
			return err
		}
		if err := p.clock.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

var errHasRuns = errors.New("a run in it has not ended")

// await gives some runs time to reach a status. The next step copes if they don't.
func (p *Proxy) await(ctx context.Context, patience time.Duration, entries []store.StandInEntry, reached func(run.Status) bool) {
	_ = p.retry(ctx, patience, func() error {
		runs, err := p.runsOf(ctx, entries...)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(s store.StandInEntry) bool { return reached(runs[s.ID].Status) })
		if len(entries) > 0 {
			return errHasRuns
		}
		return nil
	})
}

// deregisterOwn names the revisions that are left if it fails, as nothing else will retire them.
func (p *Proxy) deregisterOwn(ctx context.Context) error {
	p.ownDefinitions.close()
	arns := p.ownDefinitions.all()
	for i, arn := range arns {
		err := p.retry(ctx, callTime, func() error {
			err := p.callECS(ctx, "DeregisterTaskDefinition", map[string]string{"taskDefinition": arn}, new(struct{}))
			if definitionDeleted(err) {
				return nil
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("deregistering %s: %w", strings.Join(arns[i:], ", "), err)
		}
	}
	return nil
}

// definitionDeleted goes by the code alone: the ARN is ECS's own, so nothing else is the client's fault.
func definitionDeleted(err error) bool {
	e, answered := errors.AsType[*exception](err)
	return answered && e.ErrorCode() == "ClientException" && ecsapi.Classify(err).Outcome != run.RateLimited
}

// deleteOwnClusters leaves what it can't delete to the finalizer, so that is no error.
func (p *Proxy) deleteOwnClusters(ctx context.Context) {
	p.ownClusters.close()
	clusters := p.ownClusters.all()
	runs := slices.DeleteFunc(p.ownRuns.all(), func(s store.StandInEntry) bool {
		return !slices.ContainsFunc(clusters, func(c run.ProxyCluster) bool { return c.Name == s.Cluster })
	})
	p.await(ctx, stopTime, runs, run.Status.Final)

	failures := make([]error, len(clusters))
	withRuns := single(p.clock, statusAge, p.clustersWithRuns)
	p.clock.Parallel(len(clusters), deleteWidth, func(i int) {
		// ECS refuses for a moment after a cluster is created, and after its last task has stopped.
		failures[i] = p.retry(ctx, callTime, func() error { return p.deleteOwnCluster(ctx, clusters[i], withRuns) })
	})
	for i, err := range failures {
		if err != nil {
			p.Options.Notice("cluster %q stays for now, and the stack will delete it once it is empty: %v", clusters[i].Name, err)
		}
	}
}

func (p *Proxy) deleteOwnCluster(ctx context.Context, c run.ProxyCluster, withRuns *cache[map[string]bool]) error {
	exists, err := p.ecs.HasProxyCluster(ctx, c)
	if !exists {
		return err
	}
	inUse, err := withRuns.one(ctx, "")
	if err != nil {
		return err
	}
	if inUse[c.Name] {
		return errHasRuns
	}
	return p.ecs.DeleteProxyCluster(ctx, c)
}

// clustersWithRuns also knows of other proxies' runs that are still in SQS.
func (p *Proxy) clustersWithRuns(ctx context.Context) (map[string]bool, error) {
	waiting, err := p.waitingByCluster(ctx)
	if err != nil {
		return nil, err
	}
	clusters, err := p.store.ClustersWithRuns(ctx)
	for name, count := range waiting {
		clusters[name] = clusters[name] || count > 0
	}
	return clusters, err
}
