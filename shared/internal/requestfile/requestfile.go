// Package requestfile reads the files that people keep requests in: JSON, JSON
// arrays, JSON Lines and YAML, in UTF-8 or UTF-16. It is for the command line;
// the functions take JSON only and do not link it.
package requestfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"ecsq/shared/internal/request"
)

// Document is one message of a file.
type Document struct {
	// Where is the file's name, and the line if the file holds several messages.
	Where string
	// Body is for request.Parse, which has the last word on it.
	Body []byte
}

// located is a body and the line on which it starts.
type located struct {
	line int
	body []byte
}

var (
	startsAsJSON = regexp.MustCompile(`^\s*[\[{]`)
	// Only a bare first key makes brackets YAML. Reading broken JSON or a Python
	// dict as YAML would succeed, and turn None into the text "None".
	startsAsFlowYAML = regexp.MustCompile(`^[\s\[]*\{\s*[A-Za-z_$#]`)
)

// Read returns the messages in a file, whose content decides its format. The
// name is used only in Where and in errors.
func Read(name string, data []byte) ([]Document, error) {
	bodies, err := split(data)
	if err == nil && len(bodies) == 0 {
		err = errors.New("the file holds no request")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	documents := make([]Document, len(bodies))
	for i, b := range bodies {
		documents[i] = Document{Where: name, Body: b.body}
		switch {
		case len(bodies) == 1:
		case (i > 0 && bodies[i-1].line == b.line) || (i+1 < len(bodies) && bodies[i+1].line == b.line):
			documents[i].Where = fmt.Sprintf("%s:%d (request %d)", name, b.line, i+1)
		default:
			documents[i].Where = fmt.Sprintf("%s:%d", name, b.line)
		}
	}
	return documents, nil
}

func split(data []byte) ([]located, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	if !startsAsJSON.Match(text) || startsAsFlowYAML.Match(text) {
		return splitYAML(text)
	}
	bodies, err := splitJSON(text)
	if err != nil {
		// One broken line is that request's problem, not the file's.
		if lines := splitLines(text); len(lines) > 1 {
			return lines, nil
		}
	}
	return bodies, err
}

var newline = []byte("\n")

// splitJSON reads a series of values, of which arrays stand for their items.
func splitJSON(text []byte) ([]located, error) {
	var bodies []located
	decoder := json.NewDecoder(bytes.NewReader(text))
	line, counted := 1, 0
	next := func() error {
		var body json.RawMessage
		if err := decoder.Decode(&body); err != nil {
			return err
		}
		start := int(decoder.InputOffset()) - len(body)
		line, counted = line+bytes.Count(text[counted:start], newline), start
		bodies = append(bodies, located{line, body})
		return nil
	}
	for {
		start := int(decoder.InputOffset())
		rest := bytes.TrimLeft(text[start:], " \t\r\n")
		var err error
		switch {
		case len(rest) == 0:
			return bodies, nil
		case rest[0] == '[':
			err = eachItem(decoder, next)
		default:
			err = next()
		}
		if err != nil {
			// With the earlier values blanked, the position is the file's.
			return nil, request.SyntaxError(append(bytes.Map(blank, text[:start]), text[start:]...))
		}
	}
}

func eachItem(decoder *json.Decoder, read func() error) error {
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		err = read()
	}
	if err == nil {
		_, err = decoder.Token()
	}
	return err
}

func blank(r rune) rune {
	if r == '\n' {
		return r
	}
	return ' '
}

// splitLines returns the lines of JSON Lines, and nil for any other text.
func splitLines(text []byte) []located {
	var bodies []located
	for i, line := range bytes.Split(text, newline) {
		if line = bytes.TrimRight(line, " \t\r"); len(line) == 0 {
			continue
		}
		if line[0] != '{' {
			return nil
		}
		bodies = append(bodies, located{i + 1, line})
	}
	return bodies
}
