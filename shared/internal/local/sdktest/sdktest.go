// Package sdktest lets tests call one embedded service through a real SDK
// client, without the latency and faults of the whole embedded AWS.
package sdktest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/local/wire"
)

// AllFields lets cmp compare the SDK's types, which have unexported fields.
var AllFields = cmp.Exporter(func(reflect.Type) bool { return true })

// Config returns a configuration whose clients reach only these operations, and never retry.
func Config(operations wire.Operations) aws.Config {
	return aws.Config{
		Region:      wire.Region,
		Credentials: aws.AnonymousCredentials{},
		HTTPClient:  client(operations),
		Retryer:     func() aws.Retryer { return aws.NopRetryer{} },
	}
}

type client wire.Operations

func (c client) Do(request *http.Request) (*http.Response, error) {
	_, name, _ := strings.Cut(request.Header.Get("X-Amz-Target"), ".")
	operation := c[name]
	if operation == nil {
		return nil, fmt.Errorf("no operation %q", name)
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	reply, err := operation(body)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refuse(refusal)
	}
	if err != nil {
		return nil, err
	}
	return respond(http.StatusOK, reply), nil
}

func refuse(refusal *wire.Error) (*http.Response, error) {
	fields := map[string]any{"__type": refusal.Code, "message": refusal.Message}
	maps.Copy(fields, refusal.Fields)
	reply, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return respond(refusal.Status, reply), nil
}

func respond(status int, reply []byte) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(reply))}
}
