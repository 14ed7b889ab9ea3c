package localaws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// maxRequestBody leaves room for DynamoDB's 4 MB transactions once encoded.
const maxRequestBody = 8 << 20

// Listen listens on a loopback address and refuses any other, because the
// embedded AWS checks no credentials and can run commands.
func Listen(addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("%w; give host and port, such as 127.0.0.1:4599", err)
	}
	if !isLoopback(host) {
		return nil, fmt.Errorf("%q is not a loopback address, and the embedded AWS checks no credentials; use 127.0.0.1:%s", addr, port)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever the resolver says
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// Handler serves the world's APIs while its owner is in Clock.Follow. Once ctx
// has ended, requests get a 503.
func (w *World) Handler(ctx context.Context) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		w.serve(ctx, writer, request)
	})
}

func (w *World) serve(ctx context.Context, writer http.ResponseWriter, request *http.Request) {
	if status, problem := checkNotFromBrowser(request); problem != "" {
		http.Error(writer, problem, status)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(writer, request.Body, maxRequestBody))
	if err != nil {
		status := http.StatusBadRequest
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			status = http.StatusRequestEntityTooLarge
		}
		http.Error(writer, err.Error(), status)
		return
	}
	var out response
	var noReply error
	err = w.Clock.Do(ctx, func() { out, noReply = w.exchange(nil, request.Header, body) })
	if err != nil || ctx.Err() != nil {
		http.Error(writer, "the embedded AWS has stopped", http.StatusServiceUnavailable)
		return
	}
	if noReply != nil {
		panic(http.ErrAbortHandler) // net/http's way to drop the connection
	}
	maps.Copy(writer.Header(), out.header)
	writer.WriteHeader(out.status)
	_, _ = writer.Write(out.body) // a client that has left needs no answer
}

// checkNotFromBrowser refuses what a web page could make a browser send to loopback.
func checkNotFromBrowser(request *http.Request) (status int, problem string) {
	for name := range request.Header {
		if name == "Origin" || strings.HasPrefix(name, "Sec-Fetch-") {
			return http.StatusForbidden, "the embedded AWS does not serve browsers; use the AWS CLI or an SDK"
		}
	}
	// A page whose own name resolves to loopback sends that name.
	if !isLoopback((&url.URL{Host: request.Host}).Hostname()) {
		return http.StatusForbidden, "the Host header must be a loopback address or localhost"
	}
	if request.Method != http.MethodPost {
		return http.StatusMethodNotAllowed, "the embedded AWS takes only POST requests"
	}
	if !hasSDKContentType(request.Header) {
		return http.StatusUnsupportedMediaType, "the Content-Type is not one that the AWS CLI or an SDK sends"
	}
	return http.StatusOK, ""
}

func hasSDKContentType(header http.Header) bool {
	contentType, _, _ := mime.ParseMediaType(header.Get("Content-Type")) // a broken one matches nothing
	if header.Get("X-Amz-Target") == "" {
		return contentType == "application/x-www-form-urlencoded"
	}
	return contentType == "application/x-amz-json-1.0" || contentType == "application/x-amz-json-1.1"
}
