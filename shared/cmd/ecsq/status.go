package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

func (a *app) statusCommand() *cobra.Command {
	var s selectors
	command := &cobra.Command{
		Use:   "status ID... | SELECTORS",
		Short: "Show where runs stand, why they wait and when they are next tried",
		Example: `  ecsq status nightly-42
  ecsq status 'render#17' --json`,
		Args: s.orIDs,
		RunE: a.connected(func(ctx context.Context, o *service.Service, args []string) error {
			ids, err := a.ids(ctx, o, args, &s, false)
			if err != nil {
				return err
			}
			reports, unknown, err := lookUp(ctx, o, ids)
			for i, report := range reports {
				if a.json {
					a.out.JSON(report)
					continue
				}
				if i > 0 {
					a.out.Linef("")
				}
				a.out.Table(details(report, time.Now()))
			}
			for _, id := range unknown {
				err = errors.Join(err, service.NoRun(id))
			}
			return err
		}),
	}
	s.addTo(command)
	return command
}

// lookUp returns the status of each id that has a run, and the ids that have none.
func lookUp(ctx context.Context, o *service.Service, ids []string) (reports []run.Report, unknown []string, err error) {
	records := make([]*store.Record, len(ids))
	err = o.Each(len(ids), func(i int) (err error) {
		if records[i], err = o.Find(ctx, ids[i]); errors.Is(err, service.ErrNoRun) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for i, record := range records {
		if record == nil {
			unknown = append(unknown, ids[i])
		}
	}
	reports, err = o.Reports(ctx, slices.DeleteFunc(records, func(r *store.Record) bool { return r == nil }))
	return reports, unknown, err
}
