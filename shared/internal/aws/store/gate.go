package store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ecsq/shared/internal/core/run"
)

// GateClosedError means that a run could not take a name or a slot.
type GateClosedError struct{ Gate run.Gate }

func (e *GateClosedError) Error() string { return "the run's " + string(e.Gate.Kind) + " is taken" }

// GateState is who holds a gate.
type GateState struct {
	Held int
	// LastHolder is the id of the run that took it last.
	LastHolder string
}

func gateKey(gate run.Gate) item { return keyOf("gate#"+gate.ID(), "gate") }

// Gate returns the present state of a gate.
func (s *Store) Gate(ctx context.Context, gate run.Gate) (GateState, error) {
	i, err := s.get(ctx, gateKey(gate))
	return GateState{Held: i.int("held"), LastHolder: i.text("holder")}, err
}

// DropGate deletes the item of a gate that nobody holds.
func (s *Store) DropGate(ctx context.Context, gate run.Gate) error {
	return s.patiently(ctx, func() error { return s.deleteIf(ctx, gateKey(gate), "held = :none", item{":none": number(0)}) })
}

func (s *Store) takeGate(gate run.Gate, id string) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName: s.table, Key: gateKey(gate),
		UpdateExpression:          aws.String("SET holder = :id ADD held :one"),
		ConditionExpression:       aws.String("attribute_not_exists(held) OR held < :max"),
		ExpressionAttributeValues: item{":id": text(id), ":one": number(1), ":max": number(gate.Max)},
	}}
}

func (s *Store) freeGate(gate run.Gate) types.TransactWriteItem {
	if gate.Kind != run.LimitGate { // the others have one holder
		return types.TransactWriteItem{Delete: &types.Delete{TableName: s.table, Key: gateKey(gate)}}
	}
	return types.TransactWriteItem{Update: &types.Update{
		TableName: s.table, Key: gateKey(gate),
		UpdateExpression: aws.String("ADD held :less"), ExpressionAttributeValues: item{":less": number(-1)},
	}}
}
