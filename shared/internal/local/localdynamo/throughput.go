package localdynamo

import (
	"encoding/binary"
	"strconv"

	"ecsq/shared/internal/local/wire"
)

// What one partition key takes in a second of the clock. DynamoDB may put
// several keys in one partition, or split a busy one; neither happens here.
const (
	maxWriteUnits = 1000
	maxReadUnits  = 3000
)

const (
	tableThrottledMessage = "Throughput exceeds the current capacity of your table or index. " +
		"DynamoDB is automatically scaling your table or index so please try again shortly. If exceptions persist, check if you have a hot key: " +
		"https://docs.aws.amazon.com/amazondynamodb/latest/developerguide/bp-partition-key-design.html"
	indexThrottledMessage = "Throughput exceeds the current capacity for one or more global secondary indexes. " +
		"DynamoDB is automatically scaling your index so please try again shortly."
)

// Load is how hard the partition keys have been pressed.
type Load struct {
	// PeakWriteUnits is the most that one key was asked for in a second of the
	// clock, throttled calls and their retries included.
	PeakWriteUnits float64
	// PeakKey is that key, as "TABLE KEY" or "TABLE/index/INDEX KEY".
	PeakKey string
	// Throttled counts the reads, writes and transactions that a limit refused.
	Throttled int
}

// Load returns the load so far.
func (s *Service) Load() Load { return s.load }

// partition is the reads or the writes of one key of a table or an index.
type partition struct {
	view  *view
	hash  string
	write bool
}

func (p partition) String() string {
	if kind(p.hash[:1]) == kindNumber {
		return p.view.resource + " " + strconv.FormatInt(int64(binary.BigEndian.Uint64([]byte(p.hash[1:]))^1<<63), 10)
	}
	return p.view.resource + " " + p.hash[1:]
}

func (p partition) throttledMessage() string {
	if p.view.isIndex && p.write {
		return indexThrottledMessage
	}
	return tableThrottledMessage
}

// demand is units that a call needs of a partition.
type demand struct {
	partition
	units float64
}

// traffic is a partition's units in the current second.
type traffic struct{ asked, granted float64 }

// admit grants all demands of a call, or none and returns those that are over
// their limit. An idle key grants anything, or a large transaction would never pass.
func (s *Service) admit(demands []demand) (refused []demand) {
	if second := s.clock.Now().Unix(); second != s.second || s.traffic == nil {
		s.second, s.traffic = second, map[partition]traffic{}
	}
	totals := make(map[partition]float64, len(demands))
	for _, d := range demands {
		totals[d.partition] += d.units
	}
	for _, d := range demands {
		limit, t := float64(maxReadUnits), s.traffic[d.partition]
		if d.write {
			limit = maxWriteUnits
		}
		if t.granted > 0 && t.granted+totals[d.partition] > limit {
			refused = append(refused, d)
		}
	}
	for _, d := range demands {
		t := s.traffic[d.partition]
		if t.asked += d.units; d.write && t.asked > s.load.PeakWriteUnits {
			s.load.PeakWriteUnits, s.load.PeakKey = t.asked, d.String()
		}
		if refused == nil {
			t.granted += d.units
		}
		s.traffic[d.partition] = t
	}
	if refused != nil {
		s.load.Throttled++
	}
	return refused
}

// throttle is admit for a call that is no transaction.
func (s *Service) throttle(demands ...demand) error {
	refused := s.admit(demands)
	if refused == nil {
		return nil
	}
	first, resource, operation := refused[0], "Table", "Read"
	if first.view.isIndex {
		resource = "Index"
	}
	if first.write {
		operation = "Write"
	}
	err := wire.Errorf("ThrottlingException", "%s", first.throttledMessage())
	err.Fields = map[string]any{"throttlingReasons": []map[string]string{{
		"reason": resource + operation + "KeyRangeThroughputExceeded", "resource": wire.ARN("dynamodb", "table/"+first.view.resource),
	}}}
	return err
}

// chargeRead admits a read and bills it.
func (s *Service) chargeRead(v *view, hash string, units float64) error {
	err := s.throttle(demand{partition{view: v, hash: hash}, units})
	if err == nil {
		s.usage.ReadUnits += units
	}
	return err
}

// demands returns what a write needs: so many units of its table and, if it
// takes effect, room in each index that it changes.
func (w *write) demands(tableUnits float64, takesEffect bool) []demand {
	demands := []demand{{partition{&w.table.view, w.key.hash, true}, tableUnits}}
	if takesEffect {
		for _, x := range w.table.indexes {
			demands = append(demands, x.demands(x.change(w.old, w.next))...)
		}
	}
	return demands
}

// demands returns the writes that replace one entry by another. Either may be nil.
func (x *index) demands(from, to *row) (demands []demand) {
	if from != nil && to != nil && from.key == to.key {
		return []demand{{partition{&x.view, to.key.hash, true}, writeUnits(max(from.size, to.size))}}
	}
	for _, entry := range []*row{from, to} {
		if entry != nil {
			demands = append(demands, demand{partition{&x.view, entry.key.hash, true}, writeUnits(entry.size)})
		}
	}
	return demands
}
