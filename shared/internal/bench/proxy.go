package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/cli/connect"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/wire"
	"ecsq/shared/internal/proxy"
	"ecsq/shared/internal/proxy/proxytest"
	"ecsq/shared/internal/service"
)

// readBucket is how many DescribeTasks and ListTasks calls a second ECS allows.
const readBucket = 20

// proxyRow measures a proxy that has so many stand-ins running and so many in all,
// and one that has served for so long.
func proxyRow(running, all int, uptime time.Duration) func(*bench) error {
	return func(b *bench) error {
		return errors.Join(b.proxyPolling(running), b.proxyGrowth(uptime), b.proxyProcess(running, all))
	}
}

// launcher is an ECS client of a proxy. It keeps the first error.
type launcher struct {
	*ecs.Client
	proxy *proxy.Proxy
	err   error
}

// newLauncher returns a launcher whose proxy is in this process, in virtual time.
func (t *trial) newLauncher() *launcher {
	l := &launcher{}
	l.Client = ecs.NewFromConfig(proxytest.Through(t.Config(), func() *proxy.Proxy { return l.proxy }))
	s, err := service.Open(context.Background(), t.Platform(), t.Stack.Name)
	l.keepFirst(err)
	if err == nil {
		l.proxy = proxy.New(s, proxy.Options{
			Secret: "secret",
			Notice: func(format string, args ...any) { l.keepFirst(fmt.Errorf(format, args...)) },
		})
	}
	return l
}

func (l *launcher) keepFirst(err error) {
	if l.err == nil {
		l.err = err
	}
}

// start returns the ARNs of n tasks that sleep.
func (l *launcher) start(n int, sleep string) (arns []string) {
	for len(arns) < n && l.err == nil {
		out, err := l.RunTask(context.Background(), &ecs.RunTaskInput{
			Cluster:        new(cluster),
			TaskDefinition: new(definition),
			Count:          new(int32(min(n-len(arns), 10))),
			Overrides:      &types.TaskOverride{ContainerOverrides: []types.ContainerOverride{{Name: new("app"), Command: []string{"sleep", sleep}}}},
		})
		l.keepFirst(err)
		if err == nil {
			arns = append(arns, mapped(out.Tasks, func(task types.Task) string { return *task.TaskArn })...)
		}
	}
	return arns
}

// poll describes tasks, and returns how many are RUNNING.
func (l *launcher) poll(arns ...string) (running int) {
	for batch := range slices.Chunk(arns, 100) {
		out, err := l.DescribeTasks(context.Background(), &ecs.DescribeTasksInput{Cluster: new(cluster), Tasks: batch})
		l.keepFirst(err)
		if err != nil {
			break
		}
		running += len(slices.DeleteFunc(out.Tasks, func(task types.Task) bool { return *task.LastStatus != "RUNNING" }))
	}
	return running
}

// proxyPolling takes the worst case, a proxy that has just started and has every task to look up.
func (b *bench) proxyPolling(n int) error {
	const (
		every  = 6 * time.Second
		window = time.Minute
	)
	return b.with(setup{}, func(t *trial) error {
		t.addSlots(n, slotsPerInstance)
		sender := t.newLauncher()
		arns := sender.start(n, "infinity")
		if err := errors.Join(sender.err, t.untilLaunched(n)); err != nil {
			return err
		}
		t.Pass(time.Minute)
		l := t.newLauncher()
		calls := 0
		reads := map[time.Duration]int{}
		began := t.Clock.Now()
		t.Observe = func(call *localaws.Call, _ []byte, _ error) {
			if call.Function != "" {
				return
			}
			calls++
			if call.Service == "ecs" {
				reads[t.Clock.Now().Sub(began)/every]++
			}
		}
		t.Clock.Parallel(n, n, func(i int) {
			t.Pass(every * time.Duration(i) / time.Duration(n))
			for t.Clock.Now().Sub(began) < window {
				if l.poll(arns[i]) != 1 {
					l.keepFirst(errors.New("a stand-in is not RUNNING"))
				}
				t.Pass(every)
			}
		})
		busiest := slices.Max(slices.Collect(maps.Values(reads)))
		b.atMost(fmt.Sprintf("%d polled every 6 s: of ECS's read bucket", n), "%.0f%%", 100*float64(busiest)/every.Seconds()/readBucket, 25)
		b.note("  calls a second, to DynamoDB too", "%.0f", float64(calls)/window.Seconds())

		for _, tasks := range []int{1, min(99, n)} {
			eager := t.newLauncher()
			calls = 0
			began = t.Clock.Now()
			for t.Clock.Now().Sub(began) < window {
				eager.poll(arns[:tasks]...)
				t.Pass(16 * time.Millisecond)
			}
			b.atMost(fmt.Sprintf("%d polled with no sleep: AWS calls a second", tasks), "%.2f", float64(calls)/window.Seconds(), 2)
			l.keepFirst(eager.err)
		}
		return l.err
	})
}

// proxyGrowth compares the heap that a proxy holds after an hour and after its uptime.
func (b *bench) proxyGrowth(uptime time.Duration) error {
	var held []float64
	for _, span := range []time.Duration{time.Hour, uptime} {
		err := b.with(setup{}, func(t *trial) error {
			t.addSlots(slotsPerInstance, slotsPerInstance)
			l := t.newLauncher()
			ctx, stop := context.WithCancel(context.Background())
			t.Clock.Go(func() { l.proxy.Watch(ctx) })
			var before []string
			for t.Clock.Now().Sub(t.began) < span && l.err == nil {
				arns := l.start(1, "45")
				l.poll(append(before, arns...)...)
				before = arns
				t.Pass(30 * time.Second)
			}
			stop()
			t.Pass(2 * time.Minute)
			with := liveHeap()
			l.proxy = nil
			held = append(held, with-liveHeap())
			return l.err
		})
		if err != nil {
			return err
		}
	}
	b.atMost(fmt.Sprintf("growth of its heap from 1 h to %.0f h", uptime.Hours()), "%.2f MB", (held[1]-held[0])/megabyte, 0.1)
	return nil
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC() // the first only ages what pools hold
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// proxyProcess runs the real `ecsq proxy` against an embedded AWS on loopback that has no latency.
func (b *bench) proxyProcess(running, all int) error {
	dir, err := os.MkdirTemp("", "ecsq-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "ecsq")
	if _, err := goTool(nil, "build", "-o", binary, "ecsq/shared/cmd/ecsq"); err != nil {
		return err
	}
	listener, err := localaws.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	endpoint := "http://" + listener.Addr().String()
	world := localaws.Options{
		Start:    time.Now().Add(-time.Hour),
		Endpoint: endpoint,
		Latency:  localaws.Latency{Event: time.Millisecond, Poller: time.Millisecond},
	}
	return b.with(setup{world: world}, func(t *trial) error {
		t.addSlots(running, slotsPerInstance)
		sender := t.newLauncher()
		var arns []string
		for len(arns) < all && sender.err == nil {
			arns = append(arns, sender.start(min(100, all-len(arns)), "infinity")...)
			t.Pass(time.Second) // to stay within what a table takes
		}
		if err := errors.Join(sender.err, t.untilLaunched(running)); err != nil {
			return err
		}
		t.Pass(time.Minute)
		t.PausePollers(true) // the functions would take the processor that is being timed
		queue := t.Stack.Outputs[service.OutputQueue]
		return t.whileServed(listener, func() error { return b.driveProxy(binary, endpoint, queue, arns, running) })
	})
}

func (b *bench) driveProxy(binary, endpoint, queue string, arns []string, running int) error {
	process := exec.Command(binary, "--local", "--json", "proxy")
	process.Env = []string{connect.EndpointVariable + "=" + endpoint}
	process.Stderr = os.Stderr
	out, _ := process.StdoutPipe() // it fails only after Start
	if err := process.Start(); err != nil {
		return err
	}
	defer func() {
		_ = process.Process.Kill() // it never ends by itself
		_ = process.Wait()
	}()
	var ready struct{ Env map[string]string }
	if err := json.NewDecoder(out).Decode(&ready); err != nil {
		return fmt.Errorf("the proxy did not start: %w", err)
	}
	at := func(endpoint string) aws.Config {
		return aws.Config{
			Region:       wire.Region,
			BaseEndpoint: &endpoint,
			Credentials:  credentials.NewStaticCredentialsProvider(connect.DummyKey, connect.DummyKey, ""),
		}
	}
	ctx := context.Background()
	l := &launcher{Client: ecs.NewFromConfig(at(ready.Env["AWS_ENDPOINT_URL_ECS"]))}
	for range 2 {
		if seen := l.poll(arns...); seen != running {
			l.keepFirst(fmt.Errorf("%d stand-ins are RUNNING, not %d", seen, running))
		}
		_, err := l.ListTasks(ctx, &ecs.ListTasksInput{Cluster: new(cluster)})
		l.keepFirst(err)
		_, err = l.DescribeClusters(ctx, &ecs.DescribeClustersInput{Clusters: []string{cluster}})
		l.keepFirst(err)
	}
	if peak, err := highWaterMark(process.Process.Pid); err == nil {
		b.atMost(fmt.Sprintf("peak resident memory, %d stand-ins", len(arns)), "%.1f MB", float64(peak)/megabyte, 100)
	} else {
		b.note("resident memory", "not measured: it is read from Linux's /proc")
	}

	lookUp := func(client *ecs.Client) func() {
		return func() {
			_, err := client.ListAccountSettings(ctx, &ecs.ListAccountSettingsInput{})
			l.keepFirst(err)
		}
	}
	queues := sqs.NewFromConfig(at(endpoint))
	send := func() {
		_, err := queues.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &queue, MessageBody: new(`{"taskDefinition": "job"}`)})
		l.keepFirst(err)
	}
	direct := ecs.NewFromConfig(at(endpoint))
	b.atMost("added to a call that passes through, median", "%.1f ms", addedMillis(lookUp(l.Client), lookUp(direct)), 5)
	b.atMost("RunTask beyond one SendMessage, median", "%.1f ms", addedMillis(func() { l.start(1, "1") }, send), 5)
	return l.err
}

// addedMillis times two calls in turn, and returns the difference of their medians.
func addedMillis(call, baseline func()) float64 {
	const times = 301
	var took [2][]time.Duration
	for range times {
		for i, timed := range []func(){call, baseline} {
			began := time.Now()
			timed()
			took[i] = append(took[i], time.Since(began))
		}
	}
	slices.Sort(took[0])
	slices.Sort(took[1])
	return (took[0][times/2] - took[1][times/2]).Seconds() * 1000
}
