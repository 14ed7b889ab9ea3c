package term

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func piped() (*Printer, *strings.Builder) {
	var out strings.Builder
	return New(&out, func(string) string { return "" }), &out
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"plain\tnaïve 日本 \uFFFD":      "plain\tnaïve 日本 \uFFFD",
		"\x1b]0;title\a\r\n\x7f":      `\x1b]0;title\x07\x0d\x0a\x7f`,
		"\u009b2J \x9b2J":             `\u009b2J \x9b2J`,
		"\u202eabc\u2066\u061c\u2028": `\u202eabc\u2066\u061c\u2028`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestJSONIsSafeAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\u009b\u202e\x7f\n<"
		p, out := piped()
		p.JSON(text)
		var decoded string
		line := strings.TrimSuffix(out.String(), "\n")
		if err := json.Unmarshal([]byte(line), &decoded); err != nil || decoded != text || strings.ContainsFunc(line, isControl) {
			t.Fatalf("printed %q: %v", line, err)
		}
	})
}

func TestTableAlignsByWidth(t *testing.T) {
	rows := [][]Cell{Cells("", "ID", "STATUS", "NOTE"), {{Text: "日本"}, {Text: "OK", Colour: Green}, {Text: "x"}}, Cells("", "a\tb\n", "", "")}
	p, out := piped()
	p.Table(rows)
	if want := "ID        STATUS  NOTE\n日本      OK      x\n" + `a\tb\x0a` + "\n"; out.String() != want {
		t.Errorf("piped:\n%s", out)
	}
	out.Reset()
	p.Coloured = true
	if p.Table(rows); !strings.Contains(out.String(), "日本      \x1b[32mOK\x1b[0m      x\n") {
		t.Errorf("coloured: %q", out)
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	for _, animated := range []bool{false, true} {
		p, out := piped()
		p.Animated = animated
		progress := p.Progress("sending", 10)
		progress.Add(3)
		progress.Clear()
		if strings.Contains(out.String(), "3/10") != animated || !animated && out.Len() > 0 {
			t.Errorf("animated %t: %q", animated, out)
		}
	}
}
