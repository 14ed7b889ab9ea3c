package localaws_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"golang.org/x/sync/errgroup"

	"ecsq/shared/internal/local/localaws"
)

// serve follows the wall clock until the test ends or stop is called.
func serve(t *testing.T) (endpoint, queue string, stop func()) {
	listener := must(localaws.Listen("localhost:0"))
	endpoint = "http://" + listener.Addr().String()
	f := deploy(t, localaws.Options{Endpoint: endpoint}, nil, nil)
	ctx, stop := context.WithCancel(t.Context())
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: f.Handler(ctx)}}
	server.Start()
	followed := make(chan struct{})
	go func() { f.Clock.Follow(ctx); close(followed) }()
	t.Cleanup(func() { <-followed; server.Close() })
	return endpoint, f.queue, stop
}

func TestServesSignedClientsSideBySide(t *testing.T) {
	endpoint, queue, stop := serve(t)
	config := aws.Config{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("a", "b", ""), RetryMaxAttempts: 1}
	equal(t, "the queue is at the endpoint", strings.HasPrefix(queue, endpoint+"/"), true)
	equal(t, "stacks", len(must(cloudformation.NewFromConfig(config).DescribeStacks(t.Context(), nil)).Stacks), 1)

	client := sqs.NewFromConfig(config)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			out, err := client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &queue, WaitTimeSeconds: 20})
			equal(t, "a long poll got a message", err == nil && len(out.Messages) == 1, true)
			return err
		})
		group.Go(func() error {
			_, err := client.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &queue, MessageBody: aws.String("a")})
			return err
		})
	}
	equal(t, "calls", group.Wait(), nil)

	stop()
	if _, err := client.ListQueues(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("a stopped server gave %v", err)
	}
}

func TestHandlerRefusesWhatIsNotAnAWSClient(t *testing.T) {
	endpoint, _, _ := serve(t)
	for name, test := range map[string]struct {
		method, host, header, value, body string
		want                              int
	}{
		"an SDK":            {want: http.StatusOK},
		"localhost":         {host: "localhost:4599", want: http.StatusOK},
		"IPv6 loopback":     {host: "[::1]:4599", want: http.StatusOK},
		"a page":            {header: "Origin", value: "null", want: http.StatusForbidden},
		"a browser":         {header: "Sec-Fetch-Mode", value: "no-cors", want: http.StatusForbidden},
		"a foreign host":    {host: "rebound.example:4599", want: http.StatusForbidden},
		"a lookalike host":  {host: "127.0.0.1.example", want: http.StatusForbidden},
		"plain text":        {header: "Content-Type", value: "text/plain", want: http.StatusUnsupportedMediaType},
		"a form for JSON":   {header: "Content-Type", value: "application/x-www-form-urlencoded", want: http.StatusUnsupportedMediaType},
		"GET":               {method: http.MethodGet, want: http.StatusMethodNotAllowed},
		"a huge body":       {body: strings.Repeat(" ", 8<<20+1), want: http.StatusRequestEntityTooLarge},
		"broken JSON":       {body: "{", want: http.StatusBadRequest},
		"an unknown target": {header: "X-Amz-Target", value: "Kinesis.ListStreams", want: http.StatusBadRequest},
	} {
		request := must(http.NewRequestWithContext(t.Context(), cmp.Or(test.method, http.MethodPost), endpoint, strings.NewReader(cmp.Or(test.body, "{}"))))
		request.Host = test.host
		request.Header.Set("Content-Type", "application/x-amz-json-1.0")
		request.Header.Set("X-Amz-Target", "AmazonSQS.ListQueues")
		if test.header != "" {
			request.Header.Set(test.header, test.value)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		response.Body.Close()
		equal(t, name, response.StatusCode, test.want)
	}
}

func TestListenRefusesOtherAddresses(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "host.example:0", "4599"} {
		if refusal := code(localaws.Listen(addr)); !strings.Contains(refusal, "127.0.0.1:") {
			t.Errorf("%s: want a refusal that suggests an address, got %q", addr, refusal)
		}
	}
}
