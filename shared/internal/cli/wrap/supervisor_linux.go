package wrap

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Linux can signal a process when its parent dies, but not that process's children, and
// the launcher is often one of those, as under `sh -c` or `uv run`. So a second ecsq
// process, the supervisor, stands between wrap and the command. It adopts whatever the
// command orphans, and when wrap dies it kills them all.
const (
	// supervisorFlag starts a supervisor's arguments. Wrap's process id and the command follow.
	supervisorFlag = "--supervise-for"
	// wrapDied is a signal that nobody else has a reason to send.
	wrapDied = syscall.SIGPWR
)

// Run runs a command to its end. One that a signal ends has the exit code that a shell
// would give it. If this process is killed, so are the command and all that it started.
func Run(command, env []string) (exitCode int, err error) {
	// The signal is sent when the starting thread ends, and Go may end one that is not held.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	inherited := children()
	adoptOrphans()

	// This path works even if the program's file has been replaced.
	self := []string{"/proc/self/exe", supervisorFlag, strconv.Itoa(os.Getpid())}
	supervisor := attached(slices.Concat(self, command), env)
	supervisor.Args[0] = os.Args[0]
	supervisor.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: wrapDied}
	status, err := runToEnd(supervisor)
	if status.Signaled() { // the supervisor itself, since it reports the command's signal as a code
		killChildren(inherited)
	}
	return codeOf(status), err
}

// SuperviseIfAsked does a supervisor's work and exits, if Run started this process as one.
// A program that calls Run must call it first of all.
func SuperviseIfAsked() {
	if len(os.Args) < 4 || os.Args[1] != supervisorFlag {
		return
	}
	code, err := supervise(os.Args[2], os.Args[3:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "ecsq:", err)
		code = 1
	}
	os.Exit(code)
}

func supervise(wrapID string, command []string) (exitCode int, err error) {
	runtime.LockOSThread() // as in Run
	adoptOrphans()
	signals := catchSignals()
	died := make(chan os.Signal, 1)
	signal.Notify(died, wrapDied)
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)
	if strconv.Itoa(os.Getppid()) != wrapID {
		return 0, errors.New("wrap ended before the command started")
	}

	child := attached(command, os.Environ())
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Start(); err != nil {
		return 0, err
	}
	// The command stays in wrap's process group, and this process leaves it, so that it
	// neither repeats the group's signals nor dies of them.
	_, _ = unix.Setsid() // it fails only for a group's leader
	for {
		select {
		case received := <-signals:
			_ = child.Process.Signal(received) // it may just have ended
		case <-childEnded:
			if status, ended := reap(child); ended {
				return codeOf(status), nil
			}
		case <-died:
			killChildren(nil)
			return 128 + int(syscall.SIGKILL), nil
		}
	}
}

// adoptOrphans makes this process the parent of each descendant that loses its own.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // where a sandbox refuses, the command itself still dies
}

// reap collects the children that have ended, and returns the command's status if it is one.
func reap(command *exec.Cmd) (status syscall.WaitStatus, ended bool) {
	for {
		id, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil) // an error means no child
		if id <= 0 {
			return status, false
		}
		if id == command.Process.Pid {
			return status, true
		}
	}
}

// killChildren kills one generation after another, as each is adopted. A child's id can't
// be reused before it is reaped, so this hits no stranger.
func killChildren(spared []int) {
	for {
		var killed []int
		for _, id := range children() {
			if slices.Contains(spared, id) {
				continue
			}
			if err := syscall.Kill(id, syscall.SIGKILL); err == nil { // another user's may refuse
				killed = append(killed, id)
			}
		}
		if len(killed) == 0 {
			return
		}
		for _, id := range killed {
			_, _ = syscall.Wait4(id, nil, 0, nil) // one that is missed is found again
		}
	}
}

// children returns the ids of this process's children.
func children() []int {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc") // without it there is no supervisor either
	var ids []int
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The file reads "ID (NAME) STATE PARENT …", and is gone if the process is.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		fields := strings.Fields(string(afterName))
		if len(fields) > 1 && fields[1] == self {
			ids = append(ids, id)
		}
	}
	return ids
}
