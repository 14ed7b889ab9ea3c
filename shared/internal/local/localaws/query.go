package localaws

import (
	"encoding/xml"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"ecsq/shared/internal/local/wire"
)

// handleQuery makes an operation of the query protocol, which refuses any parameter but those named.
func handleQuery[Out any](fn func(url.Values) (Out, error), parameters ...string) wire.Operation {
	return func(body []byte) ([]byte, error) {
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, wire.Errorf("MalformedQueryString", "%v", err)
		}
		for _, key := range slices.Sorted(maps.Keys(form)) {
			name, _, _ := strings.Cut(key, ".")
			if name != "Action" && name != "Version" && !slices.Contains(parameters, name) {
				return nil, wire.Unsupported("the parameter %s", key)
			}
		}
		out, err := fn(form)
		if err != nil {
			return nil, err
		}
		var reply strings.Builder
		err = xml.NewEncoder(&reply).EncodeElement(out, xml.StartElement{Name: xml.Name{Local: form.Get("Action") + "Response"}})
		return []byte(reply.String()), err
	}
}

// members returns the key of each member of a list that has a field, such as
// "Tags.member.1" and "Tags.member.2" for the list "Tags.member" and the field ".Key".
func members(form url.Values, list, field string) []string {
	var keys []string
	for n := 1; ; n++ {
		key := fmt.Sprintf("%s.%d", list, n)
		if !form.Has(key + field) {
			return keys
		}
		keys = append(keys, key)
	}
}
