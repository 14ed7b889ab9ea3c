package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ecsq/shared/internal/core/request"
)

// An arrival is read as the time since the replay's 0 or, if it is a date or an
// epoch time, since 1970. The ranges don't meet, so its size tells which.
const (
	maxOffset   = maxDays * 24 * time.Hour
	firstEpoch  = 1e8 // seconds; 1973
	lastEpoch   = 7e9 // 2191
	firstMillis = 1e12
)

const likeThis = `"2027-01-31 09:30:00"`

func (c *cellReader) arrival() time.Duration {
	cell := c.text("arrives")
	if at, isDate := parseDate(cell, c.dates); isDate {
		return time.Duration(at.UnixNano())
	}
	number := c.notation.plain(cell)
	if offset, err := request.ParseDuration(number); err == nil && offset <= maxOffset {
		return offset
	}
	seconds, err := strconv.ParseFloat(number, 64)
	if seconds >= firstMillis {
		seconds /= 1000
	}
	switch {
	case err != nil || seconds < 0:
		c.refuse("arrives", fmt.Sprintf(`must be seconds from 0 (up to %d days), a duration such as "1h30m", epoch seconds, or a date such as %s`, maxDays, likeThis))
	case seconds < firstEpoch || seconds > lastEpoch:
		c.refuse("arrives", fmt.Sprintf("is more than %d days from 0, and no epoch time; give seconds, or a date such as %s", maxDays, likeThis))
	case roundedEpoch.MatchString(number):
		c.refuse("arrives", "is an epoch time that a spreadsheet has rounded; format the column as whole numbers, and save the file again")
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}

var roundedEpoch = regexp.MustCompile(`^\d(\.\d{0,8})?[eE]`)

// startAtZero counts dates and epoch times from the earliest of them.
func (s *sheet) startAtZero(runs []Run) error {
	dated := runs[0].Arrives > maxOffset
	earliest := 0
	for i, r := range runs {
		if (r.Arrives > maxOffset) != dated {
			return s.fault(s.rows[i], "arrives", fmt.Sprintf("and line %d mix a date or epoch time with seconds from 0; write all in one way", s.rows[0].line))
		}
		if r.Arrives < runs[earliest].Arrives {
			earliest = i
		}
	}
	if !dated {
		return nil
	}
	zero := runs[earliest].Arrives
	for i := range runs {
		runs[i].Arrives -= zero
		if runs[i].Arrives > maxOffset {
			return s.fault(s.rows[i], "arrives", fmt.Sprintf("is more than %d days after the earliest, on line %d; replay a part of the file", maxDays, s.rows[earliest].line))
		}
	}
	return nil
}

// dateLayouts are the ways to write a day, with one space for each run of separators.
type dateLayouts []string

var (
	unambiguous = dateLayouts{"2006 1 2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06"}
	dayFirst    = slices.Concat(unambiguous, dateLayouts{"2 1 2006", "2 1 06"})
	monthFirst  = slices.Concat(unambiguous, dateLayouts{"1 2 2006", "1 2 06"})
)

// dateOrder returns the layouts of the first date that shows whether the day or
// the month comes first. If none shows it and it matters, the file is refused.
func (s *sheet) dateOrder() (dateLayouts, error) {
	var ambiguous error
	for _, r := range s.rows {
		cell := r.cell("arrives")
		asDayFirst, mayBeDayFirst := parseDate(cell, dayFirst)
		asMonthFirst, mayBeMonthFirst := parseDate(cell, monthFirst)
		switch {
		case mayBeDayFirst && (!mayBeMonthFirst || dottedDate.MatchString(cell)):
			return dayFirst, nil
		case mayBeMonthFirst && !mayBeDayFirst:
			return monthFirst, nil
		case ambiguous == nil && !asDayFirst.Equal(asMonthFirst):
			ambiguous = s.fault(r, "arrives", fmt.Sprintf("may be %s or %s; write the dates with the year first, as %q",
				asDayFirst.Format("2 January"), asMonthFirst.Format("2 January"), asDayFirst.Format(time.DateTime)))
		}
	}
	return dayFirst, ambiguous
}

var (
	// Wherever dates are written with dots and the year last, the day comes first.
	dottedDate = regexp.MustCompile(`^\d\d?\.\d\d?\.`)
	// dateParts, for a cell in upper case, are the day, the time, AM or PM, and the zone.
	dateParts = regexp.MustCompile(`^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(\w+[-/., ]+\w+[-/., ]+\d+)` +
		`(?:(?:T|,? )(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(?:Z|UTC|GMT)? ?([-+][\d:]+)?)?$`)
)

// parseDate reads a day with an optional time, which is UTC unless it has an offset.
func parseDate(cell string, days dateLayouts) (time.Time, bool) {
	words := strings.Fields(strings.ToUpper(cell))
	parts := dateParts.FindStringSubmatch(strings.Join(words, " "))
	if parts == nil {
		return time.Time{}, false
	}
	day := strings.FieldsFunc(parts[1], func(r rune) bool { return strings.ContainsRune("-/., ", r) })
	date, isDay := parseAny(strings.Join(day, " "), days...)
	clock, isClock := parseAny(cmp.Or(parts[2], "0:00")+parts[3], "15:04:05", "15:04", "3:04:05PM", "3:04PM")
	zone, isZone := parseAny(cmp.Or(parts[4], "+00"), "-07", "-07:00", "-0700")
	if !isDay || !isClock || !isZone {
		return time.Time{}, false
	}
	if date.Unix() < firstEpoch || date.Unix() > lastEpoch {
		return time.Time{}, false
	}
	_, offset := zone.Zone()
	location := time.FixedZone("", offset)
	return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), location), true
}

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if parsed, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}
