package requestfile

import (
	"bufio"
	"bytes"
	"errors"
	"sort"
	"strings"
)

// listPartBytes is the size after which a list is cut at its next item.
const listPartBytes = 64 << 10

// documentKind is what a YAML document has at its top level.
type documentKind int

const (
	notYetKnown documentKind = iota
	blockList                // - a
	flowList                 // [a, b]
	notAList
)

// yamlInput feeds the YAML library, which builds a whole document in memory, at
// about 100 times its size, before it returns any of it. So a long list is
// passed on as several documents, each a short list. The library keeps anchors
// from one document to the next.
type yamlInput struct {
	text *bufio.Reader
	out  bytes.Buffer
	// size counts the bytes read.
	size int
	// start and startLine are the size and the line when this document began.
	start, startLine int
	// line counts as the library does, with the addedLines that cuts have made.
	line, column int
	addedLines   []int

	kind      documentKind
	indent    int // of a block list's dashes
	flow      flowState
	inComment bool
	previous  byte
}

var errDocumentTooLong = errors.New("the document is too long")

func (in *yamlInput) Read(p []byte) (int, error) {
	if in.overLimit() {
		return 0, errDocumentTooLong
	}
	for in.out.Len() < len(p) {
		c, err := in.text.ReadByte()
		if err != nil && in.out.Len() == 0 {
			return 0, err
		}
		if err != nil {
			break
		}
		in.pass(c)
	}
	return in.out.Read(p)
}

func (in *yamlInput) overLimit() bool { return in.size-in.start > maxWrittenBytes }

// fileLine turns one of the library's line numbers into the file's.
func (in *yamlInput) fileLine(line int) int { return line - sort.SearchInts(in.addedLines, line+1) }

// pass copies one byte, with a cut before it if one is due.
func (in *yamlInput) pass(c byte) {
	due := in.size-in.start > listPartBytes
	switch {
	case in.column == 0 && c == '-' && in.nextIs("--"):
		in.kind = notYetKnown
		in.beginDocument()
	case in.kind == blockList && in.column == 0 && due && in.startsItem(c):
		in.cut("---\n", in.line)
	case in.inComment || in.startsComment(c):
		in.inComment = true
	case in.kind == notYetKnown:
		in.findKind(c)
	case in.kind == flowList:
		itemEnds := in.flow.take(c, in.previous)
		if itemEnds && due {
			in.cut("]\n--- ", in.line+1)
			c = '['
		}
	}
	in.out.WriteByte(c)
	in.size++
	in.column++
	if c == '\r' || c == '\n' {
		in.column = 0
		in.inComment = false
		if c == '\r' || in.previous != '\r' {
			in.line++
		}
	}
	in.previous = c
}

func (in *yamlInput) cut(marker string, addedLine int) {
	in.out.WriteString(marker)
	in.addedLines = append(in.addedLines, addedLine)
	in.line++
	in.beginDocument()
}

func (in *yamlInput) beginDocument() {
	in.start = in.size
	in.startLine = in.line
}

// startsComment takes a directive, such as %YAML, for a comment too.
func (in *yamlInput) startsComment(c byte) bool {
	comment := c == '#' && isBlank(in.previous)
	directive := c == '%' && in.column == 0
	return in.flow.quote == 0 && (comment || directive)
}

func (in *yamlInput) findKind(c byte) {
	restOfMarker := c == '-' && in.previous == '-' // of a "---"
	if isBlank(c) || restOfMarker {
		return
	}
	switch {
	case c == '-' && in.nextIs(""):
		in.kind = blockList
		in.indent = in.column
	case c == '[':
		in.kind = flowList
		in.flow = flowState{depth: 1}
	default:
		in.kind = notAList
	}
}

// startsItem reports whether the line that starts with c has the list's dash.
func (in *yamlInput) startsItem(c byte) bool {
	dash := strings.Repeat(" ", in.indent) + "-"
	return c == dash[0] && in.nextIs(dash[1:])
}

// nextIs reports whether the text goes on with a word and then a blank.
func (in *yamlInput) nextIs(word string) bool {
	next, err := in.text.Peek(len(word) + 1)
	return err == nil && string(next[:len(word)]) == word && isBlank(next[len(word)])
}

func isBlank(c byte) bool { return c == 0 || c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// flowState follows the brackets and quotes of a flow list.
type flowState struct {
	depth   int
	quote   byte
	escaped bool
	// In bare text, such as it's, a quotation mark is an ordinary character.
	inBareText bool
	inAnchor   bool // or in a tag; either can stand before quoted text
}

// take follows the next byte, and reports whether it is a comma of the
// outermost list.
func (f *flowState) take(c, previous byte) (itemEnds bool) {
	switch {
	case f.escaped:
		f.escaped = false
	case f.quote != 0:
		f.escaped = f.quote == '"' && c == '\\'
		if c == f.quote {
			f.quote = 0
		}
	case c == '[' || c == '{':
		*f = flowState{depth: f.depth + 1}
	case c == ']' || c == '}':
		*f = flowState{depth: f.depth - 1}
	case c == ',':
		*f = flowState{depth: f.depth}
		return f.depth == 1
	case isBlank(c):
		f.inBareText = f.inBareText && previous != ':'
		f.inAnchor = false
	case f.inBareText || f.inAnchor || c == ':':
		return false // no quoted text can start here
	case c == '"' || c == '\'':
		f.quote = c
	case c == '&' || c == '!':
		f.inAnchor = true
	default:
		f.inBareText = true
	}
	return false
}
