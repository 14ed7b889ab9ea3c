package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// runFlags each set one key of the request, whose parser checks the value.
var runFlags = []struct{ flag, key, help string }{
	{"cpu", "cpu", `CPU units, or "2 vCPU"`},
	{"memory", "memory", `MiB, or "4 GB"`},
	{"gpu", "gpu", "number of GPUs"},
	{"cluster", "cluster", "ECS cluster"},
	{"launch-type", "launchType", "FARGATE, EC2 or EXTERNAL"},
	{"task-role", "taskRoleArn", "IAM role of the command"},
	{"execution-role", "executionRoleArn", "IAM role that pulls the image and reads secrets"},
	{"id", "id", "the run's id, which makes the command safe to repeat"},
	{"name", "name", "a name that one live run holds at a time"},
	{"count", "count", "run an array of so many members"},
	{"priority", "priority", "higher goes first"},
	{"retries", "retries", "further attempts if the command fails"},
	{"timeout", "timeout", "longest running time, such as 30m"},
	{"max-wait", "maxWait", "longest wait for capacity, such as 2h"},
}

// runMapFlags each add to one map of the request.
var runMapFlags = []struct{ flag, short, key, help string }{
	{"env", "e", "env", "environment variable as `KEY=VALUE`"},
	{"secret", "", "secrets", "environment variable from Secrets Manager or SSM, as `KEY=ARN`"},
	{"tag", "", "tags", "tag as `KEY=VALUE`"},
}

func (a *app) runCommand() *cobra.Command {
	var detach bool
	command := &cobra.Command{
		Use:   "run IMAGE [-- COMMAND...]",
		Short: "Run a command, follow its output and exit with its code",
		Long: `Sends one run in the short form, prints its output and exits with the task's exit code,
or with 1 if it failed without one. Ctrl-C cancels the run.`,
		Example: `  ecsq run alpine -- echo hello
  ecsq run python:3.13 --cpu "2 vCPU" --memory "8 GB" -e EPOCHS=3 -- python -m train`,
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(command *cobra.Command, args []string) error {
			if dash := command.ArgsLenAtDash(); dash != 1 && (dash >= 0 || len(args) != 1) || args[0] == "" {
				return errors.New("give one image, then -- and the command, as in: ecsq run alpine -- echo hello")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			req, err := shortForm(command, args)
			if err != nil {
				return err
			}
			if err := a.connect(command.Context()); err != nil {
				return err
			}
			if detach {
				return a.sendAndReport(command.Context(), []*request.Request{req}, false)
			}
			return a.runAttached(command.Context(), req)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	for _, f := range runFlags {
		flags.String(f.flag, "", f.help)
	}
	for _, f := range runMapFlags {
		flags.StringArrayP(f.flag, f.short, nil, f.help)
	}
	flags.BoolVarP(&detach, "detach", "d", false, "print the run's id and return")
	return command
}

func shortForm(command *cobra.Command, args []string) (*request.Request, error) {
	// A request takes a count of 0 as unset, but here it means that there is nothing to run.
	if count, err := strconv.ParseFloat(command.Flag("count").Value.String(), 64); err == nil && count == 0 {
		return nil, service.Usagef("--count must be from 1 to %d", request.MaxCount)
	}
	fields := map[string]any{"image": args[0], "command": args[1:]}
	for _, f := range runFlags {
		if flag := command.Flag(f.flag); flag.Changed {
			fields[f.key] = flag.Value.String()
		}
	}
	for _, f := range runMapFlags {
		given, err := command.Flags().GetStringArray(f.flag)
		if err != nil {
			return nil, err
		}
		if fields[f.key], err = pairs("--"+f.flag, given); err != nil {
			return nil, err
		}
	}
	body, _ := json.Marshal(fields)
	message, err := request.Parse(body)
	return message.Request, err
}

func (a *app) runAttached(ctx context.Context, req *request.Request) error {
	// Sending ignores an interrupt, so that it is always known whether there is a run to cancel.
	receipts, err := a.send(context.WithoutCancel(ctx), []*request.Request{req})
	if err != nil {
		return err
	}
	receipt, options, said := receipts[0], a.logOptions(false), ""
	say := func(report run.Report) {
		if line := formatChange(report); line != said {
			a.notes.Linef("ecsq: %s", line)
			said = line
		}
	}
	options.Watch = func(report run.Report) {
		if !report.Status.Final() { // the end is told after the last line of output
			say(report)
		}
	}
	report, err := a.service.Attach(ctx, receipt, options)
	if err != nil {
		return fmt.Errorf("%w\nrun %q may go on; see `ecsq status`", err, receipt.ID)
	}
	if a.json {
		a.out.JSON(report)
	} else {
		say(report)
	}
	if code := report.ExitCode; report.Status == run.Failed && code != nil && *code > 0 && *code < 256 {
		return exitCode(*code)
	}
	return exitFor(report)
}
