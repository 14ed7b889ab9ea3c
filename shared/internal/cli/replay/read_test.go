package replay

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"ecsq/shared/internal/local/localecs"
)

const header = "id,arrives,holds,cpu,memory\n"

func TestEverySpellingGivesTheSameRuns(t *testing.T) {
	want := []Run{
		{ID: "=é#1", Arrives: 12500 * time.Millisecond, Holds: time.Hour, Size: localecs.Resources{CPU: 1024, Memory: 2048, GPU: 1}, Priority: -5, Timeout: 2 * time.Hour},
		{ID: "007", Holds: time.Minute, Size: localecs.Resources{CPU: 10, Memory: 512}},
	}
	const clean = "id,arrives,holds,cpu,memory,gpu,priority,timeout\n=é#1,12.5,3600,1024,2048,1,-5,7200\n007,0,60,10,512,,,\n"
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t"))
	for name, text := range map[string]string{
		"clean":                clean,
		"BOM and CRLF":         "\ufeff" + with("\n", "\r\n"),
		"CR":                   with("\n", "\r"),
		"UTF-16 with tabs":     utf16,
		"semicolons":           with(",", ";"),
		"decimal comma":        with(",", ";", ".", ",", "1024", "1.024"),
		"quoted decimal comma": with("12.5", `"12,5"`),
		"thousands":            with("3600", `"3,600"`, "2048", "2 048", "1024", "1.024E+03", "512", "512.00"),
		"case and spaces":      with("id,arrives", ` ID , "Arrives"`, ",60,", ", 60 ,"),
		"title and empty rows": "sep=,\nLast \"week\", by id\n,,,\n\n" + with("\n", "\n,,,,,,,\n\n"),
		"other columns":        with("id,", "status,id,", "=é", "\"a,\nb\",=é", "007", "\xe9,007"),
		"apostrophes":          with("=", "'=", "-5", "'-5", "007", "'007"),
		"durations":            with("3600", "1h", "7200", "2h"),
		"short row":            with(",,,\n", ""),
	} {
		got, _, err := Read(strings.NewReader(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestABadFileIsRefusedWithThePlaceAndTheFix(t *testing.T) {
	semicolons := strings.ReplaceAll(header, ",", ";")
	for text, want := range map[string]string{
		"":                                       "found no header",
		"PK\x03\x04\x00":                         "save the file as CSV",
		header:                                   "no run below the header",
		"Title\nid,arrives,cpu,memory\n":         "line 2: the header lacks holds",
		"id,arrives,holds,cpu,memory,CPU\n":      "has cpu twice",
		"Title\n" + header + "\na,0,soon,1,1\n":  `line 4, column 3 (holds): "soon" must be seconds`,
		header + "a,-1,1,1,1\n":                  `column 2 (arrives): "-1" must be seconds from 0`,
		header + "a,0,1799053260,1,1\n":          "more than 60 days",
		header + "a,0,1,0.5,1\n":                 `(cpu): "0.5" must be whole CPU units`,
		header + "a,0,1,NaN,1\n":                 `(cpu): "NaN" must be whole`,
		header + "a,0,1,1,4\n":                   `(memory): "4" must be whole MiB, at least 6, or text such as "4 GB"`,
		header + "a,0,1,4 GB,6\n":                `(cpu): "4 GB" must be whole CPU units`,
		header + "a,0,1,1,0 GB\n":                `(memory): "0 GB" must be whole MiB`,
		semicolons + "a;0;1;1;1,500 GB\n":        `(memory): "1,500 GB" may have decimals or thousands`,
		header + "a,0,1,1,1e30\n":                "is more than 33554432",
		header + "a,0,1,1\n":                     `column 5 (memory): "" is empty`,
		header + "a,0,1,5,1024,2048\n":           "line 2 has more cells than the header",
		header + "a,0,1,1,6\n\"b,0,1,1,1\n":      "line 3: extraneous or missing \"",
		header + "a,0,1,1,6\na,0,1,1,6\n":        `line 3, column 1 (id): "a" is on line 2 too`,
		header + "a,0,1,1,6\nTotal,0,1,1,6\n":    "delete this row",
		header + "\xe9,0,1,1,1\n":                "is not UTF-8",
		semicolons + "a;1,250;1;1;6\n":           `column 2 (arrives): "1,250" may have decimals or thousands`,
		semicolons + "a;1,5;1;1;6\nb;0;x;1;6\n":  `line 3, column 3 (holds): "x"`,
		"priority," + header + "2e6,a,0,1,1,6\n": `column 1 (priority): "2e6" must be a whole number from -1000000 to 1000000`,
		"share," + header + "a b,a,0,1,1,6\n":    `column 1 (share): "a b"`,
	} {
		if _, _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestTheLimits(t *testing.T) {
	for want, file := range map[string]io.Reader{
		"larger than 64 MiB":                     endless{},
		"line 2 is longer than 1 MiB":            strings.NewReader(header + strings.Repeat(",", maxLineBytes+1)),
		fmt.Sprint("at most ", maxRuns, " runs"): strings.NewReader(header + strings.Repeat("a,0,1,1,1\n", maxRuns+1)),
	} {
		if _, _, err := Read(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRunsThatNeverStartedAreLeftOut(t *testing.T) {
	const listed = "id,arrives,holds,cpu,memory,status\nwaits,0,,1,6,WAITING\nrefused,1,,0,0,failed\n"
	if runs, notes, err := Read(strings.NewReader(listed + "ran,2,5,1,6,FAILED\n")); err != nil || len(runs) != 1 || runs[0].ID != "ran" || notes.Unstarted != 2 {
		t.Errorf("got %v and %d left out, %v", runs, notes.Unstarted, err)
	}
	for more, want := range map[string]string{"": "none of the runs has started", "ran,2,,1,6,SUCCEEDED\n": "line 4, column 3 (holds)"} {
		if _, _, err := Read(strings.NewReader(listed + more)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
