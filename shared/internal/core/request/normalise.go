package request

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A normalised value is an object, a []any, a string, a choice, an int, a bool,
// a span, a ranges or a []string of items. It is nil if it is unset or at fault.
type (
	object = map[string]any
	// choice is an enum's value. It has a type of its own because the AWS CLI's
	// skeletons come with enums filled in, so one is no sign of a real value.
	choice string
)

func (p *parser) normalise(n *node, s *shape, path string) any {
	if s.kind == itemsKind && (n.given() || n.kind == arrayNode) {
		return p.itemList(n, path)
	}
	if s.kind == dependencyKind {
		return p.dependency(n, s, path)
	}
	if !n.given() {
		return nil
	}
	switch s.kind {
	case structKind:
		return p.structure(n, s, path)
	case listKind:
		return p.list(n, s, path)
	case mapKind:
		return p.textMap(n, path)
	case pairsKind:
		return p.pairs(n, s, path)
	case definitionKind:
		return p.definition(n, s, path)
	}
	value, err := leaf(n, s)
	if p.refuses(err) {
		p.add(path, "%v", cmp.Or(checkFilledIn(n.text), err))
		return nil
	}
	return value
}

func (p *parser) structure(n *node, s *shape, path string) any {
	if n.kind != objectNode {
		p.add(path, "must be an object")
		return nil
	}
	result := object{}
	faultsBefore := p.faults
	var seen []string
	// excused are the fields that were given but could not be read, and so are not missing.
	var excused []string
	for _, m := range n.members {
		f, known := s.lookUp(m.key)
		switch {
		case !known:
			excused = append(excused, p.unknownKey(s, path, m.key)...)
		case slices.Contains(seen, f.name):
			p.add(join(path, f.name), "duplicate key")
		case f.shape == nil:
			seen = append(seen, f.name)
		default:
			seen = append(seen, f.name)
			faults := p.faults
			value := p.normalise(m.value, f.shape, join(path, f.name))
			if value != nil {
				result[f.name] = value
			}
			if p.faults > faults {
				excused = append(excused, f.name)
			}
		}
	}
	for _, name := range excused {
		p.markBroken(name)
	}
	if p.faults == faultsBefore && isPlaceholder(n, s, result) {
		return nil
	}
	for _, name := range s.needs {
		if lacks(result, name) && !slices.Contains(excused, name) {
			p.add(join(path, name), "is required")
		}
	}
	if result["value"] != nil && result["sharingStrategy"] != nil && p.refuses(errValueAndSharing) {
		p.add(path, "%v", errValueAndSharing)
	}
	return result
}

// isPlaceholder reports whether a structure is empty, or holds only what
// --generate-cli-skeleton puts there.
func isPlaceholder(n *node, s *shape, value object) bool {
	if len(value) == 0 {
		return true
	}
	if s.own || filledIn(value) {
		return false
	}
	blank := func(key string) bool {
		m := n.member(key)
		return m != nil && m.kind == stringNode && m.text == ""
	}
	// {"type": "distinctInstance"} and {"type": "random"} are complete, so only
	// the blank that a skeleton leaves beside them gives them away.
	if blank("expression") || blank("field") {
		return true
	}
	incomplete := slices.ContainsFunc(s.needs, func(name string) bool { return lacks(value, name) })
	return incomplete || s.name == "PortMapping"
}

func filledIn(value any) bool {
	switch v := value.(type) {
	case choice, bool:
		return false
	case int:
		return v != 0
	case []any:
		return slices.ContainsFunc(v, filledIn)
	case object:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), filledIn)
	}
	return true
}

func (p *parser) list(n *node, s *shape, path string) any {
	switch {
	case n.kind != arrayNode && s.isArgv:
		p.add(path, `must be a list of arguments; for a shell line, write ["sh", "-c", "LINE"]`)
		return nil
	case n.kind != arrayNode:
		p.add(path, "must be a list")
		return nil
	case s.max > 0 && len(n.members) > s.max:
		p.add(path, "has %d entries; the limit is %d", len(n.members), s.max)
		return nil
	case !s.keepZero && !slices.ContainsFunc(n.members, func(m member) bool { return m.value.given() }):
		return nil
	}
	var items []any
	for i, m := range n.members {
		if p.problems.full() {
			break
		}
		value := p.normalise(m.value, s.item, itemPath(path, i))
		switch {
		case value != nil:
			items = append(items, value)
		case s.isArgv && m.value.kind == stringNode:
			items = append(items, "")
		case s.isArgv && !m.value.given():
			// Dropping it would shift the arguments that follow.
			p.add(itemPath(path, i), "must be text")
		}
	}
	if len(items) == 0 {
		return nil
	}
	if s.isSet {
		slices.SortFunc(items, func(a, b any) int { return cmp.Compare(asString(a), asString(b)) })
		items = slices.CompactFunc(items, func(a, b any) bool { return asString(a) == asString(b) })
	}
	return items
}

func asString(value any) string {
	if s, isString := value.(string); isString {
		return s
	}
	return fmt.Sprint(value)
}

// textMap reads a map whose keys are the sender's own, such as dockerLabels.
func (p *parser) textMap(n *node, path string) any {
	if n.kind != objectNode {
		p.add(path, "must be an object of text values")
		return nil
	}
	result := object{}
	p.eachEntry(n, path, func(key string, value *node, entryPath string) {
		if slices.Contains(resourceOptions, key) && p.refuses(checkFilledIn(value.text)) {
			p.add(entryPath, "%v", errTemplate)
		}
		if placeholder := key == "KeyName" && value.text == ""; !placeholder {
			result[key] = value.text
		}
	})
	if len(result) == 0 {
		return nil
	}
	return result
}

// eachEntry visits the members of a sender's map that are text and not null.
func (p *parser) eachEntry(n *node, path string, visit func(key string, value *node, path string)) {
	seen := map[string]bool{}
	for _, m := range n.members {
		entryPath := childPath(path, m.key)
		switch {
		case seen[m.key]:
			p.add(entryPath, "duplicate key")
		case isStatesPath(m):
			p.add(entryPath, unfilledPath)
		case m.value.scalar():
			visit(m.key, m.value, entryPath)
		case len(m.value.members) == 1 && m.value.members[0].key == "hidden":
			p.add(entryPath, "was hidden by `ecsq status --request`; add --show-env to that")
		case m.value.member("valuefrom") != nil:
			p.add(entryPath, `must be text; a "valueFrom" goes in "secrets", as "NAME": "ARN"`)
		case m.value.kind != nullNode:
			p.add(entryPath, "must be text; encode a list or an object as a string")
		}
		seen[m.key] = true
	}
}

// isStatesPath reports whether a member is a path or a function that Step Functions fills in.
func isStatesPath(m member) bool {
	if !strings.HasSuffix(m.key, ".$") {
		return false
	}
	return strings.HasPrefix(m.value.text, "$") || strings.HasPrefix(m.value.text, "States.")
}

// pairs reads tags, variables or secrets, from a list or a map.
func (p *parser) pairs(n *node, s *shape, path string) any {
	var entries object
	switch n.kind {
	case objectNode:
		entries = p.pairsFromMap(n, s, path)
	case arrayNode:
		entries = p.pairsFromList(n, s, path)
	default:
		p.add(path, "must be an object, or a list of objects with %q and %q", s.pairKey, s.pairValue)
	}
	if len(entries) == 0 {
		return nil
	}
	if s.asMap {
		return entries
	}
	return pairList(entries, s.pairKey, s.pairValue)
}

func pairList(entries object, keyName, valueName string) []any {
	list := make([]any, 0, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, object{keyName: key, valueName: entries[key]})
	}
	return list
}

func (p *parser) pairsFromMap(n *node, s *shape, path string) object {
	entries := object{}
	checkKey := s.item.get(s.pairKey).check
	checkValue := s.item.get(s.pairValue).check
	valueNeeded := slices.Contains(s.item.needs, s.pairValue)
	p.eachEntry(n, path, func(key string, value *node, entryPath string) {
		if key == "" && value.text == "" {
			return
		}
		err := checkKey(key)
		if err == nil && checkValue != nil {
			err = checkValue(value.text)
		}
		switch {
		case p.refuses(err):
			p.add(entryPath, "%v", err)
		case valueNeeded && value.text == "":
			p.add(entryPath, "must not be empty")
		default:
			entries[key] = value.text
		}
	})
	return entries
}

func (p *parser) pairsFromList(n *node, s *shape, path string) object {
	entries := object{}
	for i, m := range n.members {
		item, _ := p.normalise(m.value, s.item, itemPath(path, i)).(object)
		key, named := item[s.pairKey].(string)
		value, _ := item[s.pairValue].(string)
		written := m.value.member(fold(s.pairValue))
		hasValue := written != nil && written.scalar()
		// A tag may have no value; a variable with none is unset, not empty.
		if !named || (!hasValue && s.item.name != "Tag") {
			continue
		}
		if earlier, repeated := entries[key]; repeated && earlier != value {
			p.add(itemPath(path, i), "duplicate %s %s, with another value", s.pairKey, Quote(key))
		}
		entries[key] = value
	}
	return entries
}

// definition reads a task definition's name, or a whole definition.
func (p *parser) definition(n *node, s *shape, path string) any {
	if n.scalar() {
		return p.normalise(n, text(checkDefinitionName), path)
	}
	if n.kind != objectNode {
		p.add(path, "must be a name, an ARN or a whole task definition")
		return nil
	}
	described := n.member("taskdefinition")
	if described == nil {
		return p.normalise(n, s.item, path)
	}
	for _, m := range n.members {
		if !slices.Contains(describedKeys, fold(m.key)) {
			p.add(childPath(path, m.key), "unknown key; beside a described definition it would have no effect")
		}
	}
	if n.occurrences("taskdefinition") > 1 {
		p.add(join(path, "taskDefinition"), "duplicate key")
	}
	return p.normalise(described, s.item, path)
}
