package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// unions lists the members of the SDK's unions, by wire name. A union is an
// interface, so neither reflection nor encoding/json can find them.
var unions = map[reflect.Type]map[string]reflect.Type{
	reflect.TypeFor[types.SharingStrategy](): {"nvidiaMps": reflect.TypeFor[types.SharingStrategyMemberNvidiaMps]()},
}

// wireName returns the JSON name of an SDK field: the SDK makes its Go names by
// raising the first letter.
func wireName(goName string) string { return strings.ToLower(goName[:1]) + goName[1:] }

// Wire writes an SDK structure, such as ecs.RunTaskInput, as compact JSON with
// AWS's key names, sorted and without unset fields.
func Wire(structure any) json.RawMessage { return encode(wireValue(reflect.ValueOf(structure))) }

func wireValue(v reflect.Value) any {
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Interface:
		member := reflect.Indirect(v.Elem())
		for name, memberType := range unions[v.Type()] {
			if member.Type() == memberType {
				return object{name: wireValue(member.FieldByName("Value"))}
			}
		}
		return nil
	case reflect.Struct:
		fields := object{}
		for i := range v.NumField() {
			value := v.Field(i)
			if value.CanInterface() && !isUnset(value) {
				name := wireName(v.Type().Field(i).Name)
				fields[name] = wireValue(value)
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

func isUnset(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice && v.Len() == 0)
}

// ReadWire reads what Wire wrote into a pointer to an SDK structure.
func ReadWire(data []byte, structure any) error {
	// encoding/json reads everything else before it reports a union.
	err := json.Unmarshal(data, structure)
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); !is || unions[mismatch.Type] == nil {
		return err
	}
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return err
	}
	return readUnions(reflect.ValueOf(structure), tree)
}

func readUnions(v reflect.Value, tree any) error {
	var err error
	fields, _ := tree.(object)
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Slice:
		items, _ := tree.([]any)
		for i, item := range items {
			err = errors.Join(err, readUnions(v.Index(i), item))
		}
	case reflect.Struct:
		for key, value := range fields {
			field := v.FieldByNameFunc(func(name string) bool { return wireName(name) == key })
			err = errors.Join(err, readUnions(field, value))
		}
	case reflect.Interface:
		for name, memberType := range unions[v.Type()] {
			if value, isSet := fields[name]; isSet {
				member := reflect.New(memberType)
				v.Set(member)
				return ReadWire(encode(object{"value": value}), member.Interface())
			}
		}
	}
	return err
}

// encode writes a normalised value, which holds only types that JSON can.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic("request: " + err.Error())
	}
	line := bytes.TrimSuffix(text.Bytes(), []byte("\n"))
	return bytes.Clone(line)
}
