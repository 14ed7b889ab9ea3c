package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.withClusterFlag(a.pause, &cobra.Command{
		Use:   "pause",
		Short: "Stop launching, for the stack or one cluster",
		Long: `Stops launching. Requests are still accepted, running tasks go on, and so do cancels and
teardown. Time spent paused does not count against maxWait.`,
	})
}

func (a *app) pause(ctx context.Context, cluster string) error {
	pauses, err := a.service.Pause(ctx, run.Scope{Cluster: cluster})
	if err != nil {
		return err
	}
	if a.json {
		a.out.JSON(map[string][]pauseJSON{"paused": pausesJSON(pauses)})
	} else {
		a.printPauses(pauses)
	}
	return nil
}

// withClusterFlag completes a command that changes the pause of a cluster, or of the stack.
func (a *app) withClusterFlag(change func(ctx context.Context, cluster string) error, command *cobra.Command) *cobra.Command {
	cluster := command.Flags().String("cluster", "", "only this ECS cluster")
	command.Args, command.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	command.RunE = a.connected(func(ctx context.Context, _ []string) error {
		if err := request.CheckCluster(*cluster); err != nil && *cluster != "" {
			return service.Usagef("--cluster %w", err)
		}
		return change(ctx, request.ClusterName(*cluster))
	})
	return command
}

type pauseJSON struct {
	Cluster string    `json:"cluster,omitempty"`
	Since   time.Time `json:"since"`
}

func pausesJSON(pauses run.Pauses) []pauseJSON {
	all := []pauseJSON{}
	for _, p := range pauses {
		all = append(all, pauseJSON{Cluster: p.Cluster, Since: p.From.Time()})
	}
	return all
}

func (a *app) printPauses(pauses run.Pauses) {
	if len(pauses) == 0 {
		a.out.Linef("Nothing is paused.")
	}
	for _, p := range pauses {
		a.out.Linef("Launching is paused for %s, since %s.", service.Paused(p), formatTime(p.From.Time(), time.Now()))
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return a.withClusterFlag(a.resume, &cobra.Command{
		Use:   "resume",
		Short: "Launch again",
		Long:  "Ends one cluster's pause, or without --cluster every pause, and says which it ended.",
	})
}

func (a *app) resume(ctx context.Context, cluster string) error {
	ended, left, err := a.service.Resume(ctx, run.Scope{Cluster: cluster})
	if err != nil {
		return err
	}
	if a.json {
		a.out.JSON(map[string][]pauseJSON{"resumed": pausesJSON(ended), "paused": pausesJSON(left)})
		return nil
	}
	for _, p := range ended {
		a.out.Linef("Ended the pause of %s, which began %s.", service.Paused(p), formatTime(p.From.Time(), time.Now()))
	}
	if len(ended) == 0 && cluster != "" {
		a.out.Linef("Cluster %s had no pause of its own to end.", cluster)
	} else if len(ended) == 0 {
		a.out.Linef("There was no pause to end.")
	}
	a.printPauses(left)
	return nil
}
