package localdynamo

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// attribute is a value in DynamoDB's JSON form. The zero attribute is an absent one.
type attribute struct {
	S  *string  `json:",omitzero"`
	SS []string `json:",omitzero"`
	N  *int64   `json:",omitzero,string"`
	B  []byte   `json:",omitzero"`
}

// attributes is an item, a key or a request's values. A stored item never
// changes, so indexes and replies can share it.
type attributes map[string]attribute

type kind string

const (
	kindAbsent    kind = ""
	kindString    kind = "S"
	kindStringSet kind = "SS"
	kindNumber    kind = "N"
	kindBinary    kind = "B"
)

func (a attribute) kind() kind {
	switch {
	case a.S != nil:
		return kindString
	case a.SS != nil:
		return kindStringSet
	case a.N != nil:
		return kindNumber
	case a.B != nil:
		return kindBinary
	}
	return kindAbsent
}

// compare orders two attributes, if they have the same type and it has an order.
func (a attribute) compare(b attribute) (order int, ordered bool) {
	switch {
	case a.S != nil && b.S != nil:
		return strings.Compare(*a.S, *b.S), true
	case a.N != nil && b.N != nil:
		return cmp.Compare(*a.N, *b.N), true
	case a.B != nil && b.B != nil:
		return bytes.Compare(a.B, b.B), true
	}
	return 0, false
}

// same reports whether two attributes are equal, or both absent.
func (a attribute) same(b attribute) bool {
	if a.SS != nil {
		return slices.Equal(distinct(a.SS, nil), distinct(b.SS, nil))
	}
	order, _ := a.compare(b)
	return a.kind() == b.kind() && order == 0
}

// signBit is flipped in a sortable number, so that negative numbers come first.
const signBit = 1 << 63

// sortable encodes a key so that text order is DynamoDB's order. The result
// starts with a letter, which leaves room for bounds on both sides.
func (a attribute) sortable() string {
	switch a.kind() {
	case kindString:
		return "S" + *a.S
	case kindNumber:
		return string(binary.BigEndian.AppendUint64([]byte("N"), uint64(*a.N)^signBit))
	case kindBinary:
		return "B" + string(a.B)
	}
	return ""
}

func (a attribute) size() int {
	switch a.kind() {
	case kindString:
		return len(*a.S)
	case kindStringSet:
		return len(strings.Join(a.SS, ""))
	case kindNumber:
		return numberSize(*a.N)
	}
	return len(a.B)
}

// numberSize is one byte, and one for each pair of significant digits.
func numberSize(n int64) int {
	for n != 0 && n%100 == 0 {
		n /= 100
	}
	size := 1
	for ; n != 0; n /= 100 {
		size++
	}
	return size
}

func validSet(members []string) bool {
	return len(members) > 0 && len(distinct(members, nil)) == len(members)
}

func (item attributes) size() int {
	size := 0
	for name, value := range item {
		size += len(name) + value.size()
	}
	return size
}

func (item attributes) validate() error {
	for name, value := range item {
		if name == "" || value.kind() == kindAbsent {
			return invalid("An attribute needs a name and exactly one of the supported datatypes")
		}
		if value.SS != nil && !validSet(value.SS) {
			return invalid("One or more parameter values were invalid: A string set may not be empty or contain duplicates")
		}
	}
	return nil
}

// pick returns those of the named attributes that the item has.
func (item attributes) pick(names []string) attributes {
	picked := make(attributes, len(names))
	for _, name := range names {
		if value, ok := item[name]; ok {
			picked[name] = value
		}
	}
	return picked
}

func (item attributes) same(other attributes) bool {
	return maps.EqualFunc(item, other, attribute.same)
}

func (item attributes) export() Item {
	exported := make(Item, len(item))
	for name, a := range item {
		value := Value{SS: slices.Clone(a.SS), B: slices.Clone(a.B)}
		if a.S != nil {
			value.S = *a.S
		}
		if a.N != nil {
			value.N = *a.N
		}
		exported[name] = value
	}
	return exported
}
