package client_test

import (
	"context"
	"log"
	"net/http/httptest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/sandbox"
)

// embeddedAWS gives the examples a stack whose tasks understand "sleep N" and "exit N".
func embeddedAWS() (cfg aws.Config, stop func()) {
	cfg, _, stop = startStack(localecs.DefaultScript)
	return cfg, stop
}

// startStack serves a stack on loopback and on the wall clock, whose tasks follow the script.
func startStack(script func(*localecs.Task) localecs.Behaviour) (cfg aws.Config, outputs map[string]string, stop func()) {
	server := httptest.NewUnstartedServer(nil)
	endpoint := "http://" + server.Listener.Addr().String()
	quick := localaws.Latency{Call: time.Millisecond, RunTask: time.Millisecond, Event: time.Millisecond, Poller: time.Millisecond}
	box, err := sandbox.New(localaws.Options{Start: time.Now(), Endpoint: endpoint, Latency: quick}, nil)
	if err != nil {
		log.Panic(err)
	}
	box.ECS.AddCluster(localecs.Cluster{Name: "default"})
	box.ECS.Script = script

	ctx, cancel := context.WithCancel(context.Background())
	server.Config.Handler = box.Handler(ctx)
	server.Start()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		box.Clock.Follow(ctx)
		box.Close()
	}()
	stop = func() {
		cancel()
		<-stopped
		server.Close()
	}
	cfg = aws.Config{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
	return cfg, box.Stack.Outputs, stop
}
