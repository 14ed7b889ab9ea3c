// Package localexec runs the tasks of the embedded ECS as processes of this
// machine. No image is pulled and nothing is isolated: a task can do whatever
// the user can.
package localexec

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/local/vtime"
)

const (
	// maxLineBytes is where Docker, too, splits a long line.
	maxLineBytes = 16 << 10
	// drainTime bounds the wait for output that a process outside the group keeps open.
	drainTime = 2 * time.Second
)

// inherited are the only variables that tasks get from this process, which
// keeps the user's credentials out of their environment.
var inherited = []string{
	"PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
	"SystemRoot", "PATHEXT", "TEMP", "TMP", "USERPROFILE",
}

// Runner implements localecs.Runner on a scheduler that is in Follow.
type Runner struct {
	// Grace is the time from SIGTERM to SIGKILL. It starts as five seconds.
	Grace time.Duration

	ctx      context.Context
	cancel   context.CancelFunc
	clock    *vtime.Scheduler
	writeLog func(group, stream, line string)
	memory   memoryWatch

	// starting keeps Close from missing a process that is being started.
	starting sync.Mutex
	running  sync.WaitGroup
}

// New returns a runner whose processes end with the context. It calls
// writeLog on the scheduler.
func New(ctx context.Context, clock *vtime.Scheduler, writeLog func(group, stream, line string)) *Runner {
	ctx, cancel := context.WithCancel(ctx)
	return &Runner{
		Grace:    5 * time.Second,
		ctx:      ctx,
		cancel:   cancel,
		clock:    clock,
		writeLog: writeLog,
	}
}

// Start runs a program, without a shell, in a process group of its own. Its
// exit is reported after its last line of output.
func (r *Runner) Start(program localecs.Program, exited func(exitCode int, outOfMemory bool)) (stop func(), err error) {
	r.starting.Lock()
	defer r.starting.Unlock()
	if r.ctx.Err() != nil {
		return nil, errors.New("the embedded AWS is shutting down")
	}
	cmd, output, err := spawn(program)
	if err != nil {
		return nil, err
	}
	wanted, stop := context.WithCancel(r.ctx)
	r.running.Go(func() {
		defer stop()
		r.attend(wanted, program, cmd, output, exited)
	})
	return stop, nil
}

// attend copies a started program's output, sees it to its end and reports that.
func (r *Runner) attend(wanted context.Context, program localecs.Program, cmd *exec.Cmd, output io.ReadCloser, exited func(exitCode int, outOfMemory bool)) {
	defer output.Close()
	var copying sync.WaitGroup
	copying.Go(func() { r.copyLines(program, output) })
	outOfMemory := r.supervise(wanted, cmd, program.Memory)
	cutOff := time.AfterFunc(drainTime, func() { output.Close() })
	defer cutOff.Stop()
	copying.Wait()
	r.onScheduler(func() { exited(exitCode(cmd.ProcessState), outOfMemory) })
}

// Close stops all processes and waits for them. Their exits go unreported.
func (r *Runner) Close() {
	r.starting.Lock()
	r.cancel()
	r.starting.Unlock()
	r.running.Wait()
}

// spawn starts a program and returns its standard output and error, merged.
func spawn(program localecs.Program) (*exec.Cmd, io.ReadCloser, error) {
	if len(program.Args) == 0 {
		return nil, nil, errors.New("no command specified: images are not run here, so the task needs a command")
	}
	file, err := findCommand(program.Args[0], program.Env)
	if err != nil {
		return nil, nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer writer.Close()
	cmd := exec.Command(file)
	cmd.Args = program.Args
	cmd.Env = environment(program.Env)
	cmd.Stdout = writer
	cmd.Stderr = writer
	cmd.SysProcAttr = ownGroup()
	if err := cmd.Start(); err != nil {
		reader.Close()
		return nil, nil, err
	}
	return cmd, reader, nil
}

func environment(own map[string]string) []string {
	env := []string{} // never nil, which would inherit everything
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range own {
		env = append(env, name+"="+value)
	}
	return env
}

// supervise returns once the process has exited and the rest of its group is killed.
func (r *Runner) supervise(wanted context.Context, cmd *exec.Cmd, mebibytes int) (outOfMemory bool) {
	overLimit, unwatch := r.memory.watch(cmd.Process.Pid, mebibytes)
	defer unwatch()
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(done)
	}()
	outOfMemory = r.awaitEnd(wanted, cmd.Process, done, overLimit)
	killGroup(cmd.Process)
	_ = cmd.Process.Kill() // in case it has left its group
	<-done
	return outOfMemory
}

// awaitEnd returns once the process has exited, gone over its memory limit, or
// been asked to stop and had its grace.
func (r *Runner) awaitEnd(wanted context.Context, process *os.Process, done, overLimit <-chan struct{}) (outOfMemory bool) {
	select {
	case <-done:
		return false
	case <-overLimit:
		return true
	case <-wanted.Done():
		terminateGroup(process)
	}
	select {
	case <-done:
	case <-time.After(r.Grace):
	}
	return false
}

func (r *Runner) copyLines(program localecs.Program, output io.Reader) {
	lines := bufio.NewReaderSize(output, maxLineBytes)
	for {
		raw, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		// CloudWatch Logs takes neither empty events nor invalid UTF-8.
		line := strings.ToValidUTF8(string(raw), "\uFFFD")
		if line != "" && program.LogGroup != "" {
			r.onScheduler(func() { r.writeLog(program.LogGroup, program.LogStream, line) })
		}
	}
}

// onScheduler does nothing once the runner is closing: nobody may be listening.
func (r *Runner) onScheduler(body func()) {
	if r.ctx.Err() == nil {
		_ = r.clock.Do(r.ctx, body)
	}
}
