package localaws

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/smithy-go/middleware"

	"ecsq/shared/internal/local/wire"
)

// Config returns the configuration of SDK clients that reach the world in
// memory, as a caller outside Lambda. A call by the world's owner runs the
// world while it waits. A client given a retryer of its own would sleep and
// jitter in real time; setting RetryMaxAttempts or aws.NopRetryer is fine.
func (w *World) Config() aws.Config { return w.config(nil) }

func (w *World) config(from *instance) aws.Config {
	return aws.Config{
		Region:                     wire.Region,
		BaseEndpoint:               &w.options.Endpoint,
		Credentials:                aws.AnonymousCredentials{},
		HTTPClient:                 memoryClient{world: w, from: from},
		DisableClockSkewCorrection: true,
		APIOptions:                 []func(*middleware.Stack) error{skipAddressing},
		Retryer:                    func() aws.Retryer { return w.retryer(retry.DefaultMaxAttempts, 50*time.Millisecond) },
		ServiceOptions:             []func(string, any){w.adjustClient},
	}
}

// adjustClient sets the options that only some services' clients have.
func (w *World) adjustClient(_ string, options any) {
	tokens := seededTokens{world: w}
	switch options := options.(type) {
	case *dynamodb.Options:
		options.IdempotencyTokenProvider = tokens
		options.Retryer = w.retryer(4, 25*time.Millisecond) // DynamoDB's own defaults
	case *ecs.Options:
		options.IdempotencyTokenProvider = tokens
	}
}

// skipAddressing drops the SDK's steps that address, label and sign a request.
// In memory nothing reads their work, and they take much of a call's CPU time.
func skipAddressing(stack *middleware.Stack) error {
	// Remove fails only for a step that an operation lacks.
	for _, id := range []string{"ClientRequestID", "UserAgent"} {
		_, _ = stack.Build.Remove(id)
	}
	for _, id := range []string{"ResolveAuthScheme", "GetIdentity", "ResolveEndpointV2", "ComputePayloadHash", "setLegacyContextSigningOptions", "Signing"} {
		_, _ = stack.Finalize.Remove(id)
	}
	return nil
}

// retryer is the SDK's standard one, except that it backs off on the virtual
// clock and then tells the SDK that nothing is left to wait.
func (w *World) retryer(attempts int, baseDelay time.Duration) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		throttles := retry.IsErrorThrottles(o.Throttles)
		o.MaxAttempts = attempts
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, err error) (time.Duration, error) {
			base := baseDelay
			if throttles.IsErrorThrottle(err).Bool() {
				base = time.Second
			}
			ceiling := min(base<<min(attempt-1, 16), retry.DefaultMaxBackoff)
			pause := time.Duration(w.Random.Int64N(int64(ceiling)))
			w.sleep(pause)
			return 0, nil
		})
	})
}

// seededTokens replaces the SDK's random idempotency tokens.
type seededTokens struct{ world *World }

func (t seededTokens) GetIdempotencyToken() (string, error) { return wire.UUID(t.world.Random), nil }

type memoryClient struct {
	world *World
	from  *instance
}

func (c memoryClient) Do(request *http.Request) (*http.Response, error) {
	body := make([]byte, max(request.ContentLength, 0))
	if request.Body != nil {
		if _, err := io.ReadFull(request.Body, body); err != nil {
			return nil, err
		}
	}
	out, err := c.world.exchange(c.from, request.Header, body)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode:    out.status,
		Header:        out.header,
		Request:       request,
		Body:          io.NopCloser(bytes.NewReader(out.body)),
		ContentLength: int64(len(out.body)),
	}, nil
}
