package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/core/run"
)

// A load sends many jobs to unlimited Fargate, and returns how many runs are to succeed.
type load func(b *bench, t *trial, jobs []job) (successes int, err error)

func messagesRow(few, many int) func(*bench) error {
	return func(b *bench) error { return b.compareSizes((*bench).burstAndCancel, few, many) }
}

func arraysRow(few, many int) func(*bench) error {
	return func(b *bench) error {
		if err := b.cancelArray(many / int(b.shrink)); err != nil {
			return err
		}
		return b.compareSizes(func(_ *bench, t *trial, jobs []job) (int, error) {
			return len(jobs) + 1, t.send(arrayOf(len(jobs), time.Minute))
		}, few, many)
	}
}

func arrayOf(count int, holds time.Duration) string {
	return fmt.Sprintf(`{"id":"array","cluster":%q,"image":"example/app","command":%s,"count":%d}`, cluster, job{holds: holds}.sleep(), count)
}

func (b *bench) compareSizes(send load, few, many int) error {
	var calls, cpu []float64
	for _, runs := range []int{few / int(b.shrink), many / int(b.shrink)} {
		runtime.GC() // so that this size does not pay for the last one's garbage
		b.note(fmt.Sprint(runs, " runs"), "")
		handlers := new(meter)
		err := b.with(setup{meter: handlers}, func(t *trial) error {
			allocatedBefore := allocated()
			successes, err := send(b, t, drawJobs(b.seed, runs))
			if err != nil {
				return err
			}
			if err := t.finish(successes + len(t.ended) - t.succeeded()); err != nil { // cancelled runs have ended too
				return err
			}
			callsPerRun := per(t.TotalCalls(), runs)
			cpuPerRun := 1000 * handlers.total.Seconds() / float64(runs)
			calls = append(calls, callsPerRun)
			cpu = append(cpu, cpuPerRun)
			b.note("  all ended after", "%v", t.Clock.Now().Sub(t.began).Round(time.Second))
			b.note("  a run's AWS calls, handlers' CPU, all allocations", "%.2f, %.2f ms, %.0f KB", callsPerRun, cpuPerRun, per(allocated()-allocatedBefore, runs)/1000)
			b.atMost("  runs lost", "%.0f", float64(successes-t.succeeded()), 0)
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.atMost("AWS calls a run differ by", "%.1f%%", percentApart(calls[0], calls[1]), 20)
	b.atMost("the handlers' CPU a run differs by", "%.1f%%", percentApart(cpu[0], cpu[1]), 20)
	return nil
}

// allocated returns the bytes allocated so far. Unlike CPU time, they do not
// depend on what else the machine is doing.
func allocated() int {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.TotalAlloc)
}

// burstAndCancel cancels two running runs the moment a burst has been sent: one
// as the client and the command line do, one as a bare SQS producer would.
func (b *bench) burstAndCancel(t *trial, jobs []job) (int, error) {
	if err := t.send(job{id: "client", holds: time.Hour}.onFargate(), job{id: "bare", holds: time.Hour}.onFargate()); err != nil {
		return 0, err
	}
	t.Pass(time.Minute)
	if err := t.burst(mapped(jobs, job.onFargate)); err != nil {
		return 0, err
	}
	t.began = t.Clock.Now()
	return len(jobs), errors.Join(
		t.cancel("client", "WakeQueueUrl", "QueueUrl"),
		t.cancel("bare", "QueueUrl"),
		b.judgeCancel(t, "client", "  a cancel sent to both queues ends its run after"),
		b.judgeCancel(t, "bare", "  one sent only behind the burst"),
	)
}

func (b *bench) cancelArray(count int) error {
	return b.with(setup{}, func(t *trial) error {
		if err := t.send(arrayOf(count, time.Hour)); err != nil { // so that none ends by itself
			return err
		}
		t.Pass(time.Minute)
		t.began = t.Clock.Now()
		what := fmt.Sprintf("a cancel ends %d, with %d running, after", count, len(t.ECS.Tasks())-t.stopped)
		if err := errors.Join(t.cancel("array", "QueueUrl"), b.judgeCancel(t, "array", what)); err != nil {
			return err
		}
		b.note("  last launch, from the cancel", "%.1f s", slices.Max(t.launches()).Seconds())
		return nil
	})
}

// cancel sends a cancel to the queues that some outputs name.
func (t *trial) cancel(id string, outputs ...string) error {
	for _, output := range outputs {
		_, err := sqs.NewFromConfig(t.Config()).SendMessage(context.Background(), &sqs.SendMessageInput{
			QueueUrl: aws.String(t.Stack.Outputs[output]), MessageBody: aws.String(fmt.Sprintf(`{"cancel":%q}`, id)),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) judgeCancel(t *trial, id, what string) error {
	if err := t.passUntil("a cancel acted", func() bool { return t.ended[id].status != "" }); err != nil {
		return err
	}
	if status := t.ended[id].status; status != run.Cancelled {
		return fmt.Errorf("run %q was cancelled, yet ended %s", id, status)
	}
	b.atMost(what, "%.1f s", t.ended[id].at.Sub(t.began).Seconds(), 60)
	return nil
}
