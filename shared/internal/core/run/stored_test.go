package run

import (
	"cmp"
	"encoding/json"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func drawSortKey(t *rapid.T) SortKey {
	key := SortKey{
		Priority:     rapid.SampledFrom([]int{-1000, 0, 0, 9}).Draw(t, "priority"),
		SubmittedAt:  rapid.SampledFrom([]Instant{999, 1e12, 1e12}).Draw(t, "submittedAt"),
		Index:        rapid.SampledFrom([]int{0, 0, 99_999}).Draw(t, "index"),
		WaitingSince: rapid.SampledFrom([]Instant{999, 1e12, 1e12}).Draw(t, "waitingSince"),
		Timeout:      rapid.SampledFrom([]time.Duration{0, 9, 10, 100}).Draw(t, "timeout") * time.Second,
		Tasks:        rapid.SampledFrom([]int{0, 1, 2, 10}).Draw(t, "tasks"),
	}
	return rapid.SampledFrom([]SortKey{key, key, key, key.Order(), {}}).Draw(t, "form")
}

func TestSortKeysCompareAsTheirTextsAndSurviveStorage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawSortKey(t), drawSortKey(t)
		if got, want := a.Compare(b), cmp.Compare(a.Text(), b.Text()); got != want {
			t.Fatalf("%q against %q gave %d", a.Text(), b.Text(), got)
		}
		if reread := ParseSortKey(a.Text()); reread != a {
			t.Fatalf("%+v came back as %+v", a, reread)
		}
	})
}

// reread decodes stored JSON, and checks that it is written back as it was.
func reread[T any](t *testing.T, stored string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(stored), &value); err != nil {
		t.Fatal(err)
	}
	if written, _ := json.Marshal(value); string(written) != stored {
		t.Errorf("%s was written back as %s", stored, written)
	}
	return value
}

func TestAStoredQueueEntryKeepsItsForm(t *testing.T) {
	key := SortKey{Priority: 5, SubmittedAt: 1e12, Index: 7, WaitingSince: 1e12 + 1, Timeout: time.Minute, Tasks: 3}
	for stored, want := range map[string]QueueEntry{
		`{"sortKey":"0999995100000000000000007/1000000000001/60/3","key":"k"}`: {SortKey: key, Key: "k"},
		`{"sortKey":"0999995100000000000000007","key":"k"}`:                    {SortKey: key.Order(), Key: "k"},
		`{"sortKey":"","key":""}`:                                              {},
	} {
		if got := reread[QueueEntry](t, stored); got != want {
			t.Errorf("%s gave %+v", stored, got)
		}
	}
}

func TestAStoredSummaryKeepsItsForm(t *testing.T) {
	const assembling = `{"w":1,"t":5,"c":"batch","s":"ml","l":{"key":"x","for":60},"z":{"cpu":4},"f":true,"k":true,` +
		`"p":{"cpu":2},"u":"1000000100000000000000000/1000000000000/0/0","i":"abc","e":9}`
	for stored, want := range map[string]struct {
		hasTasks bool
		takenCPU int
	}{
		`{}`:                                 {},
		`{"b":3,"c":"batch"}`:                {},
		`{"w":1,"t":5,"c":"batch","q":true}`: {},
		`{"a":1,"c":"batch"}`:                {hasTasks: true},
		`{"a":1,"z":{"cpu":4}}`:              {hasTasks: true, takenCPU: 4},
		`{"w":1,"z":{"cpu":4}}`:              {hasTasks: true},
		assembling:                           {hasTasks: true, takenCPU: 2},
	} {
		if got := reread[Summary](t, stored); got.HasTasks() != want.hasTasks || got.Taken().CPU != want.takenCPU {
			t.Errorf("%s gave %+v", stored, got)
		}
	}
}
