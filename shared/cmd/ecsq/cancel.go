package main

import (
	"context"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/service"
)

func (a *app) cancelCommand() *cobra.Command {
	var s selectors
	var wait bool
	command := &cobra.Command{
		Use:   "cancel ID... | SELECTORS",
		Short: "Cancel runs in any state",
		Long: `Cancels runs and prints their ids. It is harmless to repeat. Selectors pick only runs that
have not ended; "ecsq list" with the same selectors shows which.`,
		Example: `  ecsq cancel nightly-42 --wait
  ecsq cancel --tag team=ml --status WAITING`,
		Args: s.orIDs,
		RunE: a.connected(func(ctx context.Context, o *service.Service, args []string) error {
			ids, err := a.ids(ctx, o, args, &s, true)
			if err != nil {
				return err
			}
			if len(args) > 0 {
				a.noteFutileCancels(ctx, o, ids)
			}
			if err := o.Cancel(ctx, ids...); err != nil {
				return err
			}
			if wait {
				_, err := a.await(ctx, o, service.Receipts(ids))
				return err
			}
			for _, receipt := range service.Receipts(ids) {
				a.printReceipt(receipt)
			}
			return nil
		}),
	}
	s.addTo(command)
	command.Flags().BoolVarP(&wait, "wait", "w", false, "wait until the runs have ended")
	return command
}

// noteFutileCancels catches a mistyped id. A table that cannot be read is no
// reason to hold a cancel back.
func (a *app) noteFutileCancels(ctx context.Context, o *service.Service, ids []string) {
	reports, unknown, _ := lookUp(ctx, o, ids)
	for _, report := range reports {
		if report.Status.Final() {
			a.notes.Linef("%q has already ended %s", report.ID, report.Status)
		}
	}
	for _, id := range unknown {
		a.notes.Linef("no run %q is recorded; one that is still in the queue, or is sent within 15 minutes, will be cancelled", id)
	}
}
