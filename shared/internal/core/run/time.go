package run

import (
	"strings"
	"time"
)

// Instant is a time in Unix milliseconds, which keeps a stored record within
// one DynamoDB write unit. Zero means none.
type Instant int64

// At returns the instant of t.
func At(t time.Time) Instant {
	if t.IsZero() {
		return 0
	}
	return Instant(t.UnixMilli())
}

// Time returns the instant in UTC, or the zero time for none.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(i)).UTC()
}

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d.Milliseconds()) }

// Since returns how long before i the earlier instant was.
func (i Instant) Since(earlier Instant) time.Duration {
	return time.Duration(i-earlier) * time.Millisecond
}

// Earliest returns the first of the instants that are set, or zero.
func Earliest(instants ...Instant) Instant {
	var first Instant
	for _, i := range instants {
		if i != 0 && (first == 0 || i < first) {
			first = i
		}
	}
	return first
}

// Backoff returns the pause before try n+1: 5 s, 10 s, 20 s and so on, up to
// the ceiling.
func Backoff(n int, ceiling time.Duration) time.Duration {
	return min(5*time.Second<<min(max(n-1, 0), 16), ceiling)
}

// formatDuration writes a duration as people do: "1h30m", not "1h30m0s".
func formatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
