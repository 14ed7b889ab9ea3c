package proxy

import (
	"context"
	"net/http"
	"time"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/core/run"
)

const (
	// registerPatience is below the 60 s after which boto3 gives up.
	registerPatience = 45 * time.Second
	registerPause    = 500 * time.Millisecond
)

// changeAccount forwards a call that outdates what the proxy knows of definitions and clusters.
func (p *Proxy) changeAccount(ctx context.Context, c call) (any, error) {
	defer p.forgetDescribed()
	return p.forward(ctx, c)
}

// registerDefinition waits out ECS's refusal to register two revisions of a family at once.
func (p *Proxy) registerDefinition(ctx context.Context, c call, in struct{ Family string }) (any, error) {
	defer p.forgetDescribed()
	giveUpAt := p.clock.Now().Add(registerPatience)
	if err := p.takeTurn(ctx, in.Family, giveUpAt); err != nil {
		return nil, err
	}
	defer p.registering.Delete(in.Family)
	for {
		out, err := p.registerOnce(ctx, c, in.Family)
		if err != nil {
			return out, err
		}
		if !isThrottled(out) || p.clock.Now().After(giveUpAt) {
			return out, nil
		}
		jitter := time.Duration(p.service.Random.Int64N(int64(registerPause)))
		if err := p.clock.Sleep(ctx, registerPause+jitter); err != nil {
			return nil, err
		}
	}
}

// takeTurn waits until no other caller registers the family. A refused try uses up
// ECS's one call a second too, so the proxy's own callers must not compete.
func (p *Proxy) takeTurn(ctx context.Context, family string, giveUpAt time.Time) error {
	for {
		_, taken := p.registering.LoadOrStore(family, true)
		if !taken {
			return nil
		}
		if p.clock.Now().After(giveUpAt) {
			return refuse("ThrottlingException", "too many revisions of the family are waiting to be registered")
		}
		if err := p.clock.Sleep(ctx, registerPause/10); err != nil {
			return err
		}
	}
}

func isThrottled(out *answer) bool {
	if out.status == http.StatusOK {
		return false
	}
	refusal := out.decode(nil)
	return ecsapi.Classify(refusal).Outcome == run.RateLimited
}
