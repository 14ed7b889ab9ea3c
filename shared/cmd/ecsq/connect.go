package main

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
	"github.com/spf13/cobra"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/service"
)

const (
	endpointVariable = "ECSQ_LOCAL_ENDPOINT"
	// dummyKey serves as both halves of a credential that nothing checks.
	dummyKey = "local"
	// callTimeout leaves room for a full batch on a slow uplink.
	callTimeout = 30 * time.Second
	// awsTries is above the SDK's 3, as listing and logs can meet a throttle.
	awsTries = 6
)

// connected returns the RunE of a command that starts by finding the stack.
func (a *app) connected(body func(ctx context.Context, o *service.Service, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		o, err := a.connect(command.Context())
		if err != nil {
			return err
		}
		return body(command.Context(), o, args)
	}
}

// connect finds the stack that the flags name.
func (a *app) connect(ctx context.Context) (*service.Service, error) {
	configure := a.accountConfig
	if a.local {
		configure = a.localConfig
	}
	cfg, err := configure(ctx)
	if err != nil {
		return nil, err
	}
	p, err := service.Open(ctx, platform.FromConfig(cfg), a.stack)
	if a.local && errors.Is(err, service.ErrNoStack) {
		err = fmt.Errorf("`ecsq local` serves no stack %q; give both commands the same --stack", a.stack)
	}
	return p, err
}

func (a *app) accountConfig(ctx context.Context) (aws.Config, error) {
	const orLocal = "or use `ecsq local` and --local, which need no account"
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(a.region), config.WithSharedConfigProfile(a.profile),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(callTimeout)))
	if err != nil {
		return cfg, usagef("reading the AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return cfg, usagef("no AWS Region is set; give --region or AWS_REGION, %s", orLocal)
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return cfg, fmt.Errorf("%w\nno AWS credentials work; sign in as for the AWS CLI and give --profile, %s", err, orLocal)
	}
	cfg.RetryMaxAttempts = cmp.Or(cfg.RetryMaxAttempts, awsTries)
	return cfg, nil
}

// localConfig takes nothing from the user's AWS settings, so it cannot reach an account.
func (a *app) localConfig(ctx context.Context) (aws.Config, error) {
	if a.region != "" || a.profile != "" {
		return aws.Config{}, usagef("--local uses no AWS settings; leave out --region and --profile")
	}
	address, err := loopbackAddress(cmp.Or(os.Getenv(endpointVariable), localaws.DefaultEndpoint))
	if err != nil {
		return aws.Config{}, err
	}
	probe, err := (&net.Dialer{Timeout: callTimeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return aws.Config{}, fmt.Errorf("nothing listens at %s; start `ecsq local` in another terminal, or set %s to the address that it printed", address, endpointVariable)
	}
	_ = probe.Close() // nothing was written
	return aws.Config{
		Region: wire.Region, BaseEndpoint: aws.String("http://" + address.String()),
		Credentials: credentials.NewStaticCredentialsProvider(dummyKey, dummyKey, ""),
		HTTPClient:  awshttp.NewBuildableClient().WithTimeout(callTimeout).WithTransportOptions(func(t *http.Transport) { t.Proxy = nil }),
	}, nil
}

func loopbackAddress(endpoint string) (netip.AddrPort, error) {
	if parsed, err := url.Parse(endpoint); err == nil && parsed.Scheme == "http" {
		host := parsed.Hostname()
		if host == "localhost" {
			host = "127.0.0.1" // whatever the resolver says
		}
		if address, err := netip.ParseAddrPort(net.JoinHostPort(host, parsed.Port())); err == nil && address.Addr().IsLoopback() {
			return address, nil
		}
	}
	return netip.AddrPort{}, usagef("%s must be a loopback URL with a port, such as %s", endpointVariable, localaws.DefaultEndpoint)
}
