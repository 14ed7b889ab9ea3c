package main

import (
	"github.com/spf13/cobra"

	"ecsq/shared/internal/operate"
)

func (a *app) resumeCommand() *cobra.Command {
	return a.pauseSwitch(operate.Operator.Resume, &cobra.Command{
		Use:   "resume",
		Short: "Launch again",
		Long:  "Ends one cluster's pause, or without --cluster every pause.",
	})
}
