package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// exitCode is an error that has been explained already.
type exitCode int

const (
	exitFailed exitCode = 1
	exitUsage  exitCode = 2
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// usage is a mistake in the arguments or in a request.
type usage struct{ error }

func usagef(format string, args ...any) error { return usage{fmt.Errorf(format, args...)} }

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

// fail explains an error, if there is one, and returns the process's exit code.
func (a *app) fail(err error) int {
	if code, explained := errors.AsType[exitCode](err); explained || err == nil {
		return int(code)
	}
	if errors.Is(err, context.Canceled) {
		a.notes.Linef("ecsq: interrupted")
		return int(exitFailed)
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if line != "" {
			a.notes.Linef("ecsq: %s", line)
		}
	}
	if service.Denied(err) {
		a.notes.Linef("ecsq: sending and following runs takes the policy in the stack's SubmitPolicyArn output; docs/cli.md lists what the other commands take")
	}
	if is[usage](err) || is[*request.Refusal](err) || is[service.Unfit](err) || errors.Is(err, service.ErrIDTaken) {
		return int(exitUsage)
	}
	return int(exitFailed)
}

// verdict returns the exit of a command that has printed these final statuses.
func verdict(reports ...run.Report) error {
	var worst error
	for _, report := range reports {
		if report.Reason == run.InvalidRequest {
			return exitUsage
		}
		if report.Status != run.Succeeded {
			worst = exitFailed
		}
	}
	return worst
}
