package requestfile

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// headings matches words, with the separators and quotes of a spreadsheet's export.
	headings = regexp.MustCompile(`^[\pL_ \t,;|"#()-]+$`)
	// commonHeading matches a first column that is named for what items usually are.
	commonHeading = regexp.MustCompile(`(?i)^[" #]*(\pL+[_ -])?(id|item|name|key|path|file|filename|url|uri|input|sample|date)s?[" ]*($|[,;|\t])`)
)

// startsWithHeader reports whether the first item looks like the name of a column:
// it has a common one, or it is only words while all the others are not.
func startsWithHeader(items []string) bool {
	if len(items) < 2 || !headings.MatchString(items[0]) {
		return false
	}
	if commonHeading.MatchString(items[0]) && !commonHeading.MatchString(items[1]) {
		return true
	}
	onlyWords := func(item string) bool { return !strings.ContainsAny(item, "0123456789/.:@") }
	return !slices.ContainsFunc(items[1:], onlyWords)
}
