// Package term writes to a terminal or a pipe. Whatever passes through it comes
// out as text: nobody's id, tag or log line can move the cursor or reorder a line.
package term

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isControl reports whether a terminal would obey a character instead of showing it.
func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Text spells out the control characters and invalid bytes of a line, but tabs.
func Text(line string) string {
	var safe strings.Builder
	for len(line) > 0 {
		r, size := utf8.DecodeRuneInString(line)
		invalid := r == utf8.RuneError && size == 1
		control := r != '\t' && isControl(r)
		switch {
		case invalid, control && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, line[0])
		case control:
			fmt.Fprintf(&safe, `\u%04x`, r)
		default:
			safe.WriteRune(r)
		}
		line = line[size:]
	}
	return safe.String()
}

// encodeJSON also escapes the characters that JSON lets stand and terminals obey.
func encodeJSON(value any, indent string) (string, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	var safe strings.Builder
	for _, r := range encoded.String() {
		if r != '\n' && isControl(r) { // a raw newline is the encoder's own
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String(), nil
}
