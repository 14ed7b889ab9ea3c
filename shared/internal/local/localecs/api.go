package localecs

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxBatch      = 100 // resources in one Describe call or List page
	maxNameLength = 255
	maxTags       = 50
	maxTagKey     = 128
	maxTagValue   = 256

	active   = "ACTIVE"
	inactive = "INACTIVE"
)

var (
	nameText      = regexp.MustCompile(`^[\w-]+$`)
	startedByText = regexp.MustCompile(`^[\w/-]*$`)
	tagText       = regexp.MustCompile(`^[\pL\pN\pZ_.:/=+@-]*$`)
)

type failure struct {
	ARN    string `json:"arn,omitempty"`
	Reason string `json:"reason"`
}

type nameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type tag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (t tag) tooLong() bool {
	return utf8.RuneCountInString(t.Key) > maxTagKey || utf8.RuneCountInString(t.Value) > maxTagValue
}

func reservedByAWS(text string) bool { return strings.HasPrefix(strings.ToLower(text), "aws:") }

func checkTags(tags []tag) error {
	if len(tags) > maxTags {
		return invalidParameter("The maximum number of tags per resource is %d.", maxTags)
	}
	for i, t := range tags {
		switch {
		case t.Key == "" || t.tooLong():
			return invalidParameter("Tag keys must be 1 to %d characters long, and values at most %d.", maxTagKey, maxTagValue)
		case !tagText.MatchString(t.Key + t.Value):
			return invalidParameter("Some tags contain invalid characters. Valid characters: UTF-8 letters, spaces, numbers and _ . / = + - : @.")
		case reservedByAWS(t.Key) || reservedByAWS(t.Value):
			return invalidParameter("Tag keys and values must not start with aws:.")
		case slices.ContainsFunc(tags[:i], func(earlier tag) bool { return earlier.Key == t.Key }):
			return invalidParameter("Multiple tags contain the same key.")
		}
	}
	return nil
}

func tagList(tags map[string]string) []tag {
	var list []tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, tag{Key: key, Value: tags[key]})
	}
	return list
}

// includes is the "include" of a Describe call.
type includes []string

func (i includes) wantTags() bool { return slices.Contains(i, "TAGS") }

// tags returns a resource's tags if they were asked for. A resource without any
// then has an empty list, which launchers read unchecked.
func (i includes) tags(tags []tag) []tag {
	if i.wantTags() {
		return append([]tag{}, tags...)
	}
	return nil
}

func validName(name string) bool { return len(name) <= maxNameLength && nameText.MatchString(name) }

func checkBatch(field string, references []string) error {
	if len(references) == 0 || len(references) > maxBatch {
		return invalidParameter("%s cannot be empty or longer than %d.", field, maxBatch)
	}
	return nil
}

// paging is the part of a List call that picks the page.
type paging struct {
	MaxResults *int
	NextToken  string
}

func (p paging) bounds() (start, size int, err error) {
	size = maxBatch
	if p.MaxResults != nil {
		size = *p.MaxResults
	}
	if size < 1 || size > maxBatch {
		return 0, 0, invalidParameter("maxResults must be between 1 and %d.", maxBatch)
	}
	if p.NextToken == "" {
		return 0, size, nil
	}
	start, err = strconv.Atoi(p.NextToken)
	if err != nil || start < 0 {
		return 0, 0, invalidParameter("Invalid nextToken.")
	}
	return start, size, nil
}

func (p paging) cut(all []string) (page []string, nextToken string, err error) {
	start, size, err := p.bounds()
	if err != nil {
		return nil, "", err
	}
	rest := all[min(start, len(all)):]
	page = append([]string{}, rest...) // never nil, which would encode as null
	if len(page) > size {
		return page[:size], strconv.Itoa(start + size), nil
	}
	return page, "", nil
}

// A timestamp is a time on the wire: epoch seconds in replies, ISO text in events.
type timestamp interface{ float64 | string }

func epochSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

func isoText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}
