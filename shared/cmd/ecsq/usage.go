package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/service"
)

func (a *app) usageCommand() *cobra.Command {
	var s selectors
	var by string
	var grouping service.Grouping
	command := &cobra.Command{
		Use:   "usage [SELECTORS]",
		Short: "Sum up runs, waits and room used, by share, cluster or tag",
		Long:  usageHelp,
		Example: `  ecsq usage --since 7d
  ecsq usage --cluster gpu --by tag:team`,
		Args: func(command *cobra.Command, args []string) (err error) {
			grouping, err = service.ParseGrouping(by)
			if err != nil {
				return err
			}
			s.since = cmp.Or(s.since, "30d")
			return s.valid(command, args)
		},
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			progress := a.notes.Progress("reading runs", term.Unknown)
			groups, all, err := a.service.Usage(ctx, s.Selector, grouping, progress.Add)
			progress.Clear()
			switch {
			case err != nil:
				return err
			case len(groups) == 0:
				s.Members = true // they were read, so no note should offer --members
				return a.noMatch(ctx, &s)
			case a.json:
				for _, group := range groups {
					a.out.JSON(group)
				}
			default:
				a.printUsage(by, groups, all)
			}
			return nil
		}),
	}
	command.Flags().StringVar(&by, "by", "share", "group by share, cluster or tag:KEY")
	s.addTo(command)
	return command
}

func (a *app) printUsage(by string, groups []*service.Usage, all service.Usage) {
	row := func(colour term.Colour, name string, u *service.Usage) []term.Cell {
		span := func(seconds float64) string { return formatSpan(time.Duration(seconds * float64(time.Second))) }
		return term.Cells(colour,
			name,
			strconv.Itoa(u.Runs),
			strconv.Itoa(u.Succeeded),
			strconv.Itoa(u.Failed),
			strconv.Itoa(u.Cancelled),
			span(u.MeanWait),
			span(u.LongestWait),
			formatHours(u.VCPU),
			formatHours(u.GB),
			formatHours(u.GPU),
		)
	}
	header := []string{strings.ToUpper(by), "RUNS", "SUCCEEDED", "FAILED", "CANCELLED", "WAIT", "LONGEST", "vCPU-h", "GB-h", "GPU-h"}
	rows := [][]term.Cell{term.Cells(term.Bold, header...)}
	for _, group := range groups {
		rows = append(rows, row("", cmp.Or(group.Group, "(none)"), group))
	}
	if len(groups) > 1 {
		rows = append(rows, row(term.Bold, "(all)", &all))
	}
	a.out.Table(term.AlignRight(rows, 1, len(header)))
}

func formatHours(hours float64) string {
	switch {
	case hours == 0 || hours >= 100:
		return fmt.Sprintf("%.0f", hours)
	case hours < 0.005:
		return "<0.01"
	}
	return fmt.Sprintf("%.2f", hours)
}

const usageHelp = `Sums up the runs that were sent in the last 30 days, or --since another time: their outcomes,
waits, and vCPU-, GB- and GPU-hours. An array counts as its members. It reads every run.

WAIT is the mean wait for room, of the latest attempt; a wait for a dependency is none, and a
multi-role run waits until it is whole. The hours are each task's size times the time for which it
had room, up to now, in the latest ten attempts, also if it was replaced or given back. Runs with a
cluster of their own are the one cluster ecsq_*. In JSON, waits are in seconds.`
