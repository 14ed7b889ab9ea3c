package main

import (
	"context"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

func (a *app) listCommand() *cobra.Command {
	var s selectors
	var limit uint
	command := &cobra.Command{
		Use:     "list [SELECTORS]",
		Aliases: []string{"ls"},
		Short:   "List runs, newest first",
		Long:    "Lists runs, newest first. An array is one line; --array lists its members, and\n--members those of every array.",
		Example: `  ecsq list --status WAITING
  ecsq list --status FAILED --since 12h --tag team=ml
  ecsq list --array render --status FAILED --limit 0 --json`,
		Args: s.valid,
		RunE: a.connected(func(ctx context.Context, o *service.Service, _ []string) error { return a.list(ctx, o, &s, limit) }),
	}
	s.addTo(command)
	command.Flags().UintVarP(&limit, "limit", "n", 50, "most runs to list; 0 lists all")
	return command
}

func (a *app) list(ctx context.Context, o *service.Service, s *selectors, limit uint) error {
	var table []run.Report
	var matched uint
	err := s.each(ctx, o, false, func(report run.Report) bool {
		switch matched++; {
		case limit > 0 && matched > limit:
			return false
		case a.json: // needs no column widths, so it need not wait for the rest
			a.out.JSON(report)
		default:
			table = append(table, report)
		}
		return a.out.Err() == nil
	})
	a.printRuns(table)
	if err == nil && matched == 0 {
		err = a.noMatch(s)
	} else if limit > 0 && matched > limit {
		a.notes.Linef("More than %d runs match; --limit 0 lists them all.", limit)
	}
	return err
}
