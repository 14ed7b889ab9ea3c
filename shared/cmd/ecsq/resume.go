package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/service"
)

func (a *app) resumeCommand() *cobra.Command {
	return a.pauseSwitch(a.resume, &cobra.Command{
		Use:   "resume",
		Short: "Launch again",
		Long:  "Ends one cluster's pause, or without --cluster every pause, and says which it ended.",
	})
}

func (a *app) resume(ctx context.Context, o *service.Service, cluster string) error {
	ended, left, err := o.Resume(ctx, cluster)
	if err != nil {
		return err
	}
	if a.json {
		a.out.JSON(map[string][]pauseJSON{"resumed": pausesJSON(ended), "paused": pausesJSON(left)})
		return nil
	}
	for _, p := range ended {
		a.out.Linef("Ended the pause of %s, which began %s.", service.Paused(p), spellTime(p.From.Time(), time.Now()))
	}
	if len(ended) == 0 && cluster != "" {
		a.out.Linef("Cluster %s had no pause of its own to end.", cluster)
	} else if len(ended) == 0 {
		a.out.Linef("There was no pause to end.")
	}
	a.printPauses(left)
	return nil
}
