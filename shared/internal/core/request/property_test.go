package request

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/schemas"
	"github.com/aws/smithy-go"
	"pgregory.net/rapid"
)

// checkParse asserts what holds for any body, and returns it if it is a request.
func checkParse(t fataler, body []byte) *Request {
	t.Helper()
	message, err := ParseMessage(body)
	if err != nil {
		_ = asRefusal(t, err)
		return nil
	}
	first, _ := message.(*Request)
	cancel, _ := message.(Cancel)
	if (first == nil) == (cancel.ID == "") {
		t.Fatalf("%s is not exactly one of a request and a cancel", body)
	}
	if first == nil {
		return nil
	}
	for _, normal := range [][]byte{first.Canonical(), first.JSON()} {
		again, err := ParseRequest(normal)
		if err != nil || !bytes.Equal(again.Canonical(), first.Canonical()) {
			t.Fatalf("%s\nbecame %s\nwhich does not parse to itself: %v", body, normal, err)
		}
	}
	return first
}

func FuzzParse(f *testing.F) {
	for _, form := range cleanForms {
		f.Add([]byte(form.sent))
	}
	f.Add([]byte(`{"Type": "Notification", "MessageId": "n", "Message": "{\"cancel\": \"a#1\"}"}`))
	f.Add([]byte(`{"image": "a", "limit": {"key": "k", "max": 1}, "fallback": [{"after": "5m", "launchType": "FARGATE"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) { checkParse(t, body) })
}

var oddValues = []any{nil, "", 0, 1, -1, 0.5, true, false, "x", "KeyName", []any{}, []any{""}, []any{nil}, object{}, object{"": ""}}

// draw makes a value for a shape, in which now and then something is odd.
func draw(t *rapid.T, s *shape) any {
	if rapid.IntRange(0, 24).Draw(t, "odd") == 24 {
		return rapid.SampledFrom(oddValues).Draw(t, "oddity")
	}
	word := rapid.SampledFrom([]string{"main", "a", "b", "7"})
	switch s.kind {
	case structKind:
		value, keys := object{}, slices.Sorted(maps.Keys(s.fields))
		for _, key := range slices.Concat(s.needs, rapid.SliceOfN(rapid.SampledFrom(keys), 0, 3).Draw(t, "keys")) {
			if f := s.fields[fold(key)]; f.shape != nil {
				value[f.name] = draw(t, f.shape)
			}
		}
		return value
	case listKind, pairsKind:
		items := make([]any, rapid.IntRange(1, 2).Draw(t, "length"))
		for i := range items {
			items[i] = draw(t, s.item)
		}
		return items
	case definitionKind:
		return draw(t, s.item)
	case mapKind:
		return rapid.MapOfN(word, word, 0, 2).Draw(t, "map")
	case enumKind:
		return rapid.SampledFrom(s.values).Draw(t, "choice")
	case booleanKind:
		return rapid.Bool().Draw(t, "boolean")
	case integerKind, durationKind:
		return rapid.IntRange(s.min, s.max).Draw(t, "number")
	case itemsKind:
		return rapid.SliceOfN(word, 1, 3).Draw(t, "items")
	case cpuKind, memoryKind, indexesKind, retryOnKind:
		return rapid.SampledFrom([]int{256, 512, 1024, 2048}).Draw(t, "amount")
	}
	return word.Draw(t, "text")
}

func drawRequest(t *rapid.T) object {
	value, _ := draw(t, model().request).(object)
	source := rapid.SampledFrom([]string{"image", "taskDefinition"}).Draw(t, "source")
	request := object{source: draw(t, model().request.get(source))}
	maps.Copy(request, value)
	return request
}

func TestNormalisingTwiceChangesNothing(t *testing.T) {
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			if checkParse(t, encode(drawRequest(t))) != nil {
				accepted++
			}
		}
	})
	if accepted < 100 {
		t.Errorf("only %d drawn requests were valid", accepted)
	}
}

// shout rewrites a clean value with keys and enums in capitals and numbers as text.
func shout(value any, s *shape) any {
	switch v := value.(type) {
	case object:
		if s.kind == definitionKind {
			s = s.item
		}
		if s.kind != structKind {
			return v
		}
		loud := object{}
		for key, item := range v {
			loud[strings.ToUpper(key[:1]+"_"+key[1:])] = shout(item, s.get(key))
		}
		return loud
	case []any:
		loud := make([]any, len(v))
		for i, item := range v {
			loud[i] = shout(item, s.item)
		}
		return loud
	case choice:
		return strings.ToUpper(string(v))
	case int, bool:
		return asString(v)
	}
	return value
}

func TestSpellingDoesNotChangeTheFingerprint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if clean := checkParse(t, encode(drawRequest(t))); clean != nil {
			body := encode(shout(clean.normal, model().request))
			if loud := checkParse(t, body); loud == nil || loud.Fingerprint() != clean.Fingerprint() {
				t.Fatalf("%s differs from %s", body, clean.Canonical())
			}
		}
	})
}

// compareWithAPI holds a shape against the SDK's own description of the wire.
func compareWithAPI(t *testing.T, s *shape, api *smithy.Schema, path string) {
	t.Helper()
	if api.Type() == smithy.ShapeTypeList {
		compareWithAPI(t, s.item, api.ListMember(), path)
	}
	if api.Type() == smithy.ShapeTypeEnum && len(s.values) != len(api.Members()) {
		t.Errorf("%s has the values %v, and the API %d", path, s.values, len(api.Members()))
	}
	if api.Type() != smithy.ShapeTypeStructure && api.Type() != smithy.ShapeTypeUnion {
		return
	}
	for name, member := range api.Members() {
		if f := s.fields[fold(name)]; f.name != name || f.shape == nil {
			t.Errorf("%s is missing from the model", join(path, name))
		} else {
			compareWithAPI(t, f.shape, member, join(path, name))
		}
	}
}

func TestModelHasEveryFieldOfTheAPI(t *testing.T) {
	compareWithAPI(t, model().request, schemas.RunTaskRequest, "")
	compareWithAPI(t, model().request.get("taskDefinition").item, schemas.RegisterTaskDefinitionRequest, "taskDefinition")
}

// walk visits a shape and all below it.
func walk(s *shape, visit func(*shape)) {
	if s == nil {
		return
	}
	visit(s)
	walk(s.item, visit)
	for _, f := range s.fields {
		walk(f.shape, visit)
	}
}

func TestRefinementsNameRealFields(t *testing.T) {
	fields := map[string]bool{}
	for _, root := range []reflect.Type{reflect.TypeFor[ecs.RunTaskInput](), reflect.TypeFor[ecs.RegisterTaskDefinitionInput]()} {
		walk(shapeOf(root), func(s *shape) {
			for _, f := range s.fields {
				fields[s.name+"."+f.name] = true
			}
		})
	}
	named := slices.Collect(maps.Keys(refinements))
	for structure, keys := range needs {
		for _, key := range keys {
			named = append(named, structure+"."+key)
		}
	}
	for _, name := range named {
		if !fields[name] {
			t.Errorf("the SDK has no %s", name)
		}
	}
}

func TestWireReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := checkParse(t, encode(object{"taskDefinition": draw(t, model().request.get("taskDefinition"))}))
		if r == nil || r.Roles[0].Options[0].Definition == nil {
			return
		}
		want, got := r.Roles[0].Options[0].Definition, &ecs.RegisterTaskDefinitionInput{}
		if err := ReadWire(Wire(want), got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %s: %v", Wire(want), Wire(got), err)
		}
	})
}
