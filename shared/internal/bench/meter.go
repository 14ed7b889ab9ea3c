package main

import (
	"context"
	"net/http"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/vtime"
)

// A meter adds up the CPU time of the handlers and their SDK clients, without
// that of the embedded AWS or of collecting garbage in a heap that it fills.
// One process runs at a time, so the meter runs from when a handler gets control
// until it calls AWS, waits or returns.
type meter struct {
	total, since time.Duration
	running      bool
}

func (m *meter) start() {
	m.lap()
	m.running = true
}

func (m *meter) stop() {
	m.lap()
	m.running = false
}

// lap adds the time since the last lap, if the meter was running.
func (m *meter) lap() {
	now := cpuTime()
	if m.running {
		m.total += now - m.since
	}
	m.since = now
}

// counting runs code with the meter running, and then stops it.
func (m *meter) counting(code func()) {
	m.start()
	code()
	m.stop()
}

// notCounting runs code with the meter stopped, and then starts it.
func (m *meter) notCounting(code func()) {
	m.stop()
	code()
	m.start()
}

// collectBetweenHandlers takes over from the runtime's collector, which would
// work during them, until the result is called.
func (m *meter) collectBetweenHandlers(clock *vtime.Scheduler) (restore func()) {
	const leastGarbage = 256 << 20
	percent := debug.SetGCPercent(-1)
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	var tick func()
	tick = func() {
		m.stop()
		metrics.Read(heap)
		live := heap[0].Value.Uint64()
		all := heap[1].Value.Uint64()
		if all > live+max(2*live, leastGarbage) {
			runtime.GC()
		}
		clock.After(100*time.Millisecond, tick)
	}
	tick()
	return func() { debug.SetGCPercent(percent) }
}

// attach returns a platform whose AWS calls and waits stop the meter.
func (m *meter) attach(on platform.Platform) platform.Platform {
	on.AWS.HTTPClient = meteredClient{HTTPClient: on.AWS.HTTPClient, meter: m}
	on.Clock = meteredClock{Clock: on.Clock, meter: m}
	return on
}

func (m *meter) measure(code localaws.Function) localaws.Function {
	return func(on platform.Platform) (handler lambda.Handler, err error) {
		on = m.attach(on)
		m.counting(func() { handler, err = code(on) })
		return meteredHandler{Handler: handler, meter: m}, err
	}
}

type meteredHandler struct {
	lambda.Handler
	meter *meter
}

func (h meteredHandler) Invoke(ctx context.Context, payload []byte) (reply []byte, err error) {
	h.meter.counting(func() { reply, err = h.Handler.Invoke(ctx, payload) })
	return reply, err
}

type meteredClient struct {
	aws.HTTPClient
	meter *meter
}

func (c meteredClient) Do(request *http.Request) (*http.Response, error) {
	c.meter.stop()
	defer c.meter.start()
	return c.HTTPClient.Do(request)
}

type meteredClock struct {
	platform.Clock
	meter *meter
}

func (c meteredClock) Sleep(ctx context.Context, d time.Duration) (err error) {
	c.meter.notCounting(func() { err = c.Clock.Sleep(ctx, d) })
	return err
}

func (c meteredClock) Parallel(n, width int, body func(int)) {
	c.meter.notCounting(func() {
		c.Clock.Parallel(n, width, func(i int) {
			c.meter.counting(func() { body(i) })
		})
	})
}
