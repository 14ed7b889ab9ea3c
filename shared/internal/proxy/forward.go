package proxy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	endpoints "github.com/aws/smithy-go/endpoints"
)

// upstream is one of the two services that calls pass through to.
type upstream struct {
	signingName string
	// fixed is the endpoint that the AWS settings name in place of AWS's own, if they do.
	fixed   *string
	resolve func(ctx context.Context, region string) (endpoints.Endpoint, error)
}

// upstreamsOf finds the services as the SDK's own clients would.
func upstreamsOf(cfg aws.Config) map[string]upstream {
	return map[string]upstream{ecsAPI: ecsUpstream(cfg), logsAPI: logsUpstream(cfg)}
}

func ecsUpstream(cfg aws.Config) upstream {
	options := ecs.NewFromConfig(cfg).Options()
	resolve := func(ctx context.Context, region string) (endpoints.Endpoint, error) {
		return options.EndpointResolverV2.ResolveEndpoint(ctx, ecs.EndpointParameters{
			Region:       &region,
			Endpoint:     options.BaseEndpoint,
			UseFIPS:      new(options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
			UseDualStack: new(options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
		})
	}
	return upstream{signingName: "ecs", fixed: options.BaseEndpoint, resolve: resolve}
}

func logsUpstream(cfg aws.Config) upstream {
	options := cloudwatchlogs.NewFromConfig(cfg).Options()
	resolve := func(ctx context.Context, region string) (endpoints.Endpoint, error) {
		return options.EndpointResolverV2.ResolveEndpoint(ctx, cloudwatchlogs.EndpointParameters{
			Region:       &region,
			Endpoint:     options.BaseEndpoint,
			UseFIPS:      new(options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
			UseDualStack: new(options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
		})
	}
	return upstream{signingName: "logs", fixed: options.BaseEndpoint, resolve: resolve}
}

// answer is an HTTP response, read whole.
type answer struct {
	status int
	header http.Header
	body   []byte
}

func jsonAnswer(status int, reply any) *answer {
	body, _ := json.Marshal(reply) // replies hold only text, numbers and JSON that was read
	return &answer{status: status, header: http.Header{"Content-Type": {contentType}}, body: body}
}

func (a *answer) write(w http.ResponseWriter) {
	copyHeaders(w.Header(), a.header, "Content-Type", "X-Amzn-Requestid", "X-Amzn-Errortype", "Retry-After")
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // a client that has left needs no answer
}

// decode reads a reply, or returns the *exception that came in its place.
func (a *answer) decode(reply any) error {
	if a.status == http.StatusOK {
		return json.Unmarshal(a.body, reply)
	}
	e := &exception{status: a.status}
	err := json.Unmarshal(a.body, e)
	if err != nil || e.Type == "" {
		return fmt.Errorf("AWS answered with HTTP status %d", a.status)
	}
	return e
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		if value := from.Get(name); value != "" {
			to.Set(name, value)
		}
	}
}

var signer = v4.NewSigner()

// forward sends a call to AWS, once: its sender has retries of its own. The sender's
// signature covers the proxy's address, so the call is signed again.
func (p *Proxy) forward(ctx context.Context, c call) (*answer, error) {
	to := p.upstreams[c.api]
	if to.fixed != nil && c.region != p.service.AWS.Region {
		return nil, refuse(invalidParameter, "the call is signed for %s, but the proxy has an endpoint only for %s; set the command's Region", c.region, p.service.AWS.Region)
	}
	endpoint, err := to.resolve(ctx, c.region)
	if err != nil {
		return nil, err
	}
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URI.String(), bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	out.Header.Set("Content-Type", contentType)
	out.Header.Set("X-Amz-Target", c.api+"."+c.operation)
	copyHeaders(out.Header, c.header, "User-Agent", "Content-Encoding", "X-Amzn-Logs-Format", "X-Amzn-Trace-Id")
	if err := p.sign(ctx, out, c, to.signingName); err != nil {
		return nil, err
	}
	response, err := p.service.AWS.HTTPClient.Do(out)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return &answer{status: response.StatusCode, header: response.Header, body: body}, err
}

func (p *Proxy) sign(ctx context.Context, out *http.Request, c call, signingName string) error {
	if aws.IsCredentialsProvider(p.service.AWS.Credentials, aws.AnonymousCredentials{}) {
		return nil
	}
	credentials, err := p.service.AWS.Credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(c.body)
	return signer.SignHTTP(ctx, credentials, out, hex.EncodeToString(hash[:]), signingName, c.region, p.clock.Now())
}

// exchange forwards a call and decodes its reply.
func (p *Proxy) exchange(ctx context.Context, c call, reply any) error {
	out, err := p.forward(ctx, c)
	if err != nil {
		return err
	}
	return out.decode(reply)
}

// callECS makes a call of the proxy's own.
func (p *Proxy) callECS(ctx context.Context, operation string, in, reply any) error {
	body, _ := json.Marshal(in) // inputs hold only text
	return p.exchange(ctx, call{api: ecsAPI, operation: operation, region: p.service.AWS.Region, body: body}, reply)
}

// object is a JSON object whose unknown fields must get through untouched.
type object map[string]json.RawMessage

// with sets fields. A nil value removes one.
func (o object) with(fields map[string]any) object {
	for name, value := range fields {
		if value == nil {
			delete(o, name)
			continue
		}
		o[name], _ = json.Marshal(value) // values hold only text, numbers and JSON that was read
	}
	return o
}

// with returns the call with some fields of its body changed.
func (c call) with(fields map[string]any) call {
	body := object{}
	_ = json.Unmarshal(c.body, &body) // its operation has decoded it already
	if body == nil {
		body = object{}
	}
	c.body, _ = json.Marshal(body.with(fields))
	return c
}
