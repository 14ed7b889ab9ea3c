package requestfile

import (
	"slices"
	"strings"
	"testing"
)

func TestItemsAreLinesAsWritten(t *testing.T) {
	want := []string{` a "b" `, "#é,${X}"}
	for _, file := range []string{
		" a \"b\" \n#é,${X}", "\ufeff a \"b\" \r\n\r\n \t\r\n#é,${X}\r\n", " a \"b\" \r#é,${X}\r",
		"\xff\xfe \x00a\x00 \x00\"\x00b\x00\"\x00 \x00\n\x00#\x00\xe9\x00,\x00$\x00{\x00X\x00}\x00",
	} {
		if got, err := readItems(strings.NewReader(file)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
	for file, want := range map[string]string{
		"\n\n": "has no item", "a\n\xe9\n": "line 2 is not valid UTF-8", strings.Repeat("a\n", 100_001): "line 100001 is past",
		"a\n" + strings.Repeat("x", 5000): "line 2 has more than 4096 bytes", "a\n" + strings.Repeat("x", 1<<20): "line 2 has more than 4096 bytes",
	} {
		if _, err := readItems(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %s", file, err, want)
		}
	}
}
