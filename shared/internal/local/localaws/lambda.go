package localaws

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/local/wire"
)

// Function is a function's code. It is called at each cold start.
type Function func(platform.Platform) (lambda.Handler, error)

// Usage is what one function has used. Only waiting takes virtual time, so
// GBSeconds leaves out computing and cold starts.
type Usage struct {
	Invocations int
	// Errors counts invocations that failed, timed out or were killed.
	Errors     int
	ColdStarts int
	GBSeconds  float64
	// LogBytes includes Lambda's own START, END and REPORT lines.
	LogBytes int64
}

const (
	sampleID        = "00000000-0000-4000-8000-000000000000"
	lambdaLineBytes = len("START RequestId: "+sampleID+" Version: $LATEST\n") + len("END RequestId: "+sampleID+"\n") +
		len("REPORT RequestId: "+sampleID+"\tDuration: 100.00 ms\tBilled Duration: 100 ms\tMemory Size: 256 MB\tMax Memory Used: 32 MB\t\n")
)

// A failure is a failed invocation, as Lambda reports it.
type failure struct {
	Type    string `json:"errorType"`
	Message string `json:"errorMessage"`
}

var (
	crashed  = &failure{Type: "Runtime.ExitError", Message: "Runtime exited with error: signal: killed"}
	timedOut = &failure{Type: "Sandbox.Timedout", Message: "Task timed out"}
)

type function struct {
	world          *World
	stack, id, arn string
	code           Function
	env            map[string]string
	timeout        time.Duration
	memoryMiB      int
	logGroup       string
	async          asyncPolicy
	warm           []*instance
	usage          Usage
}

// An instance is one execution environment, which serves one invocation at a
// time. Its goroutine can't be killed, so a dead one is cut off from the world
// and left to run into errors.
type instance struct {
	function   *function
	handler    lambda.Handler
	stream     string
	unfinished []byte // the start of a log line
	dead       bool
	invocation int
	finish     func(reply []byte, failed *failure) // nil between invocations
}

// invoke starts an invocation, and calls done once it has ended in any way.
func (f *function) invoke(payload []byte, done func(reply []byte, failed *failure)) {
	w := f.world
	in := f.takeInstance()
	w.invocations++
	f.usage.Invocations++
	number := w.invocations
	began := w.Clock.Now()
	request := &lambdacontext.LambdaContext{AwsRequestID: wire.UUID(w.Random), InvokedFunctionArn: f.arn}
	ctx, cancel := context.WithCancel(lambdacontext.NewContext(context.Background(), request))

	in.invocation = number
	in.finish = func(reply []byte, failed *failure) {
		in.finish = nil
		cancel()
		f.recordUsage(in, w.Clock.Now().Sub(began), failed)
		if !in.dead {
			f.warm = append(f.warm, in)
		}
		done(reply, failed)
	}
	w.Clock.After(f.timeout, func() {
		if in.invocation == number {
			in.kill(timedOut)
		}
	})
	w.Clock.Go(func() {
		defer cancel()
		reply, failed := in.run(virtualDeadline{Context: ctx, at: began.Add(f.timeout)}, payload)
		if in.finish != nil {
			in.dead = in.handler == nil // an instance whose cold start failed is not used again
			in.finish(reply, failed)
		}
	})
}

func (f *function) takeInstance() *instance {
	if last := len(f.warm) - 1; last >= 0 {
		in := f.warm[last]
		f.warm = f.warm[:last]
		return in
	}
	f.usage.ColdStarts++
	day := f.world.Clock.Now().UTC().Format("2006/01/02")
	return &instance{function: f, stream: day + "/[$LATEST]" + strconv.Itoa(f.usage.ColdStarts)}
}

func (f *function) recordUsage(in *instance, took time.Duration, failed *failure) {
	billed := max(time.Millisecond, (took + time.Millisecond - 1).Truncate(time.Millisecond))
	f.usage.GBSeconds += billed.Seconds() * float64(f.memoryMiB) / 1024
	f.usage.LogBytes += int64(lambdaLineBytes)
	if failed != nil {
		f.usage.Errors++
		line, _ := json.Marshal(failed) // two strings always encode
		in.log(line)
	}
}

func (in *instance) run(ctx context.Context, payload []byte) ([]byte, *failure) {
	f := in.function
	if in.handler == nil {
		handler, err := f.code(platform.Platform{
			AWS:    f.world.config(in),
			Getenv: func(name string) string { return f.env[name] },
			Log:    in,
			Clock:  f.world.Clock,
			Random: f.world.Random,
		})
		if err != nil {
			return nil, &failure{Type: "Runtime.InitError", Message: err.Error()}
		}
		in.handler = handler
	}
	reply, err := in.handler.Invoke(ctx, payload)
	if err != nil {
		return nil, &failure{Type: fmt.Sprintf("%T", err), Message: err.Error()}
	}
	return reply, nil
}

// isDead is false for nil, a caller outside Lambda.
func (in *instance) isDead() bool { return in != nil && in.dead }

// kill ends the running invocation, if there is one.
func (in *instance) kill(cause *failure) {
	if in != nil && in.finish != nil {
		in.dead = true
		in.finish(nil, cause)
	}
}

// Write is the instance's standard output.
func (in *instance) Write(text []byte) (int, error) {
	if in.dead {
		return len(text), nil
	}
	for piece := range bytes.Lines(text) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		in.unfinished = append(in.unfinished, piece...)
		if ended {
			in.log(in.unfinished)
			in.unfinished = in.unfinished[:0]
		}
	}
	return len(text), nil
}

func (in *instance) log(line []byte) {
	f := in.function
	f.usage.LogBytes += int64(len(line)) + 1
	if f.world.OnLog != nil && !f.world.closed {
		f.world.OnLog(line)
	}
	if !f.world.options.DiscardFunctionLogs {
		f.world.Logs.Write(f.logGroup, in.stream, string(line))
	}
}

// virtualDeadline reports a deadline that the scheduler enforces.
type virtualDeadline struct {
	context.Context
	at time.Time
}

func (c virtualDeadline) Deadline() (time.Time, bool) { return c.at, true }
