package requestfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/core/request"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func readAll(content string) (documents []Document, err error) {
	err = Read("f", strings.NewReader(content), func(document Document) bool {
		documents = append(documents, document)
		return true
	})
	return documents, err
}

// outcomes returns where each request of a file is, and what Parse makes of it.
func outcomes(t *testing.T, content string) []string {
	t.Helper()
	documents, err := readAll(content)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, document := range documents {
		if req, err := request.ParseRequest(document.Body); err != nil {
			lines = append(lines, fmt.Sprintf("%s %v", document.Where, err))
		} else {
			lines = append(lines, fmt.Sprintf("%s %s", document.Where, req.JSON()))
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
	const name = "é🚀\ufffd"
	want := []string{`f {"image":"a","name":"` + name + `"}`}
	for _, text := range []string{`{"image": "a", "name": "` + name + `"}`, "image: a\r\nname: " + name + "\r\n"} {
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
		{`[{"image": "é"}, {"image": "b"},]`, "not valid JSON at line 1, column 33"},
		{`[{"image": "a"}] ]`, "not valid JSON at line 1, column 18"},
		{`[{"image": "a"}`, "ends too soon"},
		{`{'image': 'a', 'name': None}`, "use json.dumps"},
		{"image: a\n  name: b\n", "not valid YAML: line 2"},
		{"```json\n{}\n```\n", "line 1 is a Markdown fence"},
		{"// nightly\n{\n  \"image\": \"a\"\n}\n", "line 1 is a comment"},
		{"// nightly\n{\"image\":\"a\"}\n", "line 1 is a comment"},
		{"env:\n\tA: b\n", "line 2 is indented with a tab"},
		{"id:\u00a0a\nimage: b\n", "line 1 has a no-break space"},
		{"env:\n  A: *hunter2\n", "an alias has no anchor"},
		{"env:\n  A: !hunter2\n", "line 2: YAML tags are not supported"},
		{"name: {{ name }}\n", "line 1: {{ starts a template"},
		{"name: a\n[b]: c\n", "line 2: a key must be text"},
		{"<<: text\n", "<< takes a mapping"},
		{"a: &a [*a]\n", "refers to itself"},
		{"a: &a {<<: *a}\n", "refers to itself"},
		{doubling("[x]", "[*a%[2]d, *a%[2]d]"), "larger than 256 KiB"},
		{doubling("{}", "{<<: [*a%[2]d, *a%[2]d]}"), "larger than 256 KiB"},
		{"- &a {image: " + strings.Repeat("x", 200_000) + "}\n" + strings.Repeat("- *a\n", 10_000), "aliases add more than 32 MiB"},
	} {
		content, want := c[0], c[1]
		_, err := readAll(content)
		if err == nil || !strings.HasPrefix(err.Error(), "f: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %s", content, err, want)
		}
	}
}

func TestHugeFilesAreNotReadToTheEnd(t *testing.T) {
	for _, c := range []struct{ start, repeated, want string }{
		{"[", "1,", ""},
		{"", "{\"image\"\n", ""},
		{"", "{\"imag\": 1}\n", ""},
		{"# YAML\n[", "1,", ""},
		{"--- [{a: b},", "1,", ""},
		{"", "- 1\n", ""},
		{"%YAML 1.1\n---\n", "  - 1\r\n", ""},
		{"", "---\n1\n", ""},
		{"{}\n{\"command\": [", "1,", "line 2: no request ends within 1 MiB"},
		{"{\n{}\n{", "x", "line 3: no request ends within 1 MiB"},
		{"a: b\n---\ncommand: [", "1,", "line 2: no request ends within 1 MiB"},
		{"command:\n", "- 1\n", "line 1: no request ends within 1 MiB"},
		{"", "wrong line\n", "line 1: no request ends within 1 MiB"},
		{"- a\n- b\n", "-        ~\n", "line 2: no request ends within 1 MiB"},
		{"", "[", "levels deep"},
		{"", "- ", "exceeded max depth"},
	} {
		file := strings.NewReader(c.start + strings.Repeat(c.repeated, 4<<20/len(c.repeated)))
		seen := 0
		err := Read("f", file, func(Document) bool { seen++; return seen < 50 })
		if c.want == "" && (err != nil || seen != 50) || c.want != "" && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q: got %d documents and the error %v", c, seen, err)
		}
		if file.Len() < 1<<20 {
			t.Errorf("%q: left only %d bytes unread", c, file.Len())
		}
	}
}

func TestAFileOverTheLimitIsRefusedUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "f"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(maxFileBytes + 1); err != nil {
		t.Fatal(err)
	}
	if err := Read("f", file, nil); !errors.Is(err, errFileTooLarge) {
		t.Errorf("got %v", err)
	}
}

// Each file is longer than one request may be, so it has to be read in parts.
func TestLongFilesKeepEveryRequestAndLine(t *testing.T) {
	const count = 2500
	padding := strings.Repeat("x", 500)
	asJSON := `{"id":%d,"image":"a","command":["it's","], \"#","` + padding + `"]}`
	for name, c := range map[string]struct{ start, item, end, broken string }{
		"JSON Lines":       {"\n", asJSON + "\n", "", ""},
		"a JSON array":     {"[\n", asJSON + ",\n", "{}]", "{]"},
		"YAML documents":   {"\n", "--- " + asJSON + "\n", "", "--- @"},
		"a block list":     {"- &first {image: a}\n", "- id: %d\n  <<: *first\n  command:\n  - it's\n  - '], \"#'\n  - |-\n    " + padding + "\n", "", "- @"},
		"an indented list": {"--- # runs\r\n", "  - " + asJSON + "\r\n", "", "  - @"},
		"a flow list":      {"[{image: &a a},\n", `{id: %d, image: *a, command: [it's, &b "], \"#", '` + padding + "']}, # it's ], [\n", "]", "@]"},
	} {
		t.Run(name, func(t *testing.T) {
			var file strings.Builder
			file.WriteString(c.start)
			var want []string
			for i := range count {
				fmt.Fprintf(&file, c.item, i)
				want = append(want, fmt.Sprintf("f:%d "+asJSON, 2+i*strings.Count(c.item, "\n"), i))
			}
			documents, err := readAll(file.String() + c.end)
			var got []string
			for _, document := range documents {
				if body := string(document.Body); strings.Contains(body, padding) {
					// A merged key comes last.
					if rest, merged := strings.CutSuffix(body, `,"image":"a"}`); merged {
						body = strings.Replace(rest, ",", `,"image":"a",`, 1) + "}"
					}
					got = append(got, document.Where+" "+body)
				}
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got the error %v and %.2000s", err, cmp.Diff(want, got))
			}
			lastLine := fmt.Sprint("line ", 1+strings.Count(file.String(), "\n"))
			if _, err := readAll(file.String() + c.broken); c.broken != "" && !strings.Contains(fmt.Sprint(err), lastLine) {
				t.Errorf("got %v, want an error at %s", err, lastLine)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"- &a {image: a}\n- <<: *a\n", "[{}]\n{}", "\xff\xfe{\x00}\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if documents, err := readAll(string(data)); err == nil && len(documents) == 0 {
			t.Errorf("got %d documents and the error %v", len(documents), err)
		}
	})
}
