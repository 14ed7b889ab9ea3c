package localdynamo

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/btree"
)

const (
	maxItemBytes     = 400 << 10
	maxHashKeyBytes  = 2048
	maxRangeKeyBytes = 1024
	overheadBytes    = 100 // stored with each item and index entry
	writeUnitBytes   = 1 << 10
	readUnitBytes    = 4 << 10
	maxExpiryDelay   = 48 * time.Hour
	treeDegree       = 16
)

// key holds the sortable forms of a hash key and a range key.
type key struct{ hash, sort string }

func (k key) compare(other key) int {
	return cmp.Or(strings.Compare(k.hash, other.hash), strings.Compare(k.sort, other.sort))
}

// row is an item's place in a table or an index.
type row struct {
	key key
	// primary tells apart the entries of an index that share a key.
	primary key
	item    attributes
	size    int // of the projection
}

func (r *row) before(other *row) bool {
	if order := r.key.compare(other.key); order != 0 {
		return order < 0
	}
	return r.primary.compare(other.primary) < 0
}

func (r *row) bytes() int {
	if r == nil {
		return 0
	}
	return r.size
}

func (r *row) attributes() attributes {
	if r == nil {
		return nil
	}
	return r.item
}

// view is what tables and indexes have in common: rows in key order.
type view struct {
	// resource is its ARN after "table/".
	resource string
	isIndex  bool
	// keyNames is the hash key, and the range key if there is one.
	keyNames []string
	// cursorNames are the attributes of a LastEvaluatedKey.
	cursorNames []string
	// projected is nil where all attributes are.
	projected []string
	rows      *btree.BTreeG[*row]
}

func newView(resource, hashKey, rangeKey string) view {
	names := []string{hashKey}
	if rangeKey != "" {
		names = append(names, rangeKey)
	}
	return view{
		resource:    resource,
		keyNames:    names,
		cursorNames: names,
		rows:        btree.NewG(treeDegree, (*row).before),
	}
}

func (v *view) keyOf(item attributes) (k key, complete bool) {
	k = key{hash: item[v.keyNames[0]].sortable()}
	if len(v.keyNames) == 1 {
		return k, k.hash != ""
	}
	k.sort = item[v.keyNames[1]].sortable()
	return k, k.hash != "" && k.sort != ""
}

func (v *view) project(item attributes) attributes {
	if v.projected == nil {
		return item
	}
	return item.pick(v.projected)
}

// replace swaps one row for another. Either may be nil.
func (v *view) replace(old, next *row) {
	if old != nil && (next == nil || next.key != old.key) {
		v.rows.Delete(old)
	}
	if next != nil {
		v.rows.ReplaceOrInsert(next)
	}
}

type table struct {
	view
	ttlAttribute string
	indexes      []*index
	keyKinds     map[string]kind
	locked       map[key]bool
	// replica lags as an index does, and answers eventually consistent reads.
	replica *index
}

type index struct {
	view
	name string
	// arrivals holds, for each item, when its latest change will reach the index.
	arrivals map[key]time.Time
}

func newTable(description Table) *table {
	t := &table{
		view:         newView(description.Name, description.HashKey, description.RangeKey),
		ttlAttribute: description.TTLAttribute,
		keyKinds:     map[string]kind{},
		locked:       map[key]bool{},
	}
	t.replica = &index{
		view:     newView(description.Name, description.HashKey, description.RangeKey),
		arrivals: map[key]time.Time{},
	}
	for _, d := range description.Indexes {
		x := &index{
			view:     newView(description.Name+"/index/"+d.Name, d.HashKey, d.RangeKey),
			name:     d.Name,
			arrivals: map[key]time.Time{},
		}
		x.isIndex = true
		x.cursorNames = distinct(x.keyNames, t.keyNames)
		if !d.All {
			x.projected = distinct(x.cursorNames, d.Include)
		}
		t.indexes = append(t.indexes, x)
	}
	return t
}

// distinct returns the strings of both lists, sorted and once each.
func distinct(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// readable returns the rows that a read of the table sees.
func (t *table) readable(consistent bool) *view {
	if consistent {
		return &t.view
	}
	return &t.replica.view
}

func (v *view) get(k key) *row {
	r, _ := v.rows.Get(&row{key: k})
	return r
}

// parseKey checks the Key of a request.
func (t *table) parseKey(given attributes) (key, error) {
	k, complete := t.keyOf(given)
	if !complete || len(given) != len(t.keyNames) {
		return key{}, invalid("The provided key element does not match the schema")
	}
	return k, t.checkKeys(&t.view, given)
}

// checkKeys checks those keys of a table or index that the item has.
func (t *table) checkKeys(v *view, item attributes) error {
	for i, name := range v.keyNames {
		value, present := item[name]
		if !present {
			continue
		}
		limit := maxHashKeyBytes
		if i > 0 {
			limit = maxRangeKeyBytes
		}
		wantKind := cmp.Or(t.keyKinds[name], value.kind())
		switch {
		case value.sortable() == "" || value.kind() != wantKind:
			return invalid("One or more parameter values were invalid: Type mismatch for key %s", name)
		case value.size() == 0:
			return invalid("The AttributeValue for a key attribute cannot contain an empty value. Key: %s", name)
		case value.size() > limit:
			return invalid("Size of key %s has exceeded the maximum size limit of %d bytes", name, limit)
		}
	}
	return nil
}

// newRow checks an item that is about to be stored.
func (t *table) newRow(k key, item attributes) (*row, error) {
	for _, x := range t.indexes {
		if err := t.checkKeys(&x.view, item); err != nil {
			return nil, err
		}
	}
	r := &row{key: k, item: item, size: item.size()}
	if r.size > maxItemBytes {
		return nil, invalid("Item size has exceeded the maximum allowed size")
	}
	return r, nil
}

func (t *table) learnKeyKinds(v *view, item attributes) {
	for _, name := range v.keyNames {
		if t.keyKinds[name] == kindAbsent {
			t.keyKinds[name] = item[name].kind()
		}
	}
}

// entryOf returns a table row's entry in the index, or nil if it has none.
func (x *index) entryOf(r *row) *row {
	k, complete := x.keyOf(r.attributes())
	if !complete {
		return nil
	}
	return &row{key: k, primary: r.key, item: r.item, size: x.project(r.item).size()}
}

func (x *index) sameProjection(a, b attributes) bool {
	if x.projected == nil {
		return a.same(b)
	}
	return !slices.ContainsFunc(x.projected, func(name string) bool { return !a[name].same(b[name]) })
}

// store replaces a row of a table and returns the write units that this
// takes in its indexes. Either row may be nil.
func (s *Service) store(t *table, old, next *row) float64 {
	t.replace(old, next)
	s.propagate(t.replica, cmp.Or(old, next).key, old, next)
	t.learnKeyKinds(&t.view, next.attributes())
	s.usage.StoredBytes += storedBytes(next) - storedBytes(old)
	var indexUnits float64
	for _, x := range t.indexes {
		t.learnKeyKinds(&x.view, next.attributes())
		indexUnits += s.reindex(x, old, next)
	}
	expiry := next.attributes()[t.ttlAttribute]
	if expiry.N != nil && !expiry.same(old.attributes()[t.ttlAttribute]) {
		s.scheduleExpiry(t, next.key, expiry)
	}
	return indexUnits
}

// change returns the entries that a write swaps, or neither if it leaves the index alone.
func (x *index) change(old, next *row) (from, to *row) {
	if x.sameProjection(old.attributes(), next.attributes()) {
		return nil, nil
	}
	return x.entryOf(old), x.entryOf(next)
}

func (s *Service) reindex(x *index, old, next *row) float64 {
	from, to := x.change(old, next)
	if from == nil && to == nil {
		return 0
	}
	var units float64
	for _, d := range x.demands(from, to) {
		units += d.units
	}
	s.usage.StoredBytes += storedBytes(to) - storedBytes(from)
	s.propagate(x, cmp.Or(old, next).key, from, to)
	return units
}

// propagate changes an index after its lag, behind the item's earlier changes.
func (s *Service) propagate(x *index, primary key, from, to *row) {
	now := s.clock.Now()
	earlier, behind := x.arrivals[primary]
	var lag time.Duration
	if s.IndexLag != nil {
		lag = s.IndexLag()
	}
	if behind {
		// Strictly later, so that arrival times identify changes.
		lag = max(lag, earlier.Sub(now)+time.Nanosecond)
	}
	if lag <= 0 {
		x.replace(from, to)
		return
	}
	arrival := now.Add(lag)
	x.arrivals[primary] = arrival
	s.clock.After(lag, func() {
		x.replace(from, to)
		if x.arrivals[primary].Equal(arrival) {
			delete(x.arrivals, primary)
		}
	})
}

// scheduleExpiry deletes an item late and free of charge, unless its TTL changes first.
func (s *Service) scheduleExpiry(t *table, k key, expiry attribute) {
	delay := time.Duration(s.random.Int64N(int64(maxExpiryDelay)))
	at := time.Unix(*expiry.N, 0).Add(delay)
	s.clock.After(at.Sub(s.clock.Now()), func() {
		r := t.get(k)
		if r.attributes()[t.ttlAttribute].same(expiry) {
			s.store(t, r, nil)
		}
	})
}

func storedBytes(r *row) int64 {
	if r == nil {
		return 0
	}
	return int64(r.size + overheadBytes)
}

func writeUnits(bytes int) float64 {
	return float64(max(1, (bytes+writeUnitBytes-1)/writeUnitBytes))
}

func readUnits(bytes int, consistent bool) float64 {
	units := float64(max(1, (bytes+readUnitBytes-1)/readUnitBytes))
	if consistent {
		return units
	}
	return units / 2
}
