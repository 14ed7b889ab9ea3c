package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/doctor"
	"ecsq/shared/internal/cli/requestfile"
	"ecsq/shared/internal/cli/term"
)

func (a *app) doctorCommand() *cobra.Command {
	var runs []string
	command := &cobra.Command{
		Use:   "doctor [FILE...]",
		Short: "Check the stack, and requests against the account, launching nothing",
		Long: `Checks the stack: its parameters, sweep, heartbeat, pauses, dead letters, network and cluster.
For each request in the files it also checks that the stack allows it and that its tasks have
somewhere to run. For a --run it says why that waits or has failed, and what to do about it.
It exits 1 if a check failed. A check that the credentials do not permit is skipped.`,
		Example: `  ecsq doctor job.yaml
  ecsq doctor --run nightly-42`,
		Args: func(command *cobra.Command, _ []string) error { return runIDs(command, runs) },
		RunE: func(command *cobra.Command, files []string) error { return a.doctor(command.Context(), files, runs) },
	}
	command.Flags().StringArrayVar(&runs, "run", nil, "also check the run with this `ID`; repeatable")
	return command
}

func (a *app) doctor(ctx context.Context, files, runs []string) error {
	entries, err := requestfile.Entries(files)
	if err != nil {
		return err
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	d := doctor.New(a.service)
	failed := a.printChecks(checked{}, d.CheckStack(ctx))
	for _, e := range entries {
		if e.Request != nil && ctx.Err() == nil {
			failed = a.printChecks(checked{Request: e.Where}, d.CheckRequest(ctx, e.Request)) || failed
		}
	}
	for _, id := range runs {
		checks, err := d.CheckRun(ctx, id)
		if err != nil {
			return err
		}
		failed = a.printChecks(checked{Run: id}, checks) || failed
	}
	if failed && ctx.Err() == nil {
		return exitFailed
	}
	return ctx.Err()
}

// checked is a request's place in its file, or a run's id, or with neither the stack.
type checked struct {
	Request string `json:"request,omitempty"`
	Run     string `json:"run,omitempty"`
}

func (a *app) printChecks(of checked, checks []doctor.Check) (failed bool) {
	colours := map[doctor.Result]term.Colour{doctor.Passed: term.Green, doctor.Failed: term.Red, doctor.Skipped: term.Yellow}
	var rows [][]term.Cell
	for _, check := range checks {
		if a.json {
			a.out.JSON(struct {
				checked
				doctor.Check
			}{of, check})
			continue
		}
		rows = append(rows, []term.Cell{{Text: string(check.Result), Colour: colours[check.Result]}, {Text: check.Name}, {Text: check.Detail}})
		if check.Fix != "" {
			rows = append(rows, term.Cells("", "", "", "fix: "+check.Fix))
		}
	}
	if where := of.Request + of.Run; where != "" && !a.json {
		a.out.Linef("")
		a.out.Linef("%s:", where)
	}
	a.out.Table(rows)
	return slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Result == doctor.Failed })
}
