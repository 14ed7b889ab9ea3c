package request

import (
	"reflect"
	"testing"
)

func TestOtherMessagesAreTheirOwnJSONAndNoRequests(t *testing.T) {
	for _, want := range []Message{
		Cancel{ID: "a"},
		Renewal{Key: "a"},
		ItemPage{Items: []string{"a"}},
		&Update{ID: "a", Priority: new(1)},
	} {
		body := encode(want)
		if got, err := ParseMessage(body); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %#v, %v", body, got, err)
		}
		if req, err := ParseRequest(body); req != nil || err == nil {
			t.Errorf("%s as a request gives %v, %v", body, req, err)
		}
	}
}
