package request

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// retryReasons are the ways in which a run fails after its code has started.
var retryReasons = []string{"ExitCode", "Interrupted", "Lost", "OutOfMemory", "Stopped", "Timeout"}

// leaf normalises a value that has no keys in it. Its errors never quote the
// value.
func leaf(n *node, s *shape) (any, error) {
	if s.kind == indexesKind {
		return readIndexes(n)
	}
	if s.kind == textKind {
		if !n.scalar() {
			return nil, errors.New("must be text")
		}
		if s.check != nil {
			return n.text, s.check(n.text)
		}
		return n.text, nil
	}
	// A list or an object has no text, which every reader below refuses.
	word := strings.TrimSpace(n.text)
	switch s.kind {
	case integerKind:
		return readInteger(word, s)
	case booleanKind:
		return readBoolean(word, s)
	case enumKind:
		return readChoice(word, s.values)
	case durationKind:
		return readSpan(word, s)
	case cpuKind:
		return cpuUnit.read(word, s.asText)
	case memoryKind:
		return memoryUnit.read(word, s.asText)
	default:
		return readRetryCause(word)
	}
}

// decimal reads a number as JSON or a person writes one: no hex, NaN or Inf.
func decimal(word string) (float64, bool) {
	if strings.Trim(word, "0123456789+-.eE") != "" {
		return 0, false
	}
	value, err := strconv.ParseFloat(word, 64)
	return value, err == nil
}

func wholeNumber(word string) (int, bool) {
	value, ok := decimal(word)
	if !ok || value != math.Trunc(value) || math.Abs(value) > math.MaxInt32 {
		return 0, false
	}
	return int(value), true
}

func readInteger(word string, s *shape) (any, error) {
	value, ok := wholeNumber(word)
	switch {
	case ok && value == 0 && !s.keepZero:
		return nil, nil
	case !ok || value < s.min || value > s.max:
		return nil, fmt.Errorf("must be a whole number from %d to %d", s.min, s.max)
	}
	return value, nil
}

func readBoolean(word string, s *shape) (any, error) {
	switch strings.ToLower(word) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		if s.keepZero {
			return false, nil
		}
		return nil, nil
	}
	return nil, errors.New("must be true or false")
}

func readChoice(word string, values []string) (any, error) {
	folded := fold(word)
	if i := slices.IndexFunc(values, func(value string) bool { return fold(value) == folded }); i >= 0 {
		return choice(values[i]), nil
	}
	return nil, fmt.Errorf("must be one of %s", strings.Join(values, ", "))
}

func readRetryCause(word string) (any, error) {
	if code, ok := wholeNumber(word); ok && code != 0 {
		return code, nil
	}
	reason, err := readChoice(word, retryReasons)
	if err != nil {
		return nil, fmt.Errorf("%w, or an exit code other than 0", err)
	}
	return reason, nil
}
