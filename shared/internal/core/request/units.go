package request

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// span is a duration in whole seconds.
type span int

var spanUnits = []struct {
	letter  string
	seconds span
}{
	{letter: "d", seconds: 86400},
	{letter: "h", seconds: 3600},
	{letter: "m", seconds: 60},
	{letter: "s", seconds: 1},
}

func (s span) String() string {
	var text strings.Builder
	for _, unit := range spanUnits {
		if s >= unit.seconds {
			text.WriteString(strconv.Itoa(int(s/unit.seconds)) + unit.letter)
			s %= unit.seconds
		}
	}
	return text.String()
}

func (s span) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s span) duration() time.Duration { return time.Duration(s) * time.Second }

func spanOf(d time.Duration) span { return span(d / time.Second) }

func readSpan(text string, s *shape) (any, error) {
	seconds, ok := secondsIn(text)
	switch {
	case !ok:
		return nil, errDuration
	case seconds == 0 && !s.keepZero:
		return nil, nil
	case math.Ceil(seconds) < float64(s.min) || seconds > float64(s.max):
		return nil, fmt.Errorf("must be from %v to %v", span(s.min), span(s.max))
	}
	return span(math.Ceil(seconds)), nil
}

var errDuration = errors.New(`must be a duration such as "90s", "1h30m" or "2d", or a number of seconds`)

// ParseDuration reads a duration as requests spell it, without rounding it.
func ParseDuration(text string) (time.Duration, error) {
	seconds, ok := secondsIn(text)
	if !ok || seconds < 0 || seconds >= float64(math.MaxInt64/time.Second) {
		return 0, errDuration
	}
	return time.Duration(math.Round(seconds * float64(time.Second))), nil
}

// secondsIn reads a number of seconds, or Go's durations and days before them.
func secondsIn(text string) (float64, bool) {
	if seconds, ok := decimal(text); ok {
		return seconds, true
	}
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	var seconds float64
	if count, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, ok := decimal(count)
		seconds = math.Round(days * day.Seconds())
		if !ok || rest == "" {
			return seconds, ok
		}
		text = rest
	}
	d, err := time.ParseDuration(text)
	return seconds + d.Seconds(), err == nil
}

// unit reads an amount of CPU or memory.
type unit struct {
	// scales gives the worth of each suffix.
	scales      map[string]float64
	least, most float64
	advice      string
}

var (
	cpuUnit = unit{
		scales: map[string]float64{"": 1, "vcpu": 1024, "vcpus": 1024},
		least:  128,
		most:   1 << 20,
		advice: `must be at least 128 whole CPU units (1024 to a vCPU), or text such as "2 vCPU"`,
	}
	memoryUnit = unit{
		scales: map[string]float64{"": 1, "mb": 1, "mib": 1, "mi": 1, "gb": 1024, "gib": 1024, "gi": 1024, "g": 1024},
		least:  6,
		most:   1 << 25,
		advice: `must be at least 6 whole MiB, or text such as "4 GB"`,
	}
	quantity = regexp.MustCompile(`^([0-9.]+(?:e\+?[0-9]+)?)\pZ*([a-z]*)$`)
)

func (u unit) parse(text string) (float64, bool) {
	if amount, ok := decimal(text); ok {
		return amount, true
	}
	parts := quantity.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, false
	}
	amount, ok := decimal(parts[1])
	scale, known := u.scales[parts[2]]
	return amount * scale, ok && known
}

// read returns an amount as an int, or nil for a zero.
func (u unit) read(text string) (any, error) {
	amount, ok := u.parse(text)
	switch {
	case ok && amount == 0:
		return nil, nil
	case amount > u.most:
		return nil, fmt.Errorf("must be at most %.0f", u.most)
	case !ok || amount < u.least || amount != math.Trunc(amount):
		return nil, errors.New(u.advice)
	}
	return int(amount), nil
}

// readAmount is read for a key, some of which ECS takes as text.
func readAmount(text string, u unit, s *shape) (any, error) {
	value, err := u.read(text)
	if amount, isSet := value.(int); isSet && s.asText {
		return strconv.Itoa(amount), nil
	}
	return value, err
}

// ParseTotalCPU reads the CPU of many tasks together, spelt as in a request.
func ParseTotalCPU(text string) (int, error) { return cpuUnit.total(text) }

// ParseTotalMemory is ParseTotalCPU for memory.
func ParseTotalMemory(text string) (int, error) { return memoryUnit.total(text) }

func (u unit) total(text string) (int, error) {
	u.most = math.MaxInt32
	value, err := u.read(text)
	amount, _ := value.(int)
	return amount, err
}

// of returns an amount that ECS holds as text, or 0 if there is none.
func (u unit) of(text *string) int {
	if text == nil {
		return 0
	}
	amount, _ := u.parse(*text)
	return int(amount)
}

// ranges is a rising list of an array's indexes.
type ranges []int

// FormatIndexes writes rising indexes as the "indexes" key takes them: 3,10-20.
func FormatIndexes(indexes []int) string {
	var text []byte
	for i := 0; i < len(indexes); i++ {
		first := indexes[i]
		for i+1 < len(indexes) && indexes[i+1] == indexes[i]+1 {
			i++
		}
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(first), 10)
		if indexes[i] > first {
			text = append(text, '-')
			text = strconv.AppendInt(text, int64(indexes[i]), 10)
		}
	}
	return string(text)
}

func (r ranges) MarshalText() ([]byte, error) { return []byte(FormatIndexes(r)), nil }

var errIndexes = fmt.Errorf(`must be rising, distinct numbers from 0 to %d, as a list or as text such as "3,10-20"`, MaxCount-1)

func readIndexes(n *node) (any, error) {
	var parts []string
	switch n.kind {
	case objectNode:
		return nil, errIndexes
	case arrayNode:
		for _, m := range n.members {
			parts = append(parts, m.value.text)
		}
	default:
		parts = strings.Split(n.text, ",")
	}
	var indexes ranges
	next := 0
	for _, part := range parts {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstOK := wholeNumber(strings.TrimSpace(from))
		last, lastOK := wholeNumber(strings.TrimSpace(to))
		rising := next <= first && first <= last
		if !firstOK || !lastOK || !rising || last >= MaxCount {
			return nil, errIndexes
		}
		for index := first; index <= last; index++ {
			indexes = append(indexes, index)
		}
		next = last + 1
	}
	return indexes, nil
}
