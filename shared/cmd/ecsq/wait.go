package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

func (a *app) waitCommand() *cobra.Command {
	var s selectors
	var sent sentRequests
	var timeout durationFlag
	command := &cobra.Command{
		Use:   "wait ID... | SELECTORS | --request FILE --message-id ID",
		Short: "Wait for runs to end, and exit 1 unless all succeed",
		Long: `Waits for runs to end and prints their final statuses. Ctrl-C ends the wait, not the runs.
An id that is not recorded within a minute is an error.

An id stands for whichever run has it. After sending a message to the queue yourself, give
--request and --message-id instead: the answer is then that message's, even if it is refused.`,
		Args: func(command *cobra.Command, args []string) error {
			if sent.file == "" && len(sent.messageIDs) == 0 {
				return s.orIDs(command, args)
			}
			if len(args) > 0 || s.given() || s.members {
				return usagef("--request and --message-id take the place of run ids and selectors")
			}
			return sent.read()
		},
		RunE: a.connected(func(ctx context.Context, o *service.Service, args []string) (err error) {
			receipts := sent.receipts(o.Now())
			if sent.file == "" {
				var ids []string
				ids, err = a.ids(ctx, o, args, &s, false)
				receipts = service.Receipts(ids)
			}
			if err != nil {
				return err
			}
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
				defer cancel()
			}
			if err = a.wait(ctx, o, receipts); errors.Is(ctx.Err(), context.DeadlineExceeded) && errors.Is(err, ctx.Err()) {
				return fmt.Errorf("not every run ended within %s; they go on", time.Duration(timeout))
			}
			return err
		}),
	}
	s.addTo(command)
	sent.addTo(command)
	command.Flags().Var(&timeout, "timeout", "give up after so long, such as 10m or 2d, and exit 1")
	return command
}

// wait prints the final statuses and returns their verdict.
func (a *app) wait(ctx context.Context, o *service.Service, receipts []service.Receipt) error {
	reports, err := a.await(ctx, o, receipts)
	if err != nil {
		return err
	}
	return verdict(reports...)
}

// await prints what it last saw of the runs, even if it is cut short.
func (a *app) await(ctx context.Context, o *service.Service, receipts []service.Receipt) ([]run.Report, error) {
	progress := a.notes.Progress("waiting", len(receipts))
	reports, err := o.Wait(ctx, receipts, func(reports []run.Report) {
		counts := countRuns(reports)
		label := spellCounts(counts)
		if len(reports) == 1 && reports[0].Counts == nil && reports[0].Status != "" {
			label = spellStatus(reports[0])
		}
		progress.Set(label, counts.Total-counts.Waiting-counts.Running, counts.Total)
	})
	progress.Clear()
	reports = slices.DeleteFunc(reports, func(r run.Report) bool { return r.Status == "" })
	a.printRuns(reports)
	return reports, err
}

// countRuns counts an array as its members, and no member twice.
func countRuns(reports []run.Report) run.Counts {
	var total int
	var tally run.Tally
	arrays := map[string]bool{}
	for _, report := range reports {
		arrays[report.ID] = report.Counts != nil
	}
	for _, report := range reports {
		if array, _, isMember := run.SplitMemberID(report.ID); isMember && arrays[array] {
			continue
		}
		if c := report.Counts; c != nil {
			total, tally = total+c.Total, tally.Plus(run.Tally{Active: c.Running, Succeeded: c.Succeeded, Failed: c.Failed, Cancelled: c.Cancelled}, 1)
		} else {
			total, tally = total+1, tally.Plus(run.TallyOf(report.Status), 1)
		}
	}
	return *new(run.Run).Counts(&run.Plan{Count: total}, tally)
}
