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
	return a.pauseSwitch(a.pause, &cobra.Command{
		Use:   "pause",
		Short: "Stop launching, for the stack or one cluster",
		Long: `Stops launching. Requests are still accepted, running tasks go on, and so do cancels and
teardown. Time spent paused does not count against maxWait.`,
	})
}

func (a *app) pause(ctx context.Context, o *service.Service, cluster string) error {
	pauses, err := o.Pause(ctx, cluster)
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

// pauseSwitch completes a command that changes the pause of a cluster, or of the stack.
func (a *app) pauseSwitch(change func(ctx context.Context, o *service.Service, cluster string) error, command *cobra.Command) *cobra.Command {
	cluster := command.Flags().String("cluster", "", "only this ECS cluster")
	command.Args, command.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	command.RunE = a.connected(func(ctx context.Context, o *service.Service, _ []string) error {
		if err := request.CheckCluster(*cluster); err != nil && *cluster != "" {
			return usagef("--cluster %w", err)
		}
		return change(ctx, o, request.ClusterName(*cluster))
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
		a.out.Linef("Launching is paused for %s, since %s.", service.Paused(p), spellTime(p.From.Time(), time.Now()))
	}
}
