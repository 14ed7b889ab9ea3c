package main

import (
	"os"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Play the failures that ecsq ends, on an embedded AWS",
		Args:  cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if a.json {
				return usagef("the demo is for reading, and has no --json")
			}
			return demo.Play(command.Context(), os.Stdout, a.out.Animated)
		},
	}
}
