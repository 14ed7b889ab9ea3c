package requestfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// decodeText returns a file's text as UTF-8 without a byte-order mark. It
// refuses what other decoders would replace, since that would change a value.
func decodeText(data []byte) ([]byte, error) {
	text := data
	if order := utf16Order(data); order != nil {
		var err error
		if text, err = decodeUTF16(data, order); err != nil {
			return nil, err
		}
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not UTF-8 or UTF-16 text")
	}
	for i, line := range bytes.Split(text, newline) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}

// utf16Order returns nil unless the data is UTF-16. Without a byte-order mark it
// tells by the first character, which in a request is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func decodeUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	broken := errors.New("the file starts as UTF-16 but is not valid UTF-16; save it as UTF-8")
	if len(data)%2 != 0 {
		return nil, broken
	}
	text := make([]byte, 0, len(data)/2)
	for ; len(data) > 0; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if data = data[2:]; len(data) == 0 {
				return nil, broken
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == utf8.RuneError {
				return nil, broken
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text, nil
}
