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

// Summaries passes the summary of every unfinished run to each, one at a time. It
// reads whole pages of the due index, of some thousands of runs each.
func (s *Store) Summaries(ctx context.Context, each func(run.Summary)) error {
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
			var summary run.Summary
			i.hint("census", &summary)
			mu.Lock()
			defer mu.Unlock()
			each(summary)
			return true
		})
	})
	return errors.Join(failures...)
}
