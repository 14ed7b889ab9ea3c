package localdynamo

import (
	"maps"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

// bindings are the placeholders of a request's expressions.
type bindings struct {
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues attributes
}

// check insists, as DynamoDB does, that the placeholders defined are exactly those used.
func (b *bindings) check(used []string) error {
	names := b.ExpressionAttributeNames
	values := b.ExpressionAttributeValues
	if givenEmpty(names) || givenEmpty(values) {
		return invalid("ExpressionAttributeNames and ExpressionAttributeValues must not be empty")
	}
	for _, placeholder := range used {
		if names[placeholder] == "" && values[placeholder].kind() == kindAbsent {
			return invalid("A placeholder used in an expression is not defined: %s", placeholder)
		}
	}
	unused := slices.Concat(unusedKeys(names, used), unusedKeys(values, used))
	if len(unused) > 0 {
		slices.Sort(unused)
		return invalid("Placeholders unused in expressions: keys: {%s}", strings.Join(unused, ", "))
	}
	return values.validate()
}

func givenEmpty[V any](defined map[string]V) bool { return defined != nil && len(defined) == 0 }

func unusedKeys[V any](defined map[string]V, used []string) []string {
	var unused []string
	for placeholder := range defined {
		if !slices.Contains(used, placeholder) {
			unused = append(unused, placeholder)
		}
	}
	return unused
}

func (b *bindings) name(o operand) string {
	if o[0] == '#' {
		return b.ExpressionAttributeNames[string(o)]
	}
	return string(o)
}

func (b *bindings) value(o operand, item attributes) attribute {
	if o.isValue() {
		return b.ExpressionAttributeValues[string(o)]
	}
	return item[b.name(o)]
}

func (b *bindings) holds(c *condition, item attributes) bool {
	switch c.operator {
	case "AND":
		return !slices.ContainsFunc(c.parts, func(part *condition) bool { return !b.holds(part, item) })
	case "OR":
		return slices.ContainsFunc(c.parts, func(part *condition) bool { return b.holds(part, item) })
	case "NOT":
		return !b.holds(c.parts[0], item)
	}
	subject := b.value(c.operands[0], item)
	switch c.operator {
	case "attribute_exists":
		return subject.kind() != kindAbsent
	case "attribute_not_exists":
		return subject.kind() == kindAbsent
	case "contains":
		return subject.contains(b.value(c.operands[1], item))
	}
	return compares(subject, c.operator, b.value(c.operands[1], item))
}

// contains reports whether part is a substring of a string, or a member of a set.
func (a attribute) contains(part attribute) bool {
	if part.S == nil {
		return false
	}
	isSubstring := a.S != nil && strings.Contains(*a.S, *part.S)
	return isSubstring || slices.Contains(a.SS, *part.S)
}

// compares is false for absent attributes and mixed types, except with "<>".
func compares(a attribute, operator string, b attribute) bool {
	order, ordered := a.compare(b)
	switch operator {
	case "=":
		return a.kind() != kindAbsent && a.same(b)
	case "<>":
		return !compares(a, "=", b)
	case "<":
		return ordered && order < 0
	case "<=":
		return ordered && order <= 0
	case ">":
		return ordered && order > 0
	case ">=":
		return ordered && order >= 0
	}
	// What is left is begins_with, which numbers don't have.
	return ordered && a.N == nil && strings.HasPrefix(a.sortable(), b.sortable())
}

// checkTargets refuses an update that changes a key, or one attribute twice.
func (b *bindings) checkTargets(actions []action, keyNames []string) error {
	names := make([]string, 0, len(actions))
	for _, a := range actions {
		name := b.name(a.target)
		if slices.Contains(keyNames, name) {
			return invalid("Cannot update attribute %s. This attribute is part of the key", name)
		}
		if slices.Contains(names, name) {
			return invalid("Two document paths overlap with each other: %s", name)
		}
		names = append(names, name)
	}
	return nil
}

// updated returns a changed copy of an item. Every action reads the original.
func (b *bindings) updated(item attributes, actions []action) (attributes, error) {
	next := maps.Clone(item)
	for _, a := range actions {
		name := b.name(a.target)
		if a.verb == "REMOVE" {
			delete(next, name)
			continue
		}
		value, err := b.result(a, item)
		if err != nil {
			return nil, err
		}
		next[name] = value
	}
	return next, nil
}

// result returns the value that a SET or an ADD gives its target.
func (b *bindings) result(a action, item attributes) (attribute, error) {
	value := b.value(a.source, item)
	if value.kind() == kindAbsent && a.fallback != "" {
		value = b.value(a.fallback, item)
	}
	if value.kind() == kindAbsent {
		return attribute{}, invalid("The provided expression refers to an attribute that does not exist in the item")
	}
	if a.verb == "SET" {
		return value, nil
	}
	if !a.source.isValue() {
		return attribute{}, wrongOperand()
	}
	return item[b.name(a.target)].plus(value)
}

// plus is ADD: the sum of numbers or the union of sets. The first may be absent.
func (a attribute) plus(b attribute) (attribute, error) {
	switch {
	case b.N == nil && b.SS == nil:
		return a, wrongOperand()
	case a.kind() != kindAbsent && a.kind() != b.kind():
		return a, wrongOperand()
	case b.SS != nil:
		return attribute{SS: distinct(a.SS, b.SS)}, nil
	case a.N == nil:
		return b, nil
	}
	sum := *a.N + *b.N
	overflowed := (sum < *a.N) != (*b.N < 0)
	if overflowed {
		return a, wire.Unsupported("numbers beyond 64 bits")
	}
	return attribute{N: &sum}, nil
}

func wrongOperand() error {
	return invalid("An operand in the update expression has an incorrect data type")
}
