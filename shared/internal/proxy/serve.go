package proxy

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/smithy-go"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/service"
)

const (
	// MaxBodyBytes leaves room for the largest call, a PutLogEvents of 1 MiB once escaped.
	MaxBodyBytes = 4 << 20
	contentType  = "application/x-amz-json-1.1"

	// The two APIs, as the header X-Amz-Target names them.
	ecsAPI  = "AmazonEC2ContainerServiceV20141113"
	logsAPI = "Logs_20140328"
)

// call is one request to ECS or CloudWatch Logs.
type call struct {
	api, operation, region string
	header                 http.Header
	body                   []byte
}

// An operation returns its reply, which is encoded unless it is an *answer.
type operation func(p *Proxy, ctx context.Context, c call) (any, error)

// operations are the calls that do more than pass through.
var operations = map[string]operation{
	ecsAPI + ".RunTask":                  (*Proxy).runTask,
	ecsAPI + ".DescribeTasks":            decoded((*Proxy).describeTasks),
	ecsAPI + ".StopTask":                 decoded((*Proxy).stopTask),
	ecsAPI + ".ListTasks":                decoded((*Proxy).listTasks),
	ecsAPI + ".DescribeClusters":         (*Proxy).describeClusters,
	ecsAPI + ".ListTagsForResource":      decoded((*Proxy).tagCall),
	ecsAPI + ".TagResource":              decoded((*Proxy).tagCall),
	ecsAPI + ".UntagResource":            decoded((*Proxy).tagCall),
	ecsAPI + ".RegisterTaskDefinition":   decoded((*Proxy).registerDefinition),
	ecsAPI + ".DeregisterTaskDefinition": (*Proxy).deregisterDefinition,
	ecsAPI + ".CreateCluster":            (*Proxy).createCluster,
	ecsAPI + ".DeleteCluster":            decoded((*Proxy).deleteCluster),
	logsAPI + ".GetLogEvents":            decoded((*Proxy).getLogEvents),
	logsAPI + ".FilterLogEvents":         decoded((*Proxy).searchLogs),
	logsAPI + ".DescribeLogStreams":      decoded((*Proxy).searchLogs),
	logsAPI + ".StartLiveTail":           (*Proxy).refuseStreaming,
	logsAPI + ".GetLogObject":            (*Proxy).refuseStreaming,
}

// decoded makes an operation of a method that takes the fields of the body that it needs.
func decoded[In any](method func(*Proxy, context.Context, call, In) (any, error)) operation {
	return func(p *Proxy, ctx context.Context, c call) (any, error) {
		var in In
		if err := decode(c.body, &in); err != nil {
			return nil, err
		}
		return method(p, ctx, c, in)
	}
}

// decode keeps the body out of its error, which encoding/json does not.
func decode(body []byte, in any) error {
	err := json.Unmarshal(body, in)
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is && mismatch.Field != "" {
		return refuse("SerializationException", "%s has the wrong type", mismatch.Field)
	} else if err != nil {
		return refuse("SerializationException", "the body is not a JSON object")
	}
	return nil
}

// ServeHTTP implements http.Handler.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var reply any
	c, err := p.accept(w, r)
	if err == nil {
		reply, err = p.route(r.Context(), c)
	}
	out, relayed := reply.(*answer)
	switch {
	case err != nil:
		out = p.failure(c, err)
	case !relayed:
		out = jsonAnswer(http.StatusOK, reply)
	}
	out.write(w)
}

func (p *Proxy) route(ctx context.Context, c call) (any, error) {
	serve := operations[c.api+"."+c.operation]
	// A task may log to any Region, but the stack runs tasks only in its own.
	if c.api == ecsAPI && c.region != p.AWS.Region {
		p.noticeOnce("calls to ECS in %s are not queued, because the stack is in %s", c.region, p.AWS.Region)
		serve = nil
	}
	if serve == nil {
		return p.forward(ctx, c)
	}
	return serve(p, ctx, c)
}

var (
	// signedRegion finds the Region in the credential scope of a signature.
	signedRegion = regexp.MustCompile(`Credential=[^/]*/\d{8}/([a-z]{2,4}(?:-[a-z]{1,16}){1,3}-\d{1,2})/`)
	target       = regexp.MustCompile(`^(` + ecsAPI + `|` + logsAPI + `)\.([A-Za-z]{1,100})$`)
)

// accept reads a call, unless it is from a stranger or a browser, or for another service.
func (p *Proxy) accept(w http.ResponseWriter, r *http.Request) (call, error) {
	forbid := func(message string) (call, error) {
		return call{}, &exception{status: http.StatusForbidden, Type: "AccessDeniedException", Message: "ecsq: " + message}
	}
	names := target.FindStringSubmatch(r.Header.Get("X-Amz-Target"))
	switch {
	// A page whose own name resolves to loopback sends that name as the host.
	case r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" || !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		return forbid("the proxy serves no browser, and no host but loopback")
	case subtle.ConstantTimeCompare([]byte(strings.Trim(r.URL.Path, "/")), []byte(p.Secret)) != 1:
		return forbid("the URL lacks the proxy's secret; use AWS_ENDPOINT_URL_ECS as the proxy gave it")
	case r.Method != http.MethodPost || names == nil:
		return forbid("the proxy serves only ECS and CloudWatch Logs")
	}
	c := call{api: names[1], operation: names[2], region: p.AWS.Region, header: r.Header}
	if signature := r.Header.Get("Authorization"); signature != "" {
		scope := signedRegion.FindStringSubmatch(signature)
		if scope == nil {
			return forbid("the call's signature names no Region")
		}
		c.region = scope[1]
	}
	var err error
	if r.ContentLength <= MaxBodyBytes {
		c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || r.ContentLength > MaxBodyBytes {
		message := fmt.Sprintf("ecsq: the body is over the proxy's limit of %d bytes", MaxBodyBytes)
		return c, &exception{status: http.StatusRequestEntityTooLarge, Type: "RequestEntityTooLargeException", Message: message}
	}
	return c, err
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// exception is an error as ECS and CloudWatch Logs send one.
type exception struct {
	status      int
	Type        string   `json:"__type"`
	Message     string   `json:"message"`
	ResourceIDs []string `json:"resourceIds,omitempty"`
}

const invalidParameter = "InvalidParameterException"

func refuse(code, format string, args ...any) *exception {
	return &exception{status: http.StatusBadRequest, Type: code, Message: "ecsq: " + fmt.Sprintf(format, args...)}
}

// These make an exception a smithy.APIError, like those of the SDK.
func (e *exception) Error() string                 { return e.Type + ": " + e.Message }
func (e *exception) ErrorCode() string             { return e.Type[strings.LastIndexByte(e.Type, '#')+1:] }
func (e *exception) ErrorMessage() string          { return e.Message }
func (e *exception) ErrorFault() smithy.ErrorFault { return smithy.FaultUnknown }

// failure returns the answer to a call that failed. A fault of the proxy's own is a
// ServerException, which every SDK tries again, with the same client token.
func (p *Proxy) failure(c call, err error) *answer {
	e, known := errors.AsType[*exception](err)
	if refusal, refused := errors.AsType[*request.Refusal](err); refused {
		e = refuse(invalidParameter, "%s", refusal)
	} else if !known {
		if e = refuse("ServerException", "%s", err); service.Denied(err) {
			e.Type = "AccessDeniedException"
		} else {
			e.status = http.StatusInternalServerError
		}
		if !errors.Is(err, context.Canceled) {
			p.noticeFault(cmp.Or(c.operation, "a call"), err)
		}
	}
	return jsonAnswer(e.status, e)
}
