package requestfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"ecsq/shared/internal/core/request"
)

// splitJSON reads a series of values, of which arrays stand for their items.
// The head is the start of the text.
func splitJSON(text io.Reader, head []byte, found emit) error {
	in := &jsonInput{text: text, line: 1, column: 1}
	err := in.readValues(found)
	if !isBrokenJSON(err) {
		return err
	}
	if isJSONLines(head) {
		// One broken line is that request's problem, not the file's.
		rest := io.MultiReader(bytes.NewReader(in.pending), text)
		return splitLines(rest, in.line, found)
	}
	broken := append([]byte(in.context), in.pending...)
	return request.SyntaxError(broken, in.line, in.column-len(in.context))
}

func isBrokenJSON(err error) bool {
	_, isSyntax := errors.AsType[*json.SyntaxError](err)
	return isSyntax || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// The values of jsonInput.context.
const (
	atTopLevel = ""
	afterItem  = `[""`
)

// jsonInput feeds a json.Decoder. It keeps the text after the last good value,
// to bound the size of the next one and to say where it breaks.
type jsonInput struct {
	text    io.Reader
	pending []byte
	// offset, line and column say where pending starts.
	offset       int64
	line, column int
	// context is JSON that leaves a parser in the state it has at that place.
	context string
}

func (in *jsonInput) Read(p []byte) (int, error) {
	if len(in.pending) > maxWrittenBytes {
		blank := len(in.pending) - len(bytes.TrimLeft(in.pending, ", \t\r\n"))
		return 0, tooLong(in.line + bytes.Count(in.pending[:blank], newline))
	}
	n, err := in.text.Read(p)
	in.pending = append(in.pending, p[:n]...)
	return n, err
}

// advance drops the pending text before an offset.
func (in *jsonInput) advance(offset int64, context string) {
	done := in.pending[:offset-in.offset]
	if last := bytes.LastIndexByte(done, '\n'); last >= 0 {
		in.line += bytes.Count(done, newline)
		in.column = 1 + utf8.RuneCount(done[last+1:])
	} else {
		in.column += utf8.RuneCount(done)
	}
	in.pending = in.pending[len(done):]
	in.offset = offset
	in.context = context
}

func (in *jsonInput) readValues(found emit) error {
	decoder := json.NewDecoder(in)
	for decoder.More() {
		var err error
		next := in.pending[decoder.InputOffset()-in.offset]
		if next == '[' {
			err = in.readArray(decoder, found)
		} else {
			err = in.readValue(decoder, atTopLevel, found)
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (in *jsonInput) readArray(decoder *json.Decoder, found emit) error {
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		if err := in.readValue(decoder, afterItem, found); err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	in.advance(decoder.InputOffset(), atTopLevel)
	return nil
}

func (in *jsonInput) readValue(decoder *json.Decoder, context string, found emit) error {
	var body json.RawMessage
	if err := decoder.Decode(&body); err != nil {
		return err
	}
	in.advance(decoder.InputOffset(), context)
	firstLine := in.line - bytes.Count(body, newline)
	return found(firstLine, body)
}

// isJSONLines reports whether a text has several lines, and each opens an object.
func isJSONLines(text []byte) bool {
	objects := 0
	for line := range bytes.Lines(text) {
		if line[0] == '{' {
			objects++
		} else if len(bytes.TrimSpace(line)) > 0 {
			return false
		}
	}
	return objects > 1
}

func splitLines(text io.Reader, line int, found emit) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxWrittenBytes)
	for ; lines.Scan(); line++ {
		if body := bytes.TrimSpace(lines.Bytes()); len(body) > 0 {
			if err := found(line, bytes.Clone(body)); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLong(line)
	}
	return lines.Err()
}
