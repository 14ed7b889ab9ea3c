package request

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
)

// wireName returns the JSON name of an SDK field: the SDK makes its Go names by
// raising the first letter.
func wireName(goName string) string { return strings.ToLower(goName[:1]) + goName[1:] }

// Wire writes an SDK structure, such as ecs.RunTaskInput, as compact JSON with
// AWS's key names, sorted and without unset fields. encoding/json reads it back.
func Wire(structure any) json.RawMessage { return encode(wireValue(reflect.ValueOf(structure))) }

func wireValue(v reflect.Value) any {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Struct:
		fields := object{}
		for i := range v.NumField() {
			value := v.Field(i)
			if value.CanInterface() && !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0) {
				fields[wireName(v.Type().Field(i).Name)] = wireValue(value)
			}
		}
		return fields
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = wireValue(v.Index(i))
		}
		return items
	}
	return v.Interface()
}

// encode writes a normalised value, which holds only types that JSON can.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic("request: " + err.Error())
	}
	return bytes.Clone(text.Bytes()[:text.Len()-1])
}
