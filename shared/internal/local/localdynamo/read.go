package localdynamo

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"ecsq/shared/internal/local/wire"
)

const (
	maxPageBytes = 1 << 20
	// afterAllKeys sorts after every result of attribute.sortable.
	afterAllKeys = "\xff"
)

type getInput struct {
	TableName      string
	Key            attributes
	ConsistentRead bool
}

type getOutput struct {
	Item attributes `json:",omitempty"`
}

func (s *Service) getItem(in getInput) (getOutput, error) {
	t, err := s.table(in.TableName)
	if err != nil {
		return getOutput{}, err
	}
	k, err := t.parseKey(in.Key)
	if err != nil {
		return getOutput{}, err
	}
	r := t.readable(in.ConsistentRead).get(k)
	units := readUnits(r.bytes(), in.ConsistentRead)
	return getOutput{Item: r.attributes()}, s.chargeRead(&t.view, k.hash, units)
}

type queryInput struct {
	bindings
	TableName, IndexName, Select string
	KeyConditionExpression       *string
	FilterExpression             *string
	// ProjectionExpression may name one attribute.
	ProjectionExpression string
	ExclusiveStartKey    attributes
	ScanIndexForward     *bool
	Limit                *int
	ConsistentRead       bool
}

type queryOutput struct {
	Items               []attributes `json:",omitzero"`
	Count, ScannedCount int
	LastEvaluatedKey    attributes `json:",omitempty"`
}

// span is the range keys of one partition from low up to, but without, high.
type span struct{ hash, low, high string }

func (s span) contains(k key) bool { return k.hash == s.hash && s.low <= k.sort && k.sort < s.high }

func (s *Service) query(in queryInput) (queryOutput, error) {
	var out queryOutput
	if in.Select != "" && in.Select != "COUNT" {
		return out, wire.Unsupported("Select %q", in.Select)
	}
	if strings.ContainsFunc(in.ProjectionExpression, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return out, wire.Unsupported("the ProjectionExpression %q", in.ProjectionExpression)
	}
	t, err := s.table(in.TableName)
	if err != nil {
		return out, err
	}
	v, err := in.source(t)
	if err != nil {
		return out, err
	}
	filter, err := s.conditions.parse(in.FilterExpression)
	if err != nil {
		return out, err
	}
	keys, err := in.span(s, t, v, filter.placeholders)
	if err != nil {
		return out, err
	}
	cursor, err := in.cursor(t, v, keys)
	if err != nil {
		return out, err
	}
	if in.Limit != nil && *in.Limit < 1 {
		return out, invalid("Limit must be greater than or equal to 1")
	}
	rows := v
	if !v.isIndex {
		rows = t.readable(in.ConsistentRead)
	}
	if in.Select != "COUNT" {
		out.Items = []attributes{}
	}
	bytes := 0
	rows.walk(keys, cursor, in.forward(), func(r *row) bool {
		// What the filter drops is paid for, and counts towards the limit.
		out.ScannedCount++
		bytes += r.size
		if filter.tree == nil || in.holds(filter.tree, v.project(r.item)) {
			in.add(&out, v, r)
		}
		// A full page has a cursor even when nothing follows it.
		if bytes >= maxPageBytes || in.limitReached(out.ScannedCount) {
			out.LastEvaluatedKey = r.item.pick(v.cursorNames)
			return false
		}
		return true
	})
	return out, s.chargeRead(v, keys.hash, readUnits(bytes, in.ConsistentRead))
}

func (in *queryInput) forward() bool { return in.ScanIndexForward == nil || *in.ScanIndexForward }

func (in *queryInput) limitReached(scanned int) bool { return in.Limit != nil && scanned == *in.Limit }

// add puts a row in the answer, as far as the query asks for it.
func (in *queryInput) add(out *queryOutput, v *view, r *row) {
	out.Count++
	if out.Items == nil {
		return
	}
	item := v.project(r.item)
	if in.ProjectionExpression != "" {
		item = item.pick([]string{in.ProjectionExpression})
	}
	out.Items = append(out.Items, item)
}

// walk visits the rows of a span that lie beyond the cursor, which may be nil.
func (v *view) walk(keys span, cursor *row, forward bool, visit func(*row) bool) {
	iterate := v.rows.AscendGreaterOrEqual
	edge := keys.low
	if !forward {
		iterate = v.rows.DescendLessOrEqual
		edge = keys.high
	}
	start := cmp.Or(cursor, &row{key: key{hash: keys.hash, sort: edge}})
	startsOutside := cursor != nil || !forward
	iterate(start, func(r *row) bool {
		isStart := r.key == start.key && r.primary == start.primary
		if isStart && startsOutside {
			return true
		}
		if !keys.contains(r.key) {
			return false
		}
		return visit(r)
	})
}

func (in *queryInput) source(t *table) (*view, error) {
	if in.IndexName == "" {
		return &t.view, nil
	}
	i := slices.IndexFunc(t.indexes, func(x *index) bool { return x.name == in.IndexName })
	if i < 0 {
		return nil, invalid("The table does not have the specified index: %s", in.IndexName)
	}
	if in.ConsistentRead {
		return nil, invalid("Consistent reads are not supported on global secondary indexes")
	}
	return &t.indexes[i].view, nil
}

func (in *queryInput) cursor(t *table, v *view, keys span) (*row, error) {
	if in.ExclusiveStartKey == nil {
		return nil, nil
	}
	k, complete := v.keyOf(in.ExclusiveStartKey)
	primary, hasPrimary := t.keyOf(in.ExclusiveStartKey)
	if !complete || !hasPrimary || len(in.ExclusiveStartKey) != len(v.cursorNames) {
		return nil, invalid("The provided starting key is invalid")
	}
	if !keys.contains(k) {
		return nil, invalid("The provided starting key is outside query boundaries based on provided conditions")
	}
	if in.IndexName == "" {
		return &row{key: k}, nil
	}
	return &row{key: k, primary: primary}, nil
}

// span turns the key condition into the keys that it selects.
func (in *queryInput) span(s *Service, t *table, v *view, usedByFilter []string) (span, error) {
	keys := span{high: afterAllKeys}
	parsed, err := s.conditions.parse(cmp.Or(in.KeyConditionExpression, new("")))
	if err != nil {
		return keys, err
	}
	if err := in.check(slices.Concat(parsed.placeholders, usedByFilter)); err != nil {
		return keys, err
	}
	terms := []*condition{parsed.tree}
	if parsed.tree.operator == "AND" {
		terms = parsed.tree.parts
	}
	var seen []string
	for _, term := range terms {
		name, value, err := in.keyTerm(term, t, v)
		if err != nil {
			return keys, err
		}
		if slices.Contains(seen, name) {
			return keys, invalid("KeyConditionExpressions must only contain one condition per key")
		}
		seen = append(seen, name)
		if name != v.keyNames[0] {
			if err := keys.narrow(term.operator, value); err != nil {
				return keys, err
			}
		} else if term.operator == "=" {
			keys.hash = value.sortable()
		}
	}
	if keys.hash == "" {
		return keys, invalid("Query condition missed key schema element: %s", v.keyNames[0])
	}
	return keys, nil
}

// keyTerm returns the key that a term is about and the value it is compared with.
func (in *queryInput) keyTerm(term *condition, t *table, v *view) (string, attribute, error) {
	comparesWithValue := len(term.operands) == 2 && term.operands[1].isValue()
	if !comparesWithValue || !slices.Contains(v.keyNames, in.name(term.operands[0])) {
		return "", attribute{}, invalid("Query key condition not supported")
	}
	name := in.name(term.operands[0])
	value := in.value(term.operands[1], nil)
	return name, value, t.checkKeys(v, attributes{name: value})
}

// narrow applies a condition on the range key.
func (s *span) narrow(operator string, value attribute) error {
	first := value.sortable()
	justAfter := first + "\x00"
	switch {
	case operator == "=":
		s.low = first
		s.high = justAfter
	case operator == "<":
		s.high = first
	case operator == "<=":
		s.high = justAfter
	case operator == ">":
		s.low = justAfter
	case operator == ">=":
		s.low = first
	case operator == "begins_with" && value.N == nil:
		s.low = first
		s.high = afterPrefix(first)
	default:
		return invalid("Query key condition not supported: %s", operator)
	}
	return nil
}

// afterPrefix returns the least string above all that start with a sortable key.
func afterPrefix(prefix string) string {
	bound := []byte(prefix)
	for bound[len(bound)-1] == 0xff {
		bound = bound[:len(bound)-1]
	}
	bound[len(bound)-1]++
	return string(bound)
}
