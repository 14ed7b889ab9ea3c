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
	if err == nil {
		return nil
	}
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is && mismatch.Field != "" {
		return refuse("SerializationException", "%s has the wrong type", mismatch.Field)
	}
	return refuse("SerializationException", "the body is not a JSON object")
}

// ServeHTTP implements http.Handler.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := p.answer(w, r)
	out.write(w)
}

func (p *Proxy) answer(w http.ResponseWriter, r *http.Request) *answer {
	c, err := p.accept(w, r)
	if err != nil {
		return p.failure(c, err)
	}
	reply, err := p.route(r.Context(), c)
	if err != nil {
		return p.failure(c, err)
	}
	if relayed, ok := reply.(*answer); ok {
		return relayed
	}
	return jsonAnswer(http.StatusOK, reply)
}

func (p *Proxy) route(ctx context.Context, c call) (any, error) {
	// A task may log to any Region, but the stack runs tasks only in its own.
	if c.api == ecsAPI && c.region != p.service.AWS.Region {
		p.noticeOnce("calls to ECS in %s are not queued, because the stack is in %s", c.region, p.service.AWS.Region)
		return p.forward(ctx, c)
	}
	serve := operations[c.api+"."+c.operation]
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
	names := target.FindStringSubmatch(r.Header.Get("X-Amz-Target"))
	switch {
	case mayBeFromBrowser(r):
		return call{}, forbid("the proxy serves no browser, and no host but loopback")
	case !p.hasSecret(r):
		return call{}, forbid("the URL lacks the proxy's secret; use AWS_ENDPOINT_URL_ECS as the proxy gave it")
	case r.Method != http.MethodPost || names == nil:
		return call{}, forbid("the proxy serves only ECS and CloudWatch Logs")
	}
	c := call{api: names[1], operation: names[2], region: p.service.AWS.Region, header: r.Header}
	if signature := r.Header.Get("Authorization"); signature != "" {
		scope := signedRegion.FindStringSubmatch(signature)
		if scope == nil {
			return call{}, forbid("the call's signature names no Region")
		}
		c.region = scope[1]
	}
	body, err := readBody(w, r)
	c.body = body
	return c, err
}

func mayBeFromBrowser(r *http.Request) bool {
	if r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" {
		return true
	}
	// A page whose own name resolves to loopback sends that name as the host.
	address := url.URL{Host: r.Host}
	return !isLoopback(address.Hostname())
}

func (p *Proxy) hasSecret(r *http.Request) bool {
	given := strings.Trim(r.URL.Path, "/")
	return subtle.ConstantTimeCompare([]byte(given), []byte(p.Options.Secret)) == 1
}

var errTooLarge = &exception{
	status:  http.StatusRequestEntityTooLarge,
	Type:    "RequestEntityTooLargeException",
	Message: fmt.Sprintf("ecsq: the body is over the proxy's limit of %d bytes", MaxBodyBytes),
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBodyBytes {
		return nil, errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	}
	return body, err
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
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

func forbid(message string) *exception {
	return &exception{status: http.StatusForbidden, Type: "AccessDeniedException", Message: "ecsq: " + message}
}

// These make an exception a smithy.APIError, like those of the SDK.
func (e *exception) Error() string                 { return e.Type + ": " + e.Message }
func (e *exception) ErrorCode() string             { return e.Type[strings.LastIndexByte(e.Type, '#')+1:] }
func (e *exception) ErrorMessage() string          { return e.Message }
func (e *exception) ErrorFault() smithy.ErrorFault { return smithy.FaultUnknown }

// failure returns the answer to a call that failed. A fault of the proxy's own is a
// ServerException, which every SDK tries again, with the same client token.
func (p *Proxy) failure(c call, err error) *answer {
	if refusal, refused := errors.AsType[*request.Refusal](err); refused {
		return refuse(invalidParameter, "%s", refusal).answer()
	}
	if e, known := errors.AsType[*exception](err); known {
		return e.answer()
	}
	if !errors.Is(err, context.Canceled) {
		p.noticeFault(cmp.Or(c.operation, "a call"), err)
	}
	if service.Denied(err) {
		return refuse("AccessDeniedException", "%s", err).answer()
	}
	e := refuse("ServerException", "%s", err)
	e.status = http.StatusInternalServerError
	return e.answer()
}

func (e *exception) answer() *answer { return jsonAnswer(e.status, e) }
