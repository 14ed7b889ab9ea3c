package client

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"ecsq/shared/internal/core/run"
)

// fill gives every field a value of its own, so that one added to run.Report
// and not to Status fails the test.
func fill(value reflect.Value, next *int) {
	*next++
	switch value.Kind() {
	case reflect.String:
		value.SetString(string(rune('A' + *next)))
	case reflect.Int, reflect.Int64:
		value.SetInt(int64(*next))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Map:
		entry := reflect.New(value.Type().Elem()).Elem()
		fill(entry, next)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(reflect.ValueOf("k"), entry)
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), next)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), next)
	default:
		if value.Type() == reflect.TypeFor[time.Time]() {
			value.Set(reflect.ValueOf(time.Unix(int64(*next), 0).UTC()))
			return
		}
		for i := range value.NumField() {
			fill(value.Field(i), next)
		}
	}
}

func TestStatusHasTheJSONOfAnEvent(t *testing.T) {
	var full run.Report
	fill(reflect.ValueOf(&full).Elem(), new(0))
	for _, report := range []run.Report{full, {}, {Tasks: []run.TaskReport{{}}, Counts: &run.Counts{}}} {
		want, _ := json.Marshal(report)
		if got, _ := json.Marshal(statusOf(report)); string(got) != string(want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
