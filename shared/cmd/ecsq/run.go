package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ecsq/shared/internal/cli/requestfile"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// keyFlag sets one key of a request, whose parser checks the value.
type keyFlag struct{ flag, key, help string }

var runFlags = []keyFlag{
	{"cpu", "cpu", `CPU units, or "2 vCPU"`},
	{"memory", "memory", `MiB, or "4 GB"`},
	{"max-memory", "maxMemory", "double the memory after OutOfMemory, up to this"},
	{"gpu", "gpu", "number of GPUs"},
	{"cluster", "cluster", "ECS cluster"},
	{"launch-type", "launchType", "FARGATE, EC2 or EXTERNAL"},
	{"network-mode", "networkMode", "awsvpc or bridge, for an image on instances"},
	{"task-role", "taskRoleArn", "IAM role of the command"},
	{"execution-role", "executionRoleArn", "IAM role that pulls the image and reads secrets"},
	{"container", "mainContainer", "the container that gets the command and the image, and whose exit code counts"},
	{"id", "id", "the run's id, which makes the command safe to repeat"},
	{"name", "name", "a name that one live run holds at a time"},
	{"count", "count", "run an array of so many members"},
	{"priority", "priority", "higher goes first"},
	{"share", "share", "who the run is counted to"},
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

// addKeyFlags adds those of runFlags that are named, or all.
func addKeyFlags(flags *pflag.FlagSet, only ...string) {
	for _, f := range runFlags {
		if only == nil || slices.Contains(only, f.flag) {
			flags.String(f.flag, "", f.help)
		}
	}
}

// keysGiven returns the keys that the flags of addKeyFlags have set.
func keysGiven(flags *pflag.FlagSet, only ...string) request.Fields {
	fields := request.Fields{}
	for _, f := range runFlags {
		if (only == nil || slices.Contains(only, f.flag)) && flags.Changed(f.flag) {
			fields[f.key] = flags.Lookup(f.flag).Value.String()
		}
	}
	return fields
}

// runSource is what `run` starts from: an image, or one of the others with or without an image.
type runSource struct{ image, definition, service, file string }

// read takes the image from the arguments, if it is there, and returns the command.
func (s *runSource) read(args []string, dash int) (command []string, err error) {
	if dash < 0 {
		dash = len(args)
	}
	others := slices.DeleteFunc([]string{s.definition, s.service, s.file}, func(value string) bool { return value == "" })
	switch {
	case len(others) > 1:
		return nil, errors.New("give only one of --task-definition, --service and --file")
	case dash == 0 && (len(others) == 1 || s.image != ""):
	case len(others) == 1:
		return nil, errors.New("put -- before the command, and give another image with --image, as in: ecsq run --service web --image web:2 -- migrate")
	case dash == 1 && args[0] != "" && s.image == "":
		s.image = args[0]
	default:
		return nil, errors.New("give one image, then -- and the command, as in: ecsq run alpine -- echo hello")
	}
	return args[dash:], nil
}

func (a *app) runCommand() *cobra.Command {
	var source runSource
	var argv []string
	var detach bool
	command := &cobra.Command{
		Use:   "run IMAGE | --task-definition NAME | --service NAME | --file FILE [-- COMMAND...]",
		Short: "Run a command, follow its output and exit with its code",
		Long: `Sends one run, prints its output and exits with the task's exit code, or with 1 if it
failed without one. Ctrl-C or SIGTERM cancels the run.

With --image, a copy of the task definition is run, and its own family gets no new revision.`,
		Example: `  ecsq run alpine -- echo hello
  ecsq run python:3.13 --cpu "2 vCPU" --memory "8 GB" -e EPOCHS=3 -- python -m train
  ecsq run --cluster prod --service web --image example.com/web:42 -- ./manage.py migrate`,
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(command *cobra.Command, args []string) (err error) {
			argv, err = source.read(args, command.ArgsLenAtDash())
			return err
		},
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			changes, err := runKeys(command.Flags(), argv)
			if err != nil {
				return err
			}
			req, err := a.requestFrom(ctx, source, changes)
			if err != nil {
				return err
			}
			if err := cmp.Or(a.connect(ctx), ctx.Err()); err != nil {
				return err
			}
			notes := newShellNotes()
			notes.add(requestfile.Entry{Message: request.Message{Request: req}, Where: "ecsq"})
			a.printShellNotes(ctx, notes)
			if detach {
				return a.sendAndReport(ctx, service.Prepare(req), false)
			}
			return a.runAttached(ctx, req)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&source.definition, "task-definition", "", "run the task definition with this `NAME`: a family, family:revision or ARN")
	flags.StringVar(&source.service, "service", "", "run with the definition, network and capacity of the ECS service with this `NAME`")
	flags.StringVarP(&source.file, "file", "f", "", "run the one request or task definition in `FILE`; - is standard input")
	flags.StringVar(&source.image, "image", "", "another image for the main container")
	addKeyFlags(flags)
	for _, f := range runMapFlags {
		flags.StringArrayP(f.flag, f.short, nil, f.help)
	}
	flags.BoolVarP(&detach, "detach", "d", false, "print the run's id and return")
	return command
}

// runKeys returns the keys that the flags and the command set.
func runKeys(flags *pflag.FlagSet, argv []string) (request.Fields, error) {
	// A request takes a count of 0 as unset, but here it means that there is nothing to run.
	if count, err := strconv.ParseFloat(flags.Lookup("count").Value.String(), 64); err == nil && count == 0 {
		return nil, service.Usagef("--count must be from 1 to %d", request.MaxCount)
	}
	fields := keysGiven(flags)
	fields["command"] = argv
	for _, f := range runMapFlags {
		given, err := flags.GetStringArray(f.flag)
		if err != nil {
			return nil, err
		}
		if fields[f.key], err = pairs("--"+f.flag, given); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// requestFrom finds the stack only if the source needs it, so that other mistakes show offline.
func (a *app) requestFrom(ctx context.Context, source runSource, changes request.Fields) (base *request.Request, err error) {
	switch {
	case source.file != "":
		base, err = requestfile.One(source.file)
	case source.definition != "":
		base, err = request.Fields{"taskDefinition": source.definition}.Request()
	case source.service != "":
		cluster, _ := changes["cluster"].(string)
		if err = a.connect(ctx); err == nil {
			base, err = a.service.RequestLike(ctx, cluster, source.service)
		}
	default:
		changes["image"] = source.image
		return changes.Request()
	}
	if err != nil {
		return nil, err
	}
	if source.image == "" {
		return base.With(changes)
	}
	if err := a.connect(ctx); err != nil {
		return nil, err
	}
	return a.service.WithImage(ctx, base, source.image, changes)
}

func (a *app) runAttached(ctx context.Context, req *request.Request) error {
	// Sending ignores an interrupt, so that it is always known whether there is a run to cancel.
	receipts, err := a.send(context.WithoutCancel(ctx), service.Prepare(req))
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
	return a.exitAfter(context.WithoutCancel(ctx), report)
}
