package requestfile

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/request"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// outcomes returns where each request of a file is, and what Parse makes of it.
func outcomes(t *testing.T, content string) []string {
	t.Helper()
	documents, err := Read("f", []byte(content))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, document := range documents {
		if message, err := request.Parse(document.Body); err != nil {
			lines = append(lines, fmt.Sprintf("%s %v", document.Where, err))
		} else {
			lines = append(lines, fmt.Sprintf("%s %s", document.Where, message.Request.JSON()))
		}
	}
	return lines
}

func TestFormats(t *testing.T) {
	const a, b = `{"image":"a"}`, `{"image":"b"}`
	for name, c := range map[string]struct {
		content string
		want    []string
	}{
		"JSON":              {"\n{\n \"image\": \"a\"\n}\n", []string{"f " + a}},
		"JSON Lines":        {a + "\r\n\r\n" + b + "\r\n", []string{"f:1 " + a, "f:3 " + b}},
		"a series":          {"{\n\"image\": \"a\"}\n{\n\"image\": \"b\"}", []string{"f:1 " + a, "f:3 " + b}},
		"an array":          {"[\n " + a + ",\n " + b + "\n]", []string{"f:2 " + a, "f:3 " + b}},
		"a one-line array":  {"[" + a + "," + b + "]", []string{"f:1 (request 1) " + a, "f:1 (request 2) " + b}},
		"YAML documents":    {"# runs\n---\nimage: a\n---\n---\r\nimage: b\r\n", []string{"f:3 " + a, "f:6 " + b}},
		"a YAML list":       {"- image: a\n- image: b\n", []string{"f:1 " + a, "f:2 " + b}},
		"flow YAML":         {"{image: a}", []string{"f " + a}},
		"a duplicate":       {"image: a\nimage: b\n", []string{"f image: duplicate key"}},
		"a duplicate in <<": {"<<: {image: a, image: b}\n", []string{"f image: duplicate key"}},
		"a broken line": {a + "\n{\"image\"\n" + b, []string{
			"f:1 " + a, "f:2 the body is not valid JSON at line 1, column 9: it ends too soon", "f:3 " + b,
		}},
		"merges": {"- &first {image: a, cpu: 512}\n- <<: [*first, {cpu: 1024, retries: 1}]\n  image: b\n", []string{
			`f:1 {"cpu":512,"image":"a"}`, `f:2 {"cpu":512,"image":"b","retries":1}`,
		}},
		"YAML scalars": {
			"id: 007\nimage: a\ncount: 010\nenableExecuteCommand: yes\ncluster: ~\ncommand: [on, 007, 1.10, 2026-01-02, 0x1F, 1e3, True, 12:30, .inf, 'null', \"<\\t\"]\n",
			[]string{`f {"command":["on","007","1.10","2026-01-02","0x1F","1e3","True","12:30",".inf","null","<\t"],"count":10,"enableExecuteCommand":true,"id":"007","image":"a"}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, outcomes(t, c.content)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEncodings(t *testing.T) {
	want := []string{`f {"image":"a","name":"é🚀"}`}
	for _, text := range []string{`{"image": "a", "name": "é🚀"}`, "image: a\r\nname: é🚀\r\n"} {
		for _, mark := range []string{"", "\ufeff"} {
			for _, content := range []string{mark + text, inUTF16(mark+text, binary.LittleEndian), inUTF16(mark+text, binary.BigEndian)} {
				if diff := cmp.Diff(want, outcomes(t, content)); diff != "" {
					t.Errorf("%q: %s", content, diff)
				}
			}
		}
	}
}

// doubling returns YAML in which each of 25 anchors uses the one before it twice.
func doubling(first, format string) string {
	text := "a0: &a0 " + first + "\n"
	for i := 1; i < 25; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d "+format+"\n", i, i-1)
	}
	return text
}

func TestErrors(t *testing.T) {
	for _, c := range [][2]string{
		{"", "holds no request"},
		{"# nothing\n", "holds no request"},
		{"[]", "holds no request"},
		{"image: a\nname: caf\xe9\n", "line 2 is not valid UTF-8"},
		{"\xff\xfe{\x00\x00\xd8}\x00", "not valid UTF-16"},
		{"\xff\xfe{\x00}", "not valid UTF-16"},
		{"\xff\xfe\x00\x00{\x00\x00\x00", "not UTF-8 or UTF-16 text"},
		{"{\n\"image\": \"a\"\n}\n{\n  \"image\": \"b\",\n}", "not valid JSON at line 6, column 1"},
		{"[\n{\"image\": \"a\"}\n{\"image\": \"b\"}]", "not valid JSON at line 3, column 1"},
		{`[{"image": "a"}`, "ends too soon"},
		{`{'image': 'a', 'name': None}`, "use json.dumps"},
		{"image: a\n  name: b\n", "not valid YAML: line 2"},
		{"```json\n{}\n```\n", "line 1 is a Markdown fence"},
		{"// nightly\n{\n  \"image\": \"a\"\n}\n", "line 1 is a comment"},
		{"env:\n\tA: b\n", "line 2 is indented with a tab"},
		{"id:\u00a0a\nimage: b\n", "line 1 has a no-break space"},
		{"env:\n  A: *hunter2\n", "an alias has no anchor"},
		{"env:\n  A: !hunter2\n", "line 2: YAML tags are not supported"},
		{"name: {{ name }}\n", "line 1: a key must be text"},
		{"<<: text\n", "<< takes a mapping"},
		{"a: &a [*a]\n", "refers to itself"},
		{"a: &a {<<: *a}\n", "refers to itself"},
		{doubling("[x]", "[*a%[2]d, *a%[2]d]"), "larger than 256 KiB"},
		{doubling("{}", "{<<: [*a%[2]d, *a%[2]d]}"), "larger than 256 KiB"},
		{"- &a {image: " + strings.Repeat("x", 200_000) + "}\n" + strings.Repeat("- *a\n", 10_000), "aliases add more than 32 MiB"},
	} {
		content, want := c[0], c[1]
		_, err := Read("f", []byte(content))
		if err == nil || !strings.HasPrefix(err.Error(), "f: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %s", content, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"- &a {image: a}\n- <<: *a\n", "[{}]\n{}", "\xff\xfe{\x00}\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if documents, err := Read("f", data); (err == nil) == (len(documents) == 0) {
			t.Errorf("got %d documents and the error %v", len(documents), err)
		}
	})
}
