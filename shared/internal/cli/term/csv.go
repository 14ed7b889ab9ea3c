package term

import (
	"cmp"
	"encoding/csv"
	"regexp"
	"strings"
)

var (
	// A spreadsheet that separates by semicolons starts a cell after each, quoted or not.
	// An apostrophe gets another, since readers drop the first.
	formulaStart = regexp.MustCompile(`(^|;)([\s\pZ"]*[-=+@－＝＋＠'])`)
	plainNumber  = regexp.MustCompile(`^-\d+(\.\d+)?$`)
)

// CSV prints one row, with an apostrophe before whatever a spreadsheet would take for a formula.
func (p *Printer) CSV(row []string) {
	safe := make([]string, len(row))
	for i, text := range row {
		safe[i] = Cell{Text: text}.safe()
		if !plainNumber.MatchString(text) {
			safe[i] = formulaStart.ReplaceAllString(safe[i], "$1'$2")
		}
	}
	var line strings.Builder
	p.err = cmp.Or(p.err, csv.NewWriter(&line).WriteAll([][]string{safe}))
	p.write(line.String())
}
