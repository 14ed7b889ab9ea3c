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
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	endpoints "github.com/aws/smithy-go/endpoints"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/run"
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
	e, l := ecs.NewFromConfig(cfg).Options(), cloudwatchlogs.NewFromConfig(cfg).Options()
	return map[string]upstream{
		ecsAPI: {"ecs", e.BaseEndpoint, func(ctx context.Context, region string) (endpoints.Endpoint, error) {
			return e.EndpointResolverV2.ResolveEndpoint(ctx, ecs.EndpointParameters{
				Region: &region, Endpoint: e.BaseEndpoint,
				UseFIPS:      new(e.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
				UseDualStack: new(e.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
			})
		}},
		logsAPI: {"logs", l.BaseEndpoint, func(ctx context.Context, region string) (endpoints.Endpoint, error) {
			return l.EndpointResolverV2.ResolveEndpoint(ctx, cloudwatchlogs.EndpointParameters{
				Region: &region, Endpoint: l.BaseEndpoint,
				UseFIPS:      new(l.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
				UseDualStack: new(l.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
			})
		}},
	}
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
	if json.Unmarshal(a.body, e) != nil || e.Type == "" {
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
	if to.fixed != nil && c.region != p.AWS.Region {
		return nil, refuse(invalidParameter, "the call is signed for %s, but the proxy has an endpoint only for %s; set the command's Region", c.region, p.AWS.Region)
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
	if !aws.IsCredentialsProvider(p.AWS.Credentials, aws.AnonymousCredentials{}) {
		credentials, err := p.AWS.Credentials.Retrieve(ctx)
		if err != nil {
			return nil, err
		}
		hash := sha256.Sum256(c.body)
		if err := signer.SignHTTP(ctx, credentials, out, hex.EncodeToString(hash[:]), to.signingName, c.region, p.Clock.Now()); err != nil {
			return nil, err
		}
	}
	response, err := p.AWS.HTTPClient.Do(out)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return &answer{response.StatusCode, response.Header, body}, err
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
	return p.exchange(ctx, call{api: ecsAPI, operation: operation, region: p.AWS.Region, body: body}, reply)
}

// object is a JSON object whose unknown fields must get through untouched.
type object map[string]json.RawMessage

// with sets fields. A nil value removes one.
func (o object) with(fields map[string]any) object {
	for name, value := range fields {
		if o[name], _ = json.Marshal(value); value == nil {
			delete(o, name)
		}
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

// changeAccount forwards a call that outdates what the proxy knows of definitions and clusters.
func (p *Proxy) changeAccount(ctx context.Context, c call) (any, error) {
	defer p.forgetDescribed()
	return p.forward(ctx, c)
}

// registerDefinition waits out ECS's refusal to register two revisions of a family at once.
func (p *Proxy) registerDefinition(ctx context.Context, c call, in struct{ Family string }) (any, error) {
	const patience, pause = 45 * time.Second, 500 * time.Millisecond // boto3 gives up after 60 s
	defer p.forgetDescribed()
	giveUpAt := p.Clock.Now().Add(patience)
	// A refused try uses up ECS's one call a second too, so the proxy's own callers take turns.
	for {
		if _, taken := p.registering.LoadOrStore(in.Family, true); !taken {
			break
		}
		if p.Clock.Now().After(giveUpAt) {
			return nil, refuse("ThrottlingException", "too many revisions of the family are waiting to be registered")
		}
		if err := p.Clock.Sleep(ctx, pause/10); err != nil {
			return nil, err
		}
	}
	defer p.registering.Delete(in.Family)
	for {
		out, err := p.registerOnce(ctx, c, in.Family)
		if err != nil || out.status == http.StatusOK || p.Clock.Now().After(giveUpAt) ||
			ecsapi.Classify(out.decode(nil)).Outcome != run.RateLimited {
			return out, err
		}
		if err := p.Clock.Sleep(ctx, pause+time.Duration(p.Random.Int64N(int64(pause)))); err != nil {
			return nil, err
		}
	}
}
