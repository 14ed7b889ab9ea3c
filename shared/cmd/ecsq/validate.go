package main

import (
	"encoding/json"

	"github.com/spf13/cobra"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check requests offline and print them normalised",
		Long: `Checks requests without an account and prints them normalised, less any task token.

A file holds JSON, a JSON array, JSON Lines or YAML; "-" is standard input.
"ecsq doctor FILE" also checks them against the stack and the account.`,
		Args: atLeastOne("a file of requests, or - for standard input"),
		RunE: func(_ *cobra.Command, files []string) error {
			show := a.out.IndentedJSON
			if a.json {
				show = a.out.JSON
			}
			return eachEntry(files, func(e entry) {
				if e.Request == nil {
					show(map[string]string{"cancel": e.Cancel})
					return
				}
				e.Request.TaskToken = ""
				show(json.RawMessage(e.Request.JSON()))
				for _, warning := range e.Request.Warnings() {
					a.notes.Linef("%s: warning: %s", e.where, warning)
				}
			})
		},
	}
}
