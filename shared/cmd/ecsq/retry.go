package main

import (
	"context"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

func (a *app) retryCommand() *cobra.Command {
	var s selectors
	var wait, incomplete bool
	options := service.RetryOptions{
		Notice:  func(text string) { a.notes.Linef("%s", text) },
		Blocked: func() { incomplete = true },
	}
	changeable := []string{"cpu", "memory", "gpu", "max-memory", "priority"}
	command := &cobra.Command{
		Use:   "retry ID... | SELECTORS",
		Short: "Send ended runs again; of an array, only the failed members",
		Long: `Sends each run's request again as a new run, with retryOf set, and prints the new ids.
The retry of an array is an array of the members that failed, under their old indexes,
less those that have succeeded in another retry or are still under way in one.
A retry waits for the retries of what its original depended on.`,
		Example: `  ecsq retry render --wait
  ecsq retry extract --dependents
  ecsq retry --reason Interrupted --since 2h
  ecsq retry --reason OutOfMemory --since 1d --memory "16 GB"`,
		Args:   s.orIDs,
		PreRun: func(command *cobra.Command, _ []string) { options.Changes = keysGiven(command.Flags(), changeable...) },
		RunE: a.connected(func(ctx context.Context, args []string) error {
			options.Selected = len(args) == 0
			if len(s.Statuses) == 0 {
				s.Statuses = []run.Status{run.Failed} // nobody means to repeat all that succeeded
			}
			ids, err := a.ids(ctx, args, &s)
			if err != nil {
				return err
			}
			requests, err := a.service.RetryRequests(ctx, ids, options)
			if err != nil {
				return err
			}
			if err := a.sendAndReport(ctx, service.Prepare(requests...), wait); err != nil {
				return err
			}
			if wait && incomplete {
				a.notes.Linef("The new runs succeeded, but some were left out because their dependencies have not.")
				return exitFailed
			}
			return nil
		}),
	}
	s.addTo(command)
	flags := command.Flags()
	flags.StringVar(&options.NewID, "id", "", "id of the new run, which makes the command safe to repeat")
	addKeyFlags(flags, changeable...)
	flags.BoolVar(&options.Cancelled, "cancelled", false, "also send an array's cancelled members again")
	flags.BoolVar(&options.Dependents, "dependents", false, "also send the runs that failed because these did, and so on")
	flags.BoolVarP(&wait, "wait", "w", false, "wait for the new runs to end, and exit 1 unless all could be sent and succeed")
	return command
}
