package main

import (
	"context"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

func (a *app) cancelCommand() *cobra.Command {
	s := selectors{Selector: service.Selector{Live: true}}
	var wait bool
	command := &cobra.Command{
		Use:   "cancel ID... | SELECTORS",
		Short: "Cancel runs in any state",
		Long:  cancelHelp,
		Example: `  ecsq cancel nightly-42 --wait
  ecsq cancel --tag team=ml --status WAITING`,
		Args: s.orIDs,
		RunE: a.connected(func(ctx context.Context, args []string) error {
			ids, err := a.ids(ctx, args, &s)
			if err != nil {
				return err
			}
			if len(args) > 0 {
				a.warnOfNoOpCancels(ctx, ids)
			}
			if err := a.service.Cancel(ctx, ids...); err != nil {
				return err
			}
			if wait {
				_, err := a.await(ctx, service.Receipts(ids), "")
				return err
			}
			a.printReceipts(service.Receipts(ids))
			return nil
		}),
	}
	s.addTo(command)
	command.Flags().BoolVarP(&wait, "wait", "w", false, "wait until the runs have ended")
	return command
}

// warnOfNoOpCancels catches a mistyped id. A table that cannot be read is no
// reason to hold a cancel back.
func (a *app) warnOfNoOpCancels(ctx context.Context, ids []string) {
	reports, unknown, _ := a.service.Statuses(ctx, ids)
	for _, report := range reports {
		switch {
		case report.Reason == run.InvalidRequest:
			a.notes.Linef("%q was refused; a corrected request that is still in the queue, or is sent within 15 minutes, will be cancelled", report.ID)
		case report.Status.Final():
			a.notes.Linef("%q has already ended %s", report.ID, report.Status)
		}
	}
	for _, id := range unknown {
		a.notes.Linef("no run %q is recorded; one that is still in the queue, or is sent within 15 minutes, will be cancelled", id)
	}
}

const cancelHelp = `Cancels runs, arrays or members (ID#3) and prints their ids. It is harmless to repeat, and
overtakes a burst of requests. Code that was being launched at that moment may start briefly.

Selectors pick only runs that have not ended. There is no confirmation, so try them on
"ecsq list" first.`
