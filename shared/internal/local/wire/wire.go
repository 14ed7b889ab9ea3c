// Package wire is AWS's JSON protocol as the embedded services speak it.
package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
)

// The one account and Region of the embedded AWS.
const (
	Account = "123456789012"
	Region  = "us-east-1"
)

// ARN returns the ARN of a resource of the embedded account.
func ARN(service, resource string) string {
	return "arn:aws:" + service + ":" + Region + ":" + Account + ":" + resource
}

// Operation answers a request body with a reply body or an *Error.
type Operation func(body []byte) ([]byte, error)

// Operations is a service: its operations by name, such as "RunTask".
type Operations map[string]Operation

// Handle makes an Operation of a typed function. A request field that In lacks
// is refused: the embedded AWS never ignores what it does not implement.
func Handle[In, Out any](fn func(In) (Out, error)) Operation {
	return func(body []byte) ([]byte, error) {
		var in In
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			return nil, Unsupported("this request: %v", err)
		}
		out, err := fn(in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
}

// Error is an AWS error reply.
type Error struct {
	Status  int
	Code    string
	Message string
	// Fields are further members of the reply, such as "resourceIds".
	Fields map[string]any
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf returns an HTTP 400 error.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Unsupported refuses something that AWS has and the embedded AWS lacks.
func Unsupported(format string, args ...any) *Error {
	return Errorf("NotImplemented", "the embedded AWS does not implement "+format, args...)
}
