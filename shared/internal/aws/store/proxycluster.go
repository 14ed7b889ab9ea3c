package store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ecsq/shared/internal/core/run"
)

const (
	// proxyClusterPrefix starts the partition keys of proxies' clusters, which ProxyPolicy may write.
	proxyClusterPrefix = "cluster#"
	// proxyClusters is their partition of the due index. ECS creates too few to need shards.
	proxyClusters = proxyClusterPrefix + "open"
)

func proxyClusterKey(c run.ProxyCluster) item {
	return keyOf(proxyClusterPrefix+c.Proxy+"#"+c.Name, "cluster")
}

// SaveProxyCluster writes a cluster's record. It has no expiry: it stays until the cluster is gone.
func (s *Store) SaveProxyCluster(ctx context.Context, c run.ProxyCluster) error {
	i := proxyClusterKey(c)
	i["shard"] = text(proxyClusters)
	i["dueAt"] = number(c.Lease.Since)
	i["census"] = jsonText(c)
	_, err := s.db.PutItem(ctx, &dynamodb.PutItemInput{TableName: s.table, Item: i})
	return writeError(i, err)
}

// CheckProxyClusters fails if SaveProxyCluster would be denied. It writes nothing.
func (s *Store) CheckProxyClusters(ctx context.Context) error {
	key := proxyClusterKey(run.ProxyCluster{})
	_, err := s.db.PutItem(ctx, &dynamodb.PutItemInput{TableName: s.table, Item: key, ConditionExpression: aws.String("attribute_exists(pk)")})
	return ignoreChanged(writeError(key, err))
}

// ProxyClusters lists the records of proxies' clusters, oldest first. The index may lag.
func (s *Store) ProxyClusters(ctx context.Context) ([]run.ProxyCluster, error) {
	var clusters []run.ProxyCluster
	err := s.query(ctx, &dynamodb.QueryInput{
		IndexName:                 aws.String("due"),
		KeyConditionExpression:    aws.String("#shard = :shard"),
		ExpressionAttributeNames:  map[string]string{"#shard": "shard"},
		ExpressionAttributeValues: item{":shard": text(proxyClusters)},
	}, func(i item) bool {
		var c run.ProxyCluster
		i.hint("census", &c)
		// A proxy chooses what its items say, so each speaks only for its own key.
		if proxyClusterKey(c).text("pk") == i.text("pk") {
			clusters = append(clusters, c)
		}
		return true
	})
	return clusters, err
}

// ForgetProxyCluster deletes a record, unless its proxy has written it again.
func (s *Store) ForgetProxyCluster(ctx context.Context, c run.ProxyCluster) error {
	return s.deleteIf(ctx, proxyClusterKey(c), "dueAt = :since", item{":since": number(c.Lease.Since)})
}

// ClustersWithRuns returns the clusters that unfinished runs name. ECS would delete
// one whose runs have no task yet, and they would fail. The index may lag.
func (s *Store) ClustersWithRuns(ctx context.Context) (map[string]bool, error) {
	const limit = 20_000 // as many as a sweep has memory for
	entries, err := s.Unfinished(ctx, limit)
	clusters := map[string]bool{}
	for _, entry := range entries {
		clusters[entry.Summary.Gauge.Cluster] = true
	}
	return clusters, err
}
