// Command ecsq sends runs to an ecsq stack, follows them and operates the
// stack. docs/cli.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/term"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt ends the process at once
	a := &app{out: term.New(os.Stdout, os.Getenv), notes: term.New(os.Stderr, os.Getenv)}
	command, err := a.root().ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usage{fmt.Errorf("%w\nsee `%s --help`", err, command.CommandPath())}
	}
	os.Exit(a.fail(errors.Join(err, a.out.Err())))
}

// app is what every command shares.
type app struct {
	// out takes results, and notes everything else.
	out, notes *term.Printer

	stack, region, profile string
	local, json            bool
	// parsed is set once the arguments have been accepted.
	parsed bool
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "ecsq",
		Short: "A serverless queue in front of Amazon ECS",
		Long: `ecsq sends runs to a queue in front of Amazon ECS, follows them and operates the stack.

To try it without an AWS account, start "ecsq local --exec" and add --local to the other commands.
Exit codes: 0 done, 1 a run failed or AWS did, 2 bad usage or request.`,
		Version: version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			a.parsed = true
			return refuseEmptyFlags(command)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.stack, "stack", "ecsq", "name of the CloudFormation stack")
	flags.StringVar(&a.region, "region", "", "AWS Region, in place of the usual settings")
	flags.StringVar(&a.profile, "profile", "", "AWS profile, in place of the usual settings")
	flags.BoolVar(&a.local, "local", false, `use "ecsq local" at its default address or `+endpointVariable)
	flags.BoolVar(&a.json, "json", false, "print one JSON object a line")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Send:", a.validateCommand(), a.submitCommand(), a.runCommand(), a.retryCommand(), a.cancelCommand())
	group("Follow:", a.statusCommand(), a.listCommand(), a.waitCommand(), a.logsCommand())
	group("Operate:", a.doctorCommand(), a.pauseCommand(), a.resumeCommand(), a.deadLettersCommand())
	group("Without an AWS account:", a.demoCommand(), a.localCommand())
	// Left alone, cobra answers an unknown shell with its help and exit code 0.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = cobra.NoArgs, showHelp
	}
	return root
}

// showHelp is the RunE of a command that only groups others.
func showHelp(command *cobra.Command, _ []string) error { return command.Help() }

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
