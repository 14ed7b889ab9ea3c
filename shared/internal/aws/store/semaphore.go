package store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ecsq/shared/internal/core/run"
)

// SemaphoreFullError means that a run could not take a name or a slot.
type SemaphoreFullError struct{ Semaphore run.Semaphore }

func (e *SemaphoreFullError) Error() string {
	return "the run's " + string(e.Semaphore.Kind) + " is taken"
}

// SemaphoreState is who holds a gate.
type SemaphoreState struct {
	Held int
	// LastHolder is the id of the run that took it last.
	LastHolder string
}

func semaphoreKey(gate run.Semaphore) item { return keyOf("gate#"+gate.ID(), "gate") }

// Semaphore returns the present state of a gate.
func (s *Store) Semaphore(ctx context.Context, gate run.Semaphore) (SemaphoreState, error) {
	i, err := s.get(ctx, semaphoreKey(gate))
	return SemaphoreState{Held: i.int("held"), LastHolder: i.text("holder")}, err
}

// DropSemaphore deletes the item of a gate that nobody holds.
func (s *Store) DropSemaphore(ctx context.Context, gate run.Semaphore) error {
	return s.retryConflicts(ctx, func() error { return s.deleteIf(ctx, semaphoreKey(gate), "held = :none", item{":none": number(0)}) })
}

func (s *Store) acquire(gate run.Semaphore, id string) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName: s.table, Key: semaphoreKey(gate),
		UpdateExpression:          aws.String("SET holder = :id ADD held :one"),
		ConditionExpression:       aws.String("attribute_not_exists(held) OR held < :max"),
		ExpressionAttributeValues: item{":id": text(id), ":one": number(1), ":max": number(gate.Max)},
	}}
}

func (s *Store) release(gate run.Semaphore) types.TransactWriteItem {
	if gate.Kind != run.LimitSemaphore { // the others have one holder
		return types.TransactWriteItem{Delete: &types.Delete{TableName: s.table, Key: semaphoreKey(gate)}}
	}
	return types.TransactWriteItem{Update: &types.Update{
		TableName: s.table, Key: semaphoreKey(gate),
		UpdateExpression: aws.String("ADD held :less"), ExpressionAttributeValues: item{":less": number(-1)},
	}}
}
