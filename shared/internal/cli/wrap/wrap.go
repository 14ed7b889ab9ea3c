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

// Run runs a command to its end. One that a signal ends has the exit code that a
// shell would give it.
func Run(command, env []string) (exitCode int, err error) {
	child := exec.Command(command[0], command[1:]...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 8)
	for _, each := range passedOn {
		if !signal.Ignored(each) { // as under nohup, which the command must inherit
			signal.Notify(signals, each)
		}
	}
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return 0, err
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
				return 0, err
			}
			if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return child.ProcessState.ExitCode(), nil
		}
	}
}

// Environment returns the inherited variables with those that point a command at the
// proxy. If isolated, none of the inherited ones can lead it to an AWS account.
func Environment(inherited []string, added map[string]string, isolated bool) []string {
	env := map[string]string{}
	for _, pair := range inherited {
		if name, value, _ := strings.Cut(pair, "="); !isolated || !strings.HasPrefix(name, "AWS_") {
			env[name] = value
		}
	}
	maps.Copy(env, added)
	// With this set, an SDK would go straight to ECS and say nothing.
	env["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"] = "false"
	// An HTTP proxy could not reach this machine's loopback, and would learn the secret.
	if cmp.Or(env["http_proxy"], env["HTTP_PROXY"], env["all_proxy"], env["ALL_PROXY"]) != "" {
		if exempt := cmp.Or(env["no_proxy"], env["NO_PROXY"]); exempt != "*" {
			env["no_proxy"] = strings.TrimPrefix(exempt+",127.0.0.1", ",")
			env["NO_PROXY"] = env["no_proxy"]
		}
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}
