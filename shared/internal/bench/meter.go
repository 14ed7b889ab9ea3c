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

func (m *meter) set(running bool) {
	now := cpuTime()
	if m.running {
		m.total += now - m.since
	}
	m.since, m.running = now, running
}

// during runs code with the meter in one state, and leaves it in the other.
func (m *meter) during(running bool, code func()) {
	m.set(running)
	code()
	m.set(!running)
}

// collectBetweenHandlers takes over from the runtime's collector, which would
// work during them, until the result is called.
func (m *meter) collectBetweenHandlers(clock *vtime.Scheduler) (restore func()) {
	const leastGarbage = 256 << 20
	percent := debug.SetGCPercent(-1)
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	var tick func()
	tick = func() {
		m.set(false)
		metrics.Read(heap)
		if live, all := heap[0].Value.Uint64(), heap[1].Value.Uint64(); all > live+max(2*live, leastGarbage) {
			runtime.GC()
		}
		clock.After(100*time.Millisecond, tick)
	}
	tick()
	return func() { debug.SetGCPercent(percent) }
}

func (m *meter) measure(code localaws.Function) localaws.Function {
	return func(on platform.Platform) (handler lambda.Handler, err error) {
		on.AWS.HTTPClient, on.Clock = meteredClient{on.AWS.HTTPClient, m}, meteredClock{on.Clock, m}
		m.during(true, func() { handler, err = code(on) })
		return meteredHandler{handler, m}, err
	}
}

type meteredHandler struct {
	lambda.Handler
	*meter
}

func (h meteredHandler) Invoke(ctx context.Context, payload []byte) (reply []byte, err error) {
	h.during(true, func() { reply, err = h.Handler.Invoke(ctx, payload) })
	return reply, err
}

type meteredClient struct {
	aws.HTTPClient
	*meter
}

func (c meteredClient) Do(request *http.Request) (*http.Response, error) {
	c.set(false)
	defer c.set(true)
	return c.HTTPClient.Do(request)
}

type meteredClock struct {
	platform.Clock
	*meter
}

func (c meteredClock) Sleep(ctx context.Context, d time.Duration) (err error) {
	c.during(false, func() { err = c.Clock.Sleep(ctx, d) })
	return err
}

func (c meteredClock) Parallel(n, width int, body func(int)) {
	c.during(false, func() { c.Clock.Parallel(n, width, func(i int) { c.during(true, func() { body(i) }) }) })
}
