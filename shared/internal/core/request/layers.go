package request

import "maps"

// layers holds a task's fields while they are inherited. The request is the
// first layer; a role and then a fallback each replace the fields that they set.
type layers struct {
	fields object
	// origins holds the path of the layer that set each field.
	origins map[string]string
	// path is that of the last layer.
	path string
}

// displaces pairs the fields that clear each other when a layer sets one.
var displaces = map[string]string{
	"launchType":               "capacityProviderStrategy",
	"capacityProviderStrategy": "launchType",
	"image":                    "taskDefinition",
	"taskDefinition":           "image",
}

// with returns a copy of l in which the fields of another layer win.
func (l layers) with(layer object, path string) layers {
	result := layers{fields: object{}, origins: map[string]string{}, path: path}
	maps.Copy(result.fields, l.fields)
	maps.Copy(result.origins, l.origins)
	for key := range layer {
		delete(result.fields, displaces[key])
	}
	if layer["launchType"] != nil || layer["capacityProviderStrategy"] != nil {
		// ECS refuses placement on Fargate, and a platform version off it. A
		// layer can't unset what it inherits, so drop them when it changes capacity.
		if namesFargate(layer) {
			delete(result.fields, "placementConstraints")
			delete(result.fields, "placementStrategy")
		} else {
			delete(result.fields, "platformVersion")
		}
	}
	for key, value := range layer {
		s := model().task.get(key)
		if s == nil {
			continue
		}
		if inherited := result.fields[key]; inherited != nil && s.kind == pairsKind {
			value = mergePairs(s, inherited, value)
		}
		result.fields[key] = value
		result.origins[key] = path
	}
	return result
}

func namesFargate(layer object) bool {
	for _, item := range objects(layer, "capacityProviderStrategy") {
		if isFargateProvider(get[string](item, "capacityProvider")) {
			return true
		}
	}
	return layer["launchType"] == choice("FARGATE")
}

func mergePairs(s *shape, outer, inner any) any {
	merged := object{}
	if s.asMap {
		maps.Copy(merged, outer.(object))
		maps.Copy(merged, inner.(object))
		return merged
	}
	for _, list := range []any{outer, inner} {
		for _, item := range list.([]any) {
			pair := item.(object)
			key := get[string](pair, s.pairKey)
			merged[key] = pair[s.pairValue]
		}
	}
	return pairList(merged, s.pairKey, s.pairValue)
}

// task gives the fields their Go types, and returns their size as JSON.
func (l layers) task() (Task, int) {
	fields := l.fields
	if inline, isInline := fields["taskDefinition"].(object); isInline {
		fields = maps.Clone(fields)
		fields["definition"] = inline
		delete(fields, "taskDefinition")
	}
	task := Task{path: l.path, origins: l.origins}
	encoded := encode(fields)
	if err := ReadWire(encoded, &task); err != nil {
		panic("request: the model and the SDK's types disagree: " + err.Error())
	}
	return task, len(encoded)
}
