// Package proxytest connects SDK clients to a proxy in memory, and so in virtual time.
package proxytest

import (
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ecsq/shared/internal/proxy"
)

// Through returns a configuration whose calls go to whichever proxy current returns.
func Through(cfg aws.Config, current func() *proxy.Proxy) aws.Config {
	cfg.HTTPClient = client(current)
	return cfg
}

type client func() *proxy.Proxy

func (current client) Do(request *http.Request) (*http.Response, error) {
	p := current()
	request.Host = "127.0.0.1"
	request.URL.Path = "/" + p.Options.Secret
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}
