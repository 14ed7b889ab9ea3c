package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"ecsq/shared/internal/run"
)

// A load is a way to send many runs to unlimited Fargate.
type load struct {
	// send returns how many final statuses are to come.
	send func(t *trial, jobs []job) (endings int, err error)
	// cancel measures how soon a cancel acts while so many runs wait.
	cancel func(b *bench, runs int) error
}

var (
	messages = load{cancel: (*bench).cancelBehindBurst, send: func(t *trial, jobs []job) (int, error) {
		return len(jobs), t.burst(mapped(jobs, job.onFargate))
	}}
	array = load{cancel: (*bench).cancelArray, send: func(t *trial, jobs []job) (int, error) {
		return len(jobs) + 1, t.send(arrayOf(len(jobs)))
	}}
)

func arrayOf(count int) string {
	return fmt.Sprintf(`{"id":"array","cluster":%q,"image":"example/app","command":["sleep","59"],"count":%d}`, cluster, count)
}

func scaleRow(l load, few, many int) func(*bench) error {
	return func(b *bench) error {
		var calls, cpu []float64
		for _, runs := range []int{few, many} {
			runtime.GC() // so that this size does not pay for the last one's garbage
			err := b.with(setup{}, func(t *trial) error {
				began := cpuTime()
				endings, err := l.send(t, drawJobs(b.seed, runs))
				if err != nil {
					return err
				}
				if err := t.finish(endings); err != nil {
					return err
				}
				callsPerRun, cpuPerRun := per(t.calls(), runs), 1000*(cpuTime()-began).Seconds()/float64(runs)
				calls, cpu = append(calls, callsPerRun), append(cpu, cpuPerRun)
				b.note(fmt.Sprintf("%d runs: AWS calls and CPU a run, time", runs), "%.2f, %.2f ms, %v",
					callsPerRun, cpuPerRun, t.Clock.Now().Sub(t.began).Round(time.Second))
				b.atMost("  runs lost", "%.0f", float64(endings-t.succeeded()), 0)
				return nil
			})
			if err != nil {
				return err
			}
		}
		b.atMost("AWS calls a run differ by", "%.1f%%", percentApart(calls[0], calls[1]), 20)
		b.atMost("CPU a run differs by", "%.1f%%", percentApart(cpu[0], cpu[1]), 20)
		return l.cancel(b, many)
	}
}

// cancelBehindBurst cancels two running runs the moment a burst has been sent:
// one as a bare SQS producer would, one as the client and the command line do.
func (b *bench) cancelBehindBurst(runs int) error {
	return b.with(setup{}, func(t *trial) error {
		if err := t.send(job{id: "bare", holds: time.Hour}.onFargate(), job{id: "client", holds: time.Hour}.onFargate()); err != nil {
			return err
		}
		t.Pass(time.Minute)
		if err := t.burst(mapped(drawJobs(b.seed, runs), job.onFargate)); err != nil {
			return err
		}
		t.began = t.Clock.Now()
		if err := t.cancel("client", "WakeQueueUrl", "QueueUrl"); err != nil {
			return err
		}
		if err := t.cancel("bare", "QueueUrl"); err != nil {
			return err
		}
		if err := b.judgeCancel(t, "client", "a cancel sent to both queues ends its run after"); err != nil {
			return err
		}
		return b.judgeCancel(t, "bare", "one on the request queue, behind the burst")
	})
}

func (b *bench) cancelArray(count int) error {
	return b.with(setup{}, func(t *trial) error {
		if err := t.send(arrayOf(count)); err != nil {
			return err
		}
		t.Pass(2 * time.Minute)
		t.began = t.Clock.Now()
		b.note("members running when the array is cancelled", "%d", len(t.ECS.Tasks())-t.stopped)
		if err := t.cancel("array", "QueueUrl"); err != nil {
			return err
		}
		if err := b.judgeCancel(t, "array", "the array and all its tasks have ended after"); err != nil {
			return err
		}
		launches := t.launches()
		b.note("its last launch, after the cancel", "%.1f s", launches[len(launches)-1].Seconds())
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
