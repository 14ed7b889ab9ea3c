package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/operate"
	"ecsq/shared/internal/request"
	"ecsq/shared/internal/run"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.pauseSwitch(operate.Operator.Pause, &cobra.Command{
		Use:   "pause",
		Short: "Stop launching, for the stack or one cluster",
		Long: `Stops launching. Requests are still accepted, running tasks go on, and so do cancels and
teardown. Time spent paused does not count against maxWait.`,
	})
}

// pauseSwitch completes a command that changes the pauses and prints those left.
func (a *app) pauseSwitch(change func(operate.Operator, context.Context, string) (run.Pauses, error), command *cobra.Command) *cobra.Command {
	cluster := command.Flags().String("cluster", "", "only this ECS cluster")
	command.Args, command.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	command.RunE = a.connected(func(ctx context.Context, o operate.Operator, _ []string) error {
		if err := request.CheckCluster(*cluster); err != nil && *cluster != "" {
			return usagef("--cluster %w", err)
		}
		pauses, err := change(o, ctx, request.ClusterName(*cluster))
		if err == nil {
			a.printPauses(pauses)
		}
		return err
	})
	return command
}

func (a *app) printPauses(pauses run.Pauses) {
	type pause struct {
		Cluster string    `json:"cluster,omitempty"`
		Since   time.Time `json:"since"`
	}
	switch {
	case a.json:
		all := []pause{}
		for _, p := range pauses {
			all = append(all, pause{Cluster: p.Cluster, Since: p.From.Time()})
		}
		a.out.JSON(map[string][]pause{"paused": all})
	case len(pauses) == 0:
		a.out.Linef("Nothing is paused.")
	default:
		for _, p := range pauses {
			a.out.Linef("Launching is paused for %s, since %s.", operate.Paused(p), spellTime(p.From.Time(), time.Now()))
		}
	}
}
