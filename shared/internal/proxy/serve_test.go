package proxy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"ecsq/shared/internal/proxy"
)

const ecsAPI = "AmazonEC2ContainerServiceV20141113."

func post(target, body string) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:4600/"+secret+"/", strings.NewReader(body))
	request.Header.Set("X-Amz-Target", target)
	return request
}

func signedFor(region string, request *http.Request) *http.Request {
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=CALLER/20270104/"+region+"/ecs/aws4_request, SignedHeaders=host, Signature=0")
	request.Header.Set("X-Amz-Security-Token", "the caller's")
	return request
}

func (r *rig) serve(request *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	r.proxy.ServeHTTP(recorder, request)
	return recorder
}

func TestOnlyTheWrappedCommandIsServed(t *testing.T) {
	r := newRig(t, 0)
	large := strings.Repeat(" ", proxy.MaxBodyBytes+1)
	for name, c := range map[string]struct {
		change func(*http.Request)
		want   int
	}{
		"as it should be":  {func(*http.Request) {}, http.StatusOK},
		"no secret":        {func(q *http.Request) { q.URL.Path = "/" }, http.StatusForbidden},
		"most of it":       {func(q *http.Request) { q.URL.Path = "/" + secret[1:] }, http.StatusForbidden},
		"a page's script":  {func(q *http.Request) { q.Header.Set("Origin", "null") }, http.StatusForbidden},
		"a browser":        {func(q *http.Request) { q.Header.Set("Sec-Fetch-Site", "none") }, http.StatusForbidden},
		"another host":     {func(q *http.Request) { q.Host = "page.example:4600" }, http.StatusForbidden},
		"GET":              {func(q *http.Request) { q.Method = http.MethodGet }, http.StatusForbidden},
		"another service":  {func(q *http.Request) { q.Header.Set("X-Amz-Target", "DynamoDB_20120810.Query") }, http.StatusForbidden},
		"no Region":        {func(q *http.Request) { signedFor("not.a.region", q) }, http.StatusForbidden},
		"another Region":   {func(q *http.Request) { signedFor("eu-west-1", q) }, http.StatusBadRequest}, // the endpoint is one Region's
		"a large body":     {func(q *http.Request) { q.ContentLength = proxy.MaxBodyBytes + 1 }, http.StatusRequestEntityTooLarge},
		"one of no length": {func(q *http.Request) { q.ContentLength, q.Body = -1, io.NopCloser(strings.NewReader(large)) }, http.StatusRequestEntityTooLarge},
	} {
		request, before := post(ecsAPI+"ListClusters", "{}"), r.calls()
		c.change(request)
		if got := r.serve(request).Code; got != c.want || (r.calls() > before) != (c.want == http.StatusOK) {
			t.Errorf("%s: status %d after %d calls to AWS, want %d", name, got, r.calls()-before, c.want)
		}
	}
}

func TestABadBodyIsRefusedWithoutBeingQuoted(t *testing.T) {
	r := newRig(t, 0)
	for _, body := range []string{
		``, `null`, `hunter2`, `["hunter2"]`, `{"taskDefinition": {"hunter2": 1}}`, `{"taskDefinition": "job", "count": "hunter2"}`,
		`{"taskDefinition": "job", "roles": [{"name": "hunter2"}]}`,
		`{"taskDefinition": "job", "overrides": {"containerOverrides": [{"name": "app", "environment": [{"name": "", "value": "hunter2"}]}]}}`,
	} {
		if got := r.serve(post(ecsAPI+"RunTask", body)); got.Code != http.StatusBadRequest || strings.Contains(got.Body.String(), "hunter2") {
			t.Errorf("%s: %d %s", body, got.Code, got.Body)
		}
	}
	equal(t, "notices", r.notices, nil)
}

// network keeps what would be sent, and answers every call with an empty object.
type network struct{ sent []*http.Request }

func (n *network) Do(request *http.Request) (*http.Response, error) {
	n.sent = append(n.sent, request)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func TestACallKeepsItsRegionAndGetsTheProxysSignature(t *testing.T) {
	r, net := newRig(t, 0), &network{}
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
	r.Service.AWS.BaseEndpoint, r.Service.AWS.HTTPClient = nil, net
	r.Service.AWS.Credentials = credentials.NewStaticCredentialsProvider("PROXY", "dummy", "")
	r.restart(proxy.Options{})
	for _, c := range []struct{ target, region, service string }{
		{ecsAPI + "ListServices", "us-east-1", "ecs"}, {ecsAPI + "RunTask", "eu-west-1", "ecs"}, {"Logs_20140328.GetLogEvents", "us-gov-west-1", "logs"},
	} {
		r.serve(signedFor(c.region, post(c.target, `{"taskDefinition": "job"}`)))
		sent := net.sent[len(net.sent)-1]
		equal(t, "the address", sent.URL.String(), "https://"+c.service+"."+c.region+".amazonaws.com")
		if scope := "Credential=PROXY/20270104/" + c.region + "/" + c.service + "/"; !strings.Contains(sent.Header.Get("Authorization"), scope) || sent.Header.Get("X-Amz-Security-Token") != "" {
			t.Errorf("%s went out with %v", c.target, sent.Header)
		}
	}
	equal(t, "notices", r.notices, []string{"calls to ECS in eu-west-1 are not queued, because the stack is in us-east-1"})
}
