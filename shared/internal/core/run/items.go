package run

import (
	"strconv"
	"strings"
)

// ItemPage names a stretch of an array's items by their number and content, as
// "COUNT:HASH". Pages are stored apart from the plan, which every member loads.
type ItemPage string

// ItemPageOf returns the name of the page with these items.
func ItemPageOf(items []string) ItemPage {
	return ItemPage(strconv.Itoa(len(items)) + ":" + digest(strings.Join(items, "\x00"), 26))
}

// Count returns how many items the page has.
func (p ItemPage) Count() int {
	count, _, _ := strings.Cut(string(p), ":")
	n, _ := strconv.Atoi(count)
	return n
}

// LocateItem returns the page that has the item of a member's index and its
// place there, or "" if the array has no items.
func (p *Plan) LocateItem(index int) (ItemPage, int) {
	for _, page := range p.ItemPages {
		if index < page.Count() {
			return page, index
		}
		index -= page.Count()
	}
	return "", 0
}
