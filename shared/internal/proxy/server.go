package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"ecsq/shared/internal/service"
)

// SecretVariable is the environment variable with a secret to use in place of a random one.
const SecretVariable = "ECSQ_PROXY_SECRET"

// When the proxy stops, the calls in progress get drainTime.
const drainTime = 5 * time.Second

var validSecret = regexp.MustCompile(`^[A-Za-z0-9_-]{16,256}$`)

// Server is a proxy that listens.
type Server struct {
	// Env points a client at the proxy. It holds the secret.
	Env map[string]string

	proxy      *Proxy
	http       *http.Server
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start checks the options and the permissions, and then serves on a loopback address
// until Close. Without a secret it makes one up.
func Start(ctx context.Context, s *service.Service, address string, options Options) (*Server, error) {
	if options.Secret == "" {
		options.Secret = rand.Text()
	}
	if !validSecret.MatchString(options.Secret) {
		return nil, service.Usagef("%s must be 16 to 256 letters, digits, hyphens and underscores", SecretVariable)
	}
	if options.CancelOnExit && options.Keys.lease().Key == "" {
		return nil, service.Usagef("--set: lease: the runs need one to end with this process; leave it out, or give lease.key and lease.for")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isLoopback(host) {
		return nil, service.Usagef("--listen: %q is not a loopback address and port, such as 127.0.0.1:4600; whoever reaches the proxy acts as it", address)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever the resolver says
	}
	p := New(s, options)
	for _, to := range p.upstreams {
		if to.fixed != nil && strings.Contains(*to.fixed, ":"+port+"/"+options.Secret) {
			return nil, service.Usagef("the proxy's own AWS settings point at the proxy; give its two variables only to the client")
		}
	}
	if err := p.Check(ctx); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	url := "http://" + listener.Addr().String() + "/" + options.Secret
	server := &Server{
		Env:   map[string]string{"AWS_ENDPOINT_URL_ECS": url, "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": url},
		proxy: p,
		http:  &http.Server{Handler: p, ReadHeaderTimeout: 30 * time.Second, ReadTimeout: time.Minute, IdleTimeout: time.Hour},
	}
	// A signal is the wrapped command's to act on, and it may need ECS to shut down.
	ctx, server.stop = context.WithCancel(context.WithoutCancel(ctx))
	server.background.Go(func() { p.Watch(ctx) })
	if options.CancelOnExit {
		server.background.Go(func() { p.KeepLease(ctx) })
	}
	server.background.Go(func() {
		if err := server.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			p.Options.Notice("the proxy has stopped serving: %v", err)
		}
	})
	return server, nil
}

// Close lets the calls in progress finish, and stops the proxy.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	if err := s.http.Shutdown(ctx); err != nil {
		_ = s.http.Close() // their callers will try again
	}
	s.stop()
	s.background.Wait()
	return s.proxy.Exit(context.Background())
}
