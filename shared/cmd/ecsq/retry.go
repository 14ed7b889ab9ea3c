package main

import (
	"context"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/service"
)

type retryOptions struct {
	selectors
	id              string
	cancelled, wait bool
}

func (a *app) retryCommand() *cobra.Command {
	var options retryOptions
	command := &cobra.Command{
		Use:   "retry ID... | SELECTORS",
		Short: "Send ended runs again; of an array, only the failed members",
		Long: `Sends each run's request again as a new run, with retryOf set, and prints the new ids.
The retry of an array is an array of the members that failed, under their old indexes,
less those that have succeeded in another retry or are still under way in one.`,
		Example: `  ecsq retry render --wait
  ecsq retry --reason Interrupted --since 2h`,
		Args: options.orIDs,
		RunE: a.connected(func(ctx context.Context, o *service.Service, args []string) error {
			return a.retry(ctx, o, args, &options)
		}),
	}
	options.addTo(command)
	flags := command.Flags()
	flags.StringVar(&options.id, "id", "", "id of the new run, which makes the command safe to repeat")
	flags.BoolVar(&options.cancelled, "cancelled", false, "also send an array's cancelled members again")
	flags.BoolVarP(&options.wait, "wait", "w", false, "wait for the new runs to end, and exit 1 unless all succeed")
	return command
}

func (a *app) retry(ctx context.Context, o *service.Service, args []string, options *retryOptions) error {
	if options.given() && len(options.statuses) == 0 { // nobody means to repeat all that succeeded
		options.statuses = []string{"FAILED"}
	}
	ids, err := a.ids(ctx, o, args, &options.selectors, false)
	if err != nil {
		return err
	}
	if options.id != "" && len(ids) > 1 {
		return usagef("--id names one new run, and there are %d to retry", len(ids))
	}
	requests, err := o.RetryRequests(ctx, ids, service.RetryOptions{
		NewID: options.id, Cancelled: options.cancelled, Selected: len(args) == 0,
		Notice: func(text string) { a.notes.Linef("%s", text) },
	})
	if err != nil {
		return err
	}
	return a.sendAndReport(ctx, o, requests, options.wait)
}
