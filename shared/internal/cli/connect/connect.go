// Package connect finds a stack, in an AWS account or in `ecsq local`.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
)

const (
	// EndpointVariable is the environment variable with the address of `ecsq local`.
	EndpointVariable = "ECSQ_LOCAL_ENDPOINT"
	// DummyKey serves as both halves of a credential that nothing checks.
	DummyKey = "local"
	// callTimeout leaves room for a full batch on a slow uplink.
	callTimeout = 30 * time.Second
	// awsTries is above the SDK's 3, as listing and logs can meet a throttle.
	awsTries = 6
)

// Target is the stack that the command line's flags name.
type Target struct {
	Stack, Region, Profile string
	// Local picks the stack of `ecsq local` in place of an AWS account.
	Local bool
}

// Open finds the stack.
func (t Target) Open(ctx context.Context) (*service.Service, error) {
	configure := t.accountConfig
	if t.Local {
		configure = t.localConfig
	}
	cfg, err := configure(ctx)
	if err != nil {
		return nil, err
	}
	s, err := service.Open(ctx, platform.FromConfig(cfg), t.Stack)
	if t.Local && errors.Is(err, service.ErrNoStack) {
		err = fmt.Errorf("`ecsq local` serves no stack %q; give both commands the same --stack", t.Stack)
	}
	return s, err
}

func (t Target) accountConfig(ctx context.Context) (aws.Config, error) {
	const orLocal = "or use `ecsq local` and --local, which need no account"
	cfg, err := config.LoadDefaultConfig(
		ctx,
		config.WithRegion(t.Region),
		config.WithSharedConfigProfile(t.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(callTimeout)),
	)
	if err != nil {
		return cfg, service.Usagef("reading the AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return cfg, service.Usagef("no AWS Region is set; give --region or AWS_REGION, %s", orLocal)
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return cfg, fmt.Errorf("%w\nno AWS credentials work; sign in as for the AWS CLI and give --profile, %s", err, orLocal)
	}
	cfg.RetryMaxAttempts = cmp.Or(cfg.RetryMaxAttempts, awsTries)
	return cfg, nil
}

// localConfig takes nothing from the user's AWS settings, so it cannot reach an account.
func (t Target) localConfig(ctx context.Context) (aws.Config, error) {
	if t.Region != "" || t.Profile != "" {
		return aws.Config{}, service.Usagef("--local uses no AWS settings; leave out --region and --profile")
	}
	address, err := loopbackAddress(cmp.Or(os.Getenv(EndpointVariable), localaws.DefaultEndpoint))
	if err != nil {
		return aws.Config{}, err
	}
	probe, err := (&net.Dialer{Timeout: callTimeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return aws.Config{}, fmt.Errorf("nothing listens at %s; start `ecsq local` in another terminal, or set %s to the address that it printed", address, EndpointVariable)
	}
	_ = probe.Close() // nothing was written
	noProxy := func(transport *http.Transport) { transport.Proxy = nil }
	return aws.Config{
		Region:       wire.Region,
		BaseEndpoint: aws.String("http://" + address.String()),
		Credentials:  credentials.NewStaticCredentialsProvider(DummyKey, DummyKey, ""),
		HTTPClient:   awshttp.NewBuildableClient().WithTimeout(callTimeout).WithTransportOptions(noProxy),
	}, nil
}

func loopbackAddress(endpoint string) (netip.AddrPort, error) {
	notLoopback := service.Usagef("%s must be a loopback URL with a port, such as %s", EndpointVariable, localaws.DefaultEndpoint)
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Scheme != "http" {
		return netip.AddrPort{}, notLoopback
	}
	host := parsed.Hostname()
	if host == "localhost" {
		host = "127.0.0.1" // whatever the resolver says
	}
	address, err := netip.ParseAddrPort(net.JoinHostPort(host, parsed.Port()))
	if err != nil || !address.Addr().IsLoopback() {
		return netip.AddrPort{}, notLoopback
	}
	return address, nil
}

// LocalEnv returns the variables that point any AWS client, and ecsq, at `ecsq local`.
func LocalEnv(endpoint string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL":      endpoint,
		"AWS_REGION":            wire.Region,
		"AWS_DEFAULT_REGION":    wire.Region,
		"AWS_ACCESS_KEY_ID":     DummyKey,
		"AWS_SECRET_ACCESS_KEY": DummyKey,
		EndpointVariable:        endpoint,
	}
}
