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
	if _, broken := errors.AsType[*json.SyntaxError](err); !broken && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if isJSONLines(head) {
		// One broken line is that request's problem, not the file's.
		return splitLines(io.MultiReader(bytes.NewReader(in.pending), text), in.line, found)
	}
	return request.SyntaxError(append([]byte(in.context), in.pending...), in.line, in.column-len(in.context))
}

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
	in.pending, in.offset, in.context = in.pending[len(done):], offset, context
}

func (in *jsonInput) readValues(found emit) error {
	decoder := json.NewDecoder(in)
	readValue := func(context string) error {
		var body json.RawMessage
		if err := decoder.Decode(&body); err != nil {
			return err
		}
		in.advance(decoder.InputOffset(), context)
		return found(in.line-bytes.Count(body, newline), body)
	}
	for decoder.More() {
		var err error
		if in.pending[decoder.InputOffset()-in.offset] != '[' {
			err = readValue("")
		} else if err = eachItem(decoder, func() error { return readValue(`[""`) }); err == nil {
			in.advance(decoder.InputOffset(), "")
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
