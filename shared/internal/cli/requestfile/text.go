package requestfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	newline         = []byte("\n")
	errFileTooLarge = fmt.Errorf(`the file is larger than %d MiB; split it, or send an array with "count"`, maxFileBytes>>20)
)

// textReader reads a file as UTF-8. It refuses what is not text instead of
// replacing it, since that would change a value.
type textReader struct {
	decoded io.Reader
	size    int
	lines   int
	// err is kept because the YAML library does not pass on a reader's error.
	err error
}

// newTextReader tells UTF-16 by its byte-order mark, or else by the first
// character, which in a request is ASCII.
func newTextReader(file io.Reader) *textReader {
	if stored, is := file.(fs.File); is {
		if info, err := stored.Stat(); err == nil && info.Size() > maxFileBytes {
			return &textReader{err: errFileTooLarge}
		}
	}
	raw := bufio.NewReader(file)
	start, _ := raw.Peek(2)
	return &textReader{decoded: transform.NewReader(raw, decoderFor(start))}
}

func decoderFor(start []byte) transform.Transformer {
	switch {
	case len(start) < 2:
		return encoding.UTF8Validator
	case string(start) == "\xff\xfe", start[0] != 0 && start[1] == 0:
		return strictUTF16{Encoding: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	case string(start) == "\xfe\xff", start[0] == 0 && start[1] != 0:
		return strictUTF16{Encoding: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	}
	return encoding.UTF8Validator
}

func (t *textReader) Read(p []byte) (int, error) {
	if t.err != nil {
		return 0, t.err
	}
	n, err := t.decoded.Read(p)
	t.size += n
	t.lines += bytes.Count(p[:n], newline)
	switch {
	case bytes.IndexByte(p[:n], 0) >= 0:
		n = 0
		err = errors.New("the file is not UTF-8 or UTF-16 text")
	case errors.Is(err, encoding.ErrInvalidUTF8):
		err = fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", t.lines+1)
	case t.size > maxFileBytes:
		err = errFileTooLarge
	}
	if !errors.Is(err, io.EOF) {
		t.err = err
	}
	return n, err
}

// strictUTF16 fails where the library's decoder has put U+FFFD for broken input,
// which shows when the text is encoded again.
type strictUTF16 struct {
	encoding.Encoding
	transform.NopResetter
}

func (s strictUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = s.NewDecoder().Transform(dst, src, atEOF)
	if again, _ := s.NewEncoder().Bytes(dst[:written]); !bytes.Equal(again, src[:read]) {
		return 0, 0, errors.New("the file starts as UTF-16 but is not valid UTF-16; save it as UTF-8")
	}
	return written, read, err
}
