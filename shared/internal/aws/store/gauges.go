package store

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ecsq/shared/internal/core/run"
)

// Gauges passes what every unfinished run counts as to each, one at a time. It
// reads whole pages of the due index, of some thousands of runs each.
func (s *Store) Gauges(ctx context.Context, each func(run.Gauge)) error {
	var mu sync.Mutex
	failures := make([]error, shards)
	s.clock.Parallel(shards, shards, func(shard int) {
		failures[shard] = s.query(ctx, &dynamodb.QueryInput{
			IndexName:                 aws.String("due"),
			KeyConditionExpression:    aws.String("#shard = :shard"),
			ProjectionExpression:      aws.String("census"),
			ExpressionAttributeNames:  map[string]string{"#shard": "shard"},
			ExpressionAttributeValues: item{":shard": text(strconv.Itoa(shard))},
		}, func(i item) bool {
			var gauge run.Gauge
			i.hint("census", &gauge)
			mu.Lock()
			defer mu.Unlock()
			each(gauge)
			return true
		})
	})
	return errors.Join(failures...)
}
