// Package localdynamo is the DynamoDB of the embedded AWS: conditional writes,
// transactions, queries, lagging global indexes and eventually consistent
// reads, the limits of each partition key, TTL and the bill for them.
//
// Attributes are strings, string sets, 64-bit integers or binaries.
// Whatever else DynamoDB offers is refused.
package localdynamo

import (
	"math/rand/v2"
	"time"

	"ecsq/shared/internal/local/vtime"
	"ecsq/shared/internal/local/wire"
)

// Table describes a table. RangeKey and TTLAttribute may be empty. A key
// attribute keeps the type that it is first written with.
type Table struct {
	Name, HashKey, RangeKey, TTLAttribute string
	Indexes                               []Index
}

// Index describes a global secondary index. It projects the keys and Include,
// or with All every attribute.
type Index struct {
	Name, HashKey, RangeKey string
	All                     bool
	Include                 []string
}

// Usage is what DynamoDB would bill on demand.
type Usage struct {
	WriteUnits, IndexWriteUnits, ReadUnits float64
	// StoredBytes counts tables and indexes, with DynamoDB's overhead per item.
	StoredBytes int64
}

// Item is a stored item, for tests to look at.
type Item map[string]Value

// Value is an attribute of an Item. Only the field of its type is set.
type Value struct {
	S  string
	SS []string
	N  int64
	B  []byte
}

// Service is DynamoDB. Use it only on its scheduler.
type Service struct {
	// IndexLag draws how late a change reaches an index, or the table's
	// eventually consistent reads; nil means at once. The changes of one item arrive in order.
	IndexLag func() time.Duration
	// TransactionWindow is how long the items of a transaction stay locked
	// against other writes.
	TransactionWindow time.Duration

	clock  *vtime.Scheduler
	random *rand.Rand
	tables map[string]*table
	usage  Usage
	load   Load
	// traffic is that of one second, in Unix time.
	traffic map[partition]traffic
	second  int64
	// committed holds recent transactions by ClientRequestToken.
	committed  map[string][]transactItem
	conditions cache[*condition]
	updates    cache[[]action]
}

// New returns a service without tables.
func New(clock *vtime.Scheduler, random *rand.Rand) *Service {
	return &Service{
		clock:      clock,
		random:     random,
		tables:     map[string]*table{},
		committed:  map[string][]transactItem{},
		conditions: newCache((*parser).condition),
		updates:    newCache((*parser).update),
	}
}

// Operations returns the calls that the service answers.
func (s *Service) Operations() wire.Operations {
	return wire.Operations{
		"GetItem":            wire.Handle(s.getItem),
		"Query":              wire.Handle(s.query),
		"BatchGetItem":       wire.Handle(s.batchGetItem),
		"PutItem":            wire.Handle(func(in putInput) (writeOutput, error) { return s.writeItem(&in) }),
		"UpdateItem":         wire.Handle(func(in updateInput) (writeOutput, error) { return s.writeItem(&in) }),
		"DeleteItem":         wire.Handle(func(in deleteInput) (writeOutput, error) { return s.writeItem(&in) }),
		"TransactWriteItems": wire.Handle(s.transactWriteItems),
	}
}

// CreateTable adds an empty table.
func (s *Service) CreateTable(description Table) {
	s.tables[description.Name] = newTable(description)
}

// Usage returns the bill so far.
func (s *Service) Usage() Usage { return s.usage }

// Items returns a copy of a table's items in key order, free of charge.
func (s *Service) Items(table string) []Item {
	var items []Item
	if t := s.tables[table]; t != nil {
		t.rows.Ascend(func(r *row) bool {
			items = append(items, r.item.export())
			return true
		})
	}
	return items
}

func (s *Service) table(name string) (*table, error) {
	if t := s.tables[name]; t != nil {
		return t, nil
	}
	return nil, wire.Errorf("ResourceNotFoundException", "Requested resource not found")
}

func invalid(format string, args ...any) error {
	return wire.Errorf("ValidationException", format, args...)
}
