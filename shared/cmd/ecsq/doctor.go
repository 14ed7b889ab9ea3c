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
	return &cobra.Command{
		Use:   "doctor [FILE...]",
		Short: "Check the stack, and requests against the account, launching nothing",
		Long: `Checks the stack: its parameters, sweep, heartbeat, pauses, dead letters, subnets and cluster.
For each request in the files it also checks that the stack allows it and that its tasks have
somewhere to run.
It exits 1 if a check failed. A check that the credentials do not permit is skipped.`,
		RunE: func(command *cobra.Command, files []string) error { return a.doctor(command.Context(), files) },
	}
}

func (a *app) doctor(ctx context.Context, files []string) error {
	entries, err := requestfile.Entries(files)
	if err != nil {
		return err
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	d := doctor.New(a.service)
	failed := a.printChecks("", d.CheckStack(ctx))
	for _, e := range entries {
		if e.Request != nil && ctx.Err() == nil {
			failed = a.printChecks(e.Where, d.CheckRequest(ctx, e.Request)) || failed
		}
	}
	if failed && ctx.Err() == nil {
		return exitFailed
	}
	return ctx.Err()
}

// printChecks prints the checks of a request, or of the stack if where is "".
func (a *app) printChecks(where string, checks []doctor.Check) (failed bool) {
	colours := map[doctor.Result]term.Colour{doctor.Passed: term.Green, doctor.Failed: term.Red, doctor.Skipped: term.Yellow}
	var rows [][]term.Cell
	for _, check := range checks {
		if a.json {
			a.out.JSON(struct {
				Request string `json:"request,omitempty"`
				doctor.Check
			}{where, check})
			continue
		}
		rows = append(rows, []term.Cell{{Text: string(check.Result), Colour: colours[check.Result]}, {Text: check.Name}, {Text: check.Detail}})
		if check.Fix != "" {
			rows = append(rows, term.Cells("", "", "", "fix: "+check.Fix))
		}
	}
	if where != "" && !a.json {
		a.out.Linef("")
		a.out.Linef("%s:", where)
	}
	a.out.Table(rows)
	return slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Result == doctor.Failed })
}
