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
		number := int64(binary.BigEndian.Uint64([]byte(p.hash[1:])) ^ signBit)
		return p.view.resource + " " + strconv.FormatInt(number, 10)
	}
	return p.view.resource + " " + p.hash[1:]
}

func (p partition) limit() float64 {
	if p.write {
		return maxWriteUnits
	}
	return maxReadUnits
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

func (v *view) readDemand(hash string, units float64) demand {
	return demand{partition: partition{view: v, hash: hash}, units: units}
}

func (v *view) writeDemand(hash string, units float64) demand {
	return demand{partition: partition{view: v, hash: hash, write: true}, units: units}
}

// traffic is a partition's units in the current second.
type traffic struct{ asked, granted float64 }

// admit grants all demands of a call, or none and returns those that are over
// their limit. An idle key grants anything, or a large transaction would never pass.
func (s *Service) admit(demands []demand) []demand {
	second := s.clock.Now().Unix()
	if second != s.second || s.traffic == nil {
		s.second = second
		s.traffic = map[partition]traffic{}
	}
	totals := make(map[partition]float64, len(demands))
	for _, d := range demands {
		totals[d.partition] += d.units
	}
	var refused []demand
	for _, d := range demands {
		granted := s.traffic[d.partition].granted
		if granted > 0 && granted+totals[d.partition] > d.limit() {
			refused = append(refused, d)
		}
	}
	for _, d := range demands {
		t := s.traffic[d.partition]
		t.asked += d.units
		if d.write && t.asked > s.load.PeakWriteUnits {
			s.load.PeakWriteUnits = t.asked
			s.load.PeakKey = d.String()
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
	first := refused[0]
	resource := "Table"
	operation := "Read"
	if first.view.isIndex {
		resource = "Index"
	}
	if first.write {
		operation = "Write"
	}
	err := wire.Errorf("ThrottlingException", "%s", first.throttledMessage())
	reason := map[string]string{
		"reason":   resource + operation + "KeyRangeThroughputExceeded",
		"resource": wire.ARN("dynamodb", "table/"+first.view.resource),
	}
	err.Fields = map[string]any{"throttlingReasons": []map[string]string{reason}}
	return err
}

// chargeRead admits a read and bills it.
func (s *Service) chargeRead(v *view, hash string, units float64) error {
	err := s.throttle(v.readDemand(hash, units))
	if err == nil {
		s.usage.ReadUnits += units
	}
	return err
}

// demands returns what a write needs: so many units of its table and, if it
// takes effect, room in each index that it changes.
func (w *write) demands(tableUnits float64, takesEffect bool) []demand {
	demands := []demand{w.table.writeDemand(w.key.hash, tableUnits)}
	if takesEffect {
		for _, x := range w.table.indexes {
			from, to := x.change(w.old, w.next)
			demands = append(demands, x.demands(from, to)...)
		}
	}
	return demands
}

// demands returns the writes that replace one entry by another. Either may be nil.
func (x *index) demands(from, to *row) []demand {
	if from != nil && to != nil && from.key == to.key {
		units := writeUnits(max(from.size, to.size))
		return []demand{x.writeDemand(to.key.hash, units)}
	}
	var demands []demand
	for _, entry := range []*row{from, to} {
		if entry != nil {
			demands = append(demands, x.writeDemand(entry.key.hash, writeUnits(entry.size)))
		}
	}
	return demands
}
