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
	text := strings.TrimSpace(n.text)
	switch s.kind {
	case integerKind:
		return readInteger(text, s)
	case booleanKind:
		return readBoolean(text, s)
	case enumKind:
		return readChoice(text, s.values)
	case durationKind:
		return readSpan(text, s)
	case cpuKind:
		return readAmount(text, cpuUnit, s)
	case gpuKind:
		return readGPUs(text)
	case memoryKind:
		return readAmount(text, memoryUnit, s)
	default:
		return readRetryCause(text)
	}
}

// decimal reads a number as JSON or a person writes one: no hex, NaN or Inf.
func decimal(text string) (float64, bool) {
	if strings.Trim(text, "0123456789+-.eE") != "" {
		return 0, false
	}
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil
}

func wholeNumber(text string) (int, bool) {
	value, ok := decimal(text)
	if !ok || value != math.Trunc(value) || math.Abs(value) > math.MaxInt32 {
		return 0, false
	}
	return int(value), true
}

func readInteger(text string, s *shape) (any, error) {
	value, ok := wholeNumber(text)
	switch {
	case ok && value == 0 && !s.keepZero:
		return nil, nil
	case !ok || value < s.min || value > s.max:
		return nil, fmt.Errorf("must be a whole number from %d to %d", s.min, s.max)
	}
	return value, nil
}

func readBoolean(text string, s *shape) (any, error) {
	switch strings.ToLower(text) {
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

func readChoice(text string, values []string) (any, error) {
	folded := fold(text)
	if i := slices.IndexFunc(values, func(value string) bool { return fold(value) == folded }); i >= 0 {
		return choice(values[i]), nil
	}
	return nil, fmt.Errorf("must be one of %s", strings.Join(values, ", "))
}

func readRetryCause(text string) (any, error) {
	if code, ok := wholeNumber(text); ok && code != 0 {
		return code, nil
	}
	reason, err := readChoice(text, retryReasons)
	if err != nil {
		return nil, fmt.Errorf("%w, or an exit code other than 0", err)
	}
	return reason, nil
}
