package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ecsq/shared/internal/core/run"
)

// shards spreads the due and submitted indexes over partitions. A later release
// may raise it, since readers read them all, but never lower it.
const shards = 4

func shardOf(key run.Key) string { return strconv.Itoa(int(key[0]) % shards) }

// Unfinished is the due index's entry for a run with something left to do.
type Unfinished struct {
	Key   run.Key
	DueAt run.Instant
	Gauge run.Gauge
}

// Unfinished returns about limit entries at most, those due soonest, in order.
// Like every index it may lag. After an error, it returns what it could read.
func (s *Store) Unfinished(ctx context.Context, limit int) ([]Unfinished, error) {
	const page = 250 // decoded, an entry takes a kilobyte until its page is done
	found, failures := make([][]Unfinished, shards), make([]error, shards)
	s.clock.Parallel(shards, shards, func(shard int) {
		failures[shard] = s.query(ctx, &dynamodb.QueryInput{
			IndexName: aws.String("due"), Limit: aws.Int32(int32(min(max(limit/shards, 1), page))),
			KeyConditionExpression:    aws.String("#shard = :shard"),
			ExpressionAttributeNames:  map[string]string{"#shard": "shard"},
			ExpressionAttributeValues: item{":shard": text(strconv.Itoa(shard))},
		}, func(i item) bool {
			entry := Unfinished{Key: run.Key(i.text("pk")), DueAt: i.instant("dueAt")}
			_ = json.Unmarshal([]byte(i.text("census")), &entry.Gauge) // unreadable, it counts as nothing
			found[shard] = append(found[shard], entry)
			return len(found[shard]) < limit/shards
		})
	})
	entries := slices.Concat(found...)
	slices.SortStableFunc(entries, func(a, b Unfinished) int { return int(a.DueAt - b.DueAt) })
	return entries, errors.Join(failures...)
}

// Submitted calls each with the keys of the runs sent at or after a time,
// newest first, a page at a time, until it says stop.
func (s *Store) Submitted(ctx context.Context, since run.Instant, each func([]run.Key) (more bool, err error)) error {
	cursors := make([]*shardCursor, shards)
	for shard := range cursors {
		cursors[shard] = &shardCursor{pages: dynamodb.NewQueryPaginator(s.db, &dynamodb.QueryInput{
			TableName: s.table, IndexName: aws.String("submitted"), ScanIndexForward: aws.Bool(false), Limit: aws.Int32(listPage),
			KeyConditionExpression:    aws.String("#shard = :shard AND submittedAt >= :since"),
			ExpressionAttributeNames:  map[string]string{"#shard": "shard"},
			ExpressionAttributeValues: item{":shard": text(strconv.Itoa(shard)), ":since": number(since)},
		})}
	}
	for {
		page, err := mergePage(ctx, cursors)
		if err != nil || len(page) == 0 {
			return err
		}
		if more, err := each(page); err != nil || !more {
			return err
		}
	}
}

const listPage = 100

// shardCursor is how far one shard of the submitted index has been read.
type shardCursor struct {
	pages   *dynamodb.QueryPaginator
	pending []item
}

func mergePage(ctx context.Context, cursors []*shardCursor) ([]run.Key, error) {
	var page []run.Key
	for len(page) < listPage {
		var newest *shardCursor
		for _, c := range cursors {
			if err := c.refill(ctx); err != nil {
				return nil, err
			}
			if len(c.pending) > 0 && (newest == nil || c.pending[0].instant("submittedAt") > newest.pending[0].instant("submittedAt")) {
				newest = c
			}
		}
		if newest == nil {
			break
		}
		page = append(page, run.Key(newest.pending[0].text("pk")))
		newest.pending = newest.pending[1:]
	}
	return page, nil
}

func (c *shardCursor) refill(ctx context.Context) error {
	for len(c.pending) == 0 && c.pages.HasMorePages() {
		out, err := c.pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, found := range out.Items {
			c.pending = append(c.pending, found)
		}
	}
	return nil
}

// QueueEntry is a run's entry in the line index.
type QueueEntry struct {
	Key     run.Key
	SortKey string
}

// QueueEntries returns the first n runs of a line that stand behind one, or from its
// head if that is the zero Standing. The index may lag.
func (s *Store) QueueEntries(ctx context.Context, line run.QueueID, behind QueueEntry, n int) ([]QueueEntry, error) {
	in := &dynamodb.QueryInput{
		IndexName: aws.String("line"), Limit: aws.Int32(int32(n)),
		KeyConditionExpression:    aws.String("#line = :line"),
		ExpressionAttributeNames:  map[string]string{"#line": "line"},
		ExpressionAttributeValues: item{":line": text(string(line))},
	}
	if behind.Key != "" {
		in.ExclusiveStartKey = keyOf(string(behind.Key), stateSK)
		in.ExclusiveStartKey["line"], in.ExclusiveStartKey["place"] = text(string(line)), text(behind.SortKey)
	}
	var found []QueueEntry
	err := s.query(ctx, in, func(i item) bool {
		found = append(found, QueueEntry{Key: run.Key(i.text("pk")), SortKey: i.text("place")})
		return len(found) < n
	})
	return found, err
}
