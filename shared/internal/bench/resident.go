package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localevents"
)

// residentMemory runs the real binaries against an embedded AWS on loopback.
// The submitter gets full batches that all launch. The finalizer gets its
// largest work: sweeps of as long a backlog as one reads, with tasks to check.
func (b *bench) residentMemory(binaries map[string]string) error {
	const (
		backlog = 20_000
		slots   = 200
		batches = 20
		age     = 5 * time.Minute
	)
	listener, err := localaws.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	endpoint := "http://" + listener.Addr().String()

	return b.with(setup{world: localaws.Options{Start: time.Now().Add(-age), Endpoint: endpoint}}, func(t *trial) error {
		jobs := drawJobs(b.seed, backlog+10*batches)
		for i := range jobs {
			jobs[i].holds = time.Hour
		}
		t.addSlots(slots, slotsPerInstance)
		t.Events.Deliveries = func(string, []byte) []time.Duration { return nil } // all is left to the real finalizer
		if err := t.send(mapped(jobs[:backlog], job.onInstances)...); err != nil {
			return err
		}
		for time.Since(t.Clock.Now()) > 100*time.Millisecond {
			t.Pass(time.Since(t.Clock.Now()))
		}
		t.PausePollers(true)

		sweep := localevents.Event{DetailType: "Scheduled Event", Detail: []byte("{}")}.JSON()
		work := map[string][][]byte{"Finalizer": {sweep, sweep, sweep}}
		for batch := range slices.Chunk(jobs[backlog:], 10) {
			work["Submitter"] = append(work["Submitter"], batchOf(mapped(batch, job.onFargate)))
		}
		return t.whileServed(listener, func() error {
			for _, function := range functions {
				env := t.Stack.Env(function)
				env["AWS_ENDPOINT_URL"] = endpoint
				peak, err := peakResident(binaries[function], env, work[function])
				if err != nil {
					return fmt.Errorf("%s: %w", function, err)
				}
				b.atMost(function+", peak resident memory", "%.1f MB", float64(peak)/megabyte, 40)
			}
			return nil
		})
	})
}

func batchOf(bodies []string) []byte {
	messages := mapped(bodies, func(body string) events.SQSMessage {
		return events.SQSMessage{MessageId: "message", ReceiptHandle: "handle", Body: body}
	})
	payload, _ := json.Marshal(events.SQSEvent{Records: messages}) // strings always encode
	return payload
}

// whileServed serves the world in real time for as long as work takes.
func (t *trial) whileServed(listener net.Listener, work func() error) error {
	ctx, stop := context.WithCancel(context.Background())
	server := &http.Server{Handler: t.Handler(ctx), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	done := make(chan error, 1)
	go func() {
		defer stop()
		done <- work()
	}()
	t.Clock.Follow(ctx)
	return errors.Join(<-done, server.Close())
}
