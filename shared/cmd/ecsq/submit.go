package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/service"
)

func (a *app) submitCommand() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:   "submit FILE...",
		Short: "Send requests, and print their ids",
		Long: `Sends the requests in the files and prints one id a line. If any request is invalid,
or its id belongs to a different request, none is sent.

A file holds JSON, a JSON array, JSON Lines or YAML; "-" is standard input.`,
		Example: `  ecsq submit job.yaml --wait
  echo '{"image": "alpine", "command": ["date"]}' | ecsq submit -`,
		Args: atLeastOne("a file of requests, or - for standard input"),
		RunE: func(command *cobra.Command, files []string) error { return a.submit(command.Context(), files, wait) },
	}
	command.Flags().BoolVarP(&wait, "wait", "w", false, "wait for the runs to end, and exit 1 unless all succeed")
	return command
}

// readRequests reads files that may hold no cancel.
func readRequests(files []string) ([]*request.Request, error) {
	entries, err := readFiles(files)
	if err != nil {
		return nil, err
	}
	requests := make([]*request.Request, len(entries))
	for i, e := range entries {
		if requests[i] = e.Request; e.Request == nil {
			return nil, usagef("%s: this is a cancel; send it with `ecsq cancel`", e.where)
		}
	}
	return requests, nil
}

func (a *app) submit(ctx context.Context, files []string, wait bool) error {
	requests, err := readRequests(files)
	if err != nil {
		return err
	}
	o, err := a.connect(ctx)
	if err != nil {
		return err
	}
	return a.sendAndReport(ctx, o, requests, wait)
}

// sendAndReport prints the receipts of requests, or with wait their final statuses.
func (a *app) sendAndReport(ctx context.Context, o *service.Service, requests []*request.Request, wait bool) error {
	receipts, err := a.send(ctx, o, requests)
	if err == nil && wait {
		return a.wait(ctx, o, receipts)
	}
	sent := 0
	for _, receipt := range receipts {
		if receipt.MessageID != "" || receipt.Repeat {
			a.printReceipt(receipt)
			sent++
		}
	}
	if err != nil && sent > 0 {
		return fmt.Errorf("%w\nonly the %d printed of %d requests are known to be sent; those with an id are safe to send again", err, sent, len(requests))
	}
	return err
}

func (a *app) send(ctx context.Context, o *service.Service, requests []*request.Request) ([]service.Receipt, error) {
	progress := a.notes.Progress("sending", len(requests))
	receipts, err := o.Submit(ctx, requests, progress.Add)
	progress.Clear()
	var repeats []string
	for _, receipt := range receipts {
		if receipt.Repeat {
			repeats = append(repeats, receipt.ID)
		}
	}
	if len(repeats) == 1 {
		a.notes.Linef("%q repeats a request that was sent before, so it starts nothing new", repeats[0])
	} else if len(repeats) > 1 {
		a.notes.Linef("%q and %d more repeat requests that were sent before, so they start nothing new", repeats[0], len(repeats)-1)
	}
	return receipts, err
}

func (a *app) printReceipt(receipt service.Receipt) {
	if a.json {
		a.out.JSON(receipt)
	} else {
		a.out.Linef("%s", receipt.ID)
	}
}
