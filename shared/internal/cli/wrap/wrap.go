// Package wrap runs a command as if ecsq were not in between: with the same input,
// output, signals and exit code.
package wrap

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// attached returns a command with this process's input and output.
func attached(command, env []string) *exec.Cmd {
	child := exec.Command(command[0], command[1:]...)
	child.Env = env
	child.Stdin = os.Stdin
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	return child
}

// catchSignals returns a channel of the signals to pass on.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, each := range passedOn {
		if !signal.Ignored(each) { // as under nohup, which the command must inherit
			signal.Notify(signals, each)
		}
	}
	return signals
}

// runToEnd starts a process, and passes signals on to it until it ends.
func runToEnd(child *exec.Cmd) (status syscall.WaitStatus, err error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return status, err
	}
	ended := make(chan error)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			if !fromTerminal(received) {
				_ = child.Process.Signal(received) // it may just have ended
			}
		case err := <-ended:
			if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
				return status, err
			}
			status, _ = child.ProcessState.Sys().(syscall.WaitStatus) // it is, on Unix and Windows
			return status, nil
		}
	}
}

// codeOf returns the exit code that a shell would give.
func codeOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// Environment returns the inherited variables with those that point a command at the
// proxy. If isolated, none of the inherited ones can lead it to an AWS account.
func Environment(inherited []string, added map[string]string, isolated bool) []string {
	env := map[string]string{}
	for _, pair := range inherited {
		name, value, _ := strings.Cut(pair, "=")
		if isolated && strings.HasPrefix(name, "AWS_") {
			continue
		}
		env[name] = value
	}
	maps.Copy(env, added)
	if isolated { // a config file may turn them on, and every endpoint is a custom one
		env[fipsVariable] = "false"
		env[dualStackVariable] = "false"
	}
	// With this set, an SDK would go straight to ECS and say nothing.
	env["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"] = "false"
	exemptLoopback(env)
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}

// exemptLoopback keeps calls from an HTTP proxy, which could not reach this machine's
// loopback, and would learn the secret.
func exemptLoopback(env map[string]string) {
	httpProxy := cmp.Or(env["http_proxy"], env["HTTP_PROXY"], env["all_proxy"], env["ALL_PROXY"])
	exempt := cmp.Or(env["no_proxy"], env["NO_PROXY"])
	if httpProxy == "" || exempt == "*" {
		return
	}
	env["no_proxy"] = strings.TrimPrefix(exempt+",127.0.0.1", ",")
	env["NO_PROXY"] = env["no_proxy"]
}
