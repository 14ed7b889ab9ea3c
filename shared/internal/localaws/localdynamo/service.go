// Package localdynamo is the DynamoDB of the embedded AWS.
package localdynamo

import (
	"math/rand/v2"
	"time"

	"ecsq/shared/internal/localaws/vtime"
	"ecsq/shared/internal/localaws/wire"
)

type Table struct {
	Name, HashKey, RangeKey, TTLAttribute string
	Indexes                               []Index
}
type Index struct {
	Name, HashKey, RangeKey string
	All                     bool
	Include                 []string
}
type Usage struct {
	WriteUnits, IndexWriteUnits, ReadUnits float64
	StoredBytes                            int64
}
type Item map[string]Value
type Value struct {
	S    string
	N    int64
	B    []byte
	BOOL bool
}
type Service struct {
	IndexLag          func() time.Duration
	TransactionWindow time.Duration
}

func New(clock *vtime.Scheduler, random *rand.Rand) *Service { return &Service{} }
func (s *Service) Operations() wire.Operations               { return nil }
func (s *Service) CreateTable(Table)                         {}
func (s *Service) Usage() Usage                              { return Usage{} }
func (s *Service) Items(table string) []Item                 { return nil }
