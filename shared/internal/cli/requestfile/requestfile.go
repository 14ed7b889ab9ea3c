// Package requestfile reads the files that people keep requests in: JSON, JSON
// arrays, JSON Lines and YAML, in UTF-8 or UTF-16. It is for the command line;
// the functions take JSON only and do not link it.
package requestfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
)

const (
	maxFileBytes = 256 << 20
	// maxWrittenBytes is how far a reader goes to find the end of one request. It
	// is well above request.MaxBodyBytes, to leave room for YAML's comments.
	maxWrittenBytes = 1 << 20
)

// Document is one message of a file.
type Document struct {
	// Where is the file's name, and the line if the file holds several messages.
	Where string
	// Body is for request.ParseMessage, which has the last word on it.
	Body []byte
}

// emit takes a body and the line on which it starts. An error ends the reading.
type emit func(line int, body []byte) error

var (
	startsAsJSON = regexp.MustCompile(`^\s*[\[{]`)
	// Only a bare first key makes brackets YAML. Reading broken JSON or a Python
	// dict as YAML would succeed, and turn None into the text "None".
	startsAsFlowYAML = regexp.MustCompile(`^[\s\[]*\{\s*[A-Za-z_$#]`)

	errStopped = errors.New("the caller wants no more")
)

// Read passes each message of a file to visit, until that returns false or the
// file breaks. It holds only a small part of the file at a time. The content
// decides the format; the name is used only in Where and in errors.
func Read(name string, file io.Reader, visit func(Document) bool) error {
	held := heldDocument{name: name, visit: visit}
	text := newTextReader(file)
	readErr := split(text, held.replace)
	if errors.Is(readErr, errStopped) {
		return nil
	}
	if err := held.release(noNextLine); errors.Is(err, errStopped) {
		return nil
	}
	if err := cmp.Or(text.err, readErr); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if held.count == 0 {
		return fmt.Errorf("%s: the file holds no request", name)
	}
	return nil
}

// heldDocument keeps each message back until the next is found, because its Where
// depends on whether it is alone in the file, or on its line.
type heldDocument struct {
	name  string
	visit func(Document) bool

	body []byte
	line int
	// lineBefore is where the message before this one started.
	lineBefore int
	// count is how many messages have been found, with this one.
	count int
}

// noNextLine stands for the line of the message after the last.
const noNextLine = 0

// replace releases the held message, and holds another.
func (h *heldDocument) replace(line int, body []byte) error {
	if err := h.release(line); err != nil {
		return err
	}
	h.count++
	h.body = body
	h.lineBefore = h.line
	h.line = line
	return nil
}

// release visits the held message, if any. It returns errStopped if that was enough.
func (h *heldDocument) release(nextLine int) error {
	if h.count == 0 {
		return nil
	}
	more := h.visit(Document{Where: h.where(nextLine), Body: h.body})
	if !more {
		return errStopped
	}
	return nil
}

func (h *heldDocument) where(nextLine int) string {
	switch {
	case h.line == h.lineBefore || h.line == nextLine:
		return fmt.Sprintf("%s:%d (request %d)", h.name, h.line, h.count)
	case h.count == 1 && nextLine == noNextLine:
		return h.name
	}
	return fmt.Sprintf("%s:%d", h.name, h.line)
}

func split(text *textReader, found emit) error {
	head, err := io.ReadAll(io.LimitReader(text, maxWrittenBytes))
	if err != nil {
		return err
	}
	head = bytes.TrimPrefix(head, []byte("\ufeff"))
	whole := io.MultiReader(bytes.NewReader(head), text)
	if !startsAsJSON.Match(head) || startsAsFlowYAML.Match(head) {
		return splitYAML(whole, head, found)
	}
	return splitJSON(whole, head, found)
}

func tooLong(line int) error {
	return fmt.Errorf("line %d: no request ends within %d MiB of here; the limit for one is 256 KiB", line, maxWrittenBytes>>20)
}
