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
	// A message is passed on only when the next is found, because its Where
	// depends on whether it is alone in the file, or on its line.
	var held []byte
	var count, heldLine, lineBefore int
	release := func(nextLine int) bool {
		where := fmt.Sprintf("%s:%d", name, heldLine)
		if heldLine == lineBefore || heldLine == nextLine {
			where += fmt.Sprintf(" (request %d)", count)
		} else if count == 1 && nextLine == 0 {
			where = name
		}
		return visit(Document{Where: where, Body: held})
	}
	text := newTextReader(file)
	err := split(text, func(line int, body []byte) error {
		if count > 0 && !release(line) {
			return errStopped
		}
		count++
		held, heldLine, lineBefore = body, line, heldLine
		return nil
	})
	if errors.Is(err, errStopped) || (count > 0 && !release(0)) {
		return nil
	}
	if err = cmp.Or(text.err, err); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if count == 0 {
		return fmt.Errorf("%s: the file holds no request", name)
	}
	return nil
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
