package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

type nodeKind uint8

const (
	nullNode nodeKind = iota
	boolNode
	numberNode
	stringNode
	arrayNode
	objectNode
)

// node is a JSON value as it was written. Unlike a decoded map, it keeps
// duplicate keys, their order and the spelling of numbers.
type node struct {
	kind nodeKind
	text string
	// members holds an object's members, or an array's items without keys.
	members []member
}

type member struct {
	key   string
	value *node
}

func (n *node) scalar() bool {
	return n.kind == boolNode || n.kind == numberNode || n.kind == stringNode
}

// given reports whether the value is there and neither null nor empty.
func (n *node) given() bool { return n != nil && (n.text != "" || len(n.members) > 0) }

// member returns the value of the first key that folds to the given one.
func (n *node) member(folded string) *node {
	if n == nil || n.kind != objectNode {
		return nil
	}
	for _, m := range n.members {
		if fold(m.key) == folded {
			return m.value
		}
	}
	return nil
}

func (n *node) occurrences(folded string) int {
	count := 0
	for _, m := range n.members {
		if fold(m.key) == folded {
			count++
		}
	}
	return count
}

// fold makes taskDefinition, TaskDefinition and task_definition one key.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '_' || r == '-':
			return -1
		case 'A' <= r && r <= 'Z':
			return r + 'a' - 'A'
		}
		return r
	}, key)
}

var (
	byteOrderMark = []byte("\xef\xbb\xbf")
	errTooDeep    = fmt.Errorf("the body is more than %d levels deep", MaxDepth)
)

// readTree reads a body. With an error it returns what can still be read of the
// top level, so that the refusal can reach the sender.
func readTree(body []byte) (*node, error) {
	size := len(body)
	body = bytes.TrimPrefix(body, byteOrderMark)
	switch {
	case size > MaxBodyBytes:
		return readTopLevel(body), fmt.Errorf("the body has %d bytes; the limit is %d (256 KiB)", size, MaxBodyBytes)
	case !utf8.Valid(body):
		return readTopLevel(body), errors.New("the body is not UTF-8 text")
	case !json.Valid(body):
		return readTopLevel(body), SyntaxError(body, 1, 1)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	root, err := readValue(decoder, MaxDepth)
	if err != nil {
		return readTopLevel(body), err
	}
	return root, nil
}

func readValue(decoder *json.Decoder, levelsLeft int) (*node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch value := token.(type) {
	case nil:
		return &node{}, nil
	case bool:
		return &node{kind: boolNode, text: strconv.FormatBool(value)}, nil
	case json.Number:
		return &node{kind: numberNode, text: string(value)}, nil
	case string:
		return &node{kind: stringNode, text: value}, nil
	}
	if levelsLeft == 0 {
		return nil, errTooDeep
	}
	container := &node{kind: arrayNode}
	if token == json.Delim('{') {
		container.kind = objectNode
	}
	for decoder.More() {
		var m member
		if container.kind == objectNode {
			key, err := decoder.Token()
			if err != nil {
				return nil, err
			}
			m.key, _ = key.(string)
		}
		m.value, err = readValue(decoder, levelsLeft-1)
		if err != nil {
			return nil, err
		}
		container.members = append(container.members, m)
	}
	_, err = decoder.Token()
	return container, err
}

// readTopLevel returns the text members of an object, up to its first mistake.
func readTopLevel(body []byte) *node {
	const (
		largestSQSMessage = 1 << 20
		mostMembers       = 200
	)
	root := &node{kind: objectNode}
	body = body[:min(len(body), largestSQSMessage)]
	decoder := json.NewDecoder(bytes.NewReader(body))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return root
	}
	for range mostMembers {
		token, _ := decoder.Token()
		key, isKey := token.(string)
		if !isKey {
			break
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			break
		}
		root.members = append(root.members, member{key: key, value: textOrNull(raw)})
	}
	return root
}

func textOrNull(raw json.RawMessage) *node {
	if raw[0] != '"' || !utf8.Valid(raw) {
		return &node{}
	}
	var text string
	if err := json.Unmarshal(raw, &text); err != nil {
		return &node{}
	}
	return &node{kind: stringNode, text: text}
}

// SyntaxError says where a body that is not JSON breaks, given the line and column
// at which it starts. It leaves out encoding/json's message, which quotes the body.
func SyntaxError(body []byte, line, column int) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return errors.New("the body is empty; send a JSON object")
	}
	err := json.Unmarshal(body, new(json.RawMessage))
	syntax, found := errors.AsType[*json.SyntaxError](err)
	if !found {
		return errors.New("the body is not valid JSON")
	}
	offset := int(syntax.Offset) - 1
	hint := "check the quotes, commas and brackets"
	message := syntax.Error()
	switch {
	case strings.Contains(message, "exceeded max depth"):
		return errTooDeep
	case strings.Contains(message, "unexpected end"):
		offset = len(body)
		hint = "it ends too soon"
	case strings.Contains(message, "after top-level value"):
		hint = "something follows the first value; send one request a message"
	case strings.Contains(message, "in string"):
		hint = "a line break, tab or backslash in text must be escaped"
	case bytes.HasPrefix(body[max(offset-1, 0):], []byte("{{")), bytes.HasPrefix(body[offset:], []byte("${")):
		hint = "it " + errTemplate.Error()
	case body[offset] == '\'':
		hint = "text takes double quotes; in Python, use json.dumps"
	}
	for _, r := range string(body[:offset]) {
		column++
		if r == '\n' {
			line++
			column = 1
		}
	}
	return fmt.Errorf("the body is not valid JSON at line %d, column %d: %s", line, column, hint)
}
