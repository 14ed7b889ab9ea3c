package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/requestfile"
	"ecsq/shared/internal/service"
)

func (a *app) submitCommand() *cobra.Command {
	var wait bool
	var items string
	command := &cobra.Command{
		Use:   "submit FILE...",
		Short: "Send requests, and print their ids",
		Long: `Sends the requests in the files and prints one id a line. If any request is invalid,
or its id belongs to a different request, none is sent.

A file holds JSON, a JSON array, JSON Lines or YAML; "-" is standard input.`,
		Example: `  ecsq submit job.yaml --wait
  ecsq submit convert.yaml --items files.txt
  echo '{"image": "alpine", "command": ["date"]}' | ecsq submit -`,
		Args: atLeastOne("a file of requests, or - for standard input"),
		RunE: func(command *cobra.Command, files []string) error {
			if items == "-" && slices.Contains(files, "-") {
				return service.Usagef("standard input can give the requests or --items, not both")
			}
			return a.submit(command.Context(), files, items, wait)
		},
	}
	command.Flags().StringVar(&items, "items", "", "run an array with a member for each line of `FILE`, which it gets as ECSQ_ITEM")
	command.Flags().BoolVarP(&wait, "wait", "w", false, "wait for the runs to end, and exit 1 if one fails or is cancelled")
	return command
}

// submit reads all the files before it sends anything.
func (a *app) submit(ctx context.Context, files []string, itemsFile string, wait bool) error {
	// Nearly all of the heap stays in use, and by default the collector lets it double.
	previous := debug.SetGCPercent(40)
	defer debug.SetGCPercent(previous)
	items, err := a.readItems(itemsFile)
	if err != nil {
		return err
	}
	notes := newShellNotes()
	requests, err := requestfile.Outgoing(files, items, notes.add)
	if err != nil {
		return err
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	a.printShellNotes(ctx, notes)
	return a.sendAndReport(ctx, requests, wait)
}

func (a *app) readItems(file string) ([]string, error) {
	if file == "" {
		return nil, nil
	}
	return requestfile.Items(file, a.notes.Linef)
}

// sendAndReport prints the receipts of requests, or with wait their final statuses.
func (a *app) sendAndReport(ctx context.Context, requests []*service.Outgoing, wait bool) error {
	receipts, err := a.send(ctx, requests)
	if err == nil && wait {
		return a.wait(ctx, receipts, "")
	}
	sent := slices.DeleteFunc(receipts, func(r service.Receipt) bool { return r.MessageID == "" && !r.Repeat })
	a.printReceipts(sent)
	if err != nil && len(sent) > 0 {
		return fmt.Errorf("%w\nonly the %d printed of %d requests are known to be sent; those with an id are safe to send again", err, len(sent), len(requests))
	}
	return err
}

func (a *app) send(ctx context.Context, requests []*service.Outgoing) ([]service.Receipt, error) {
	progress := a.notes.Progress("sending", len(requests))
	receipts, err := a.service.SubmitPrepared(ctx, requests, progress.Add)
	progress.Clear()
	if err == nil {
		a.noteEscapedShares(ctx, requests)
		a.noteRetries(receipts)
	}
	a.noteRepeats(receipts)
	return receipts, err
}

// noteRetries tells which new run is whose retry, if there are several.
func (a *app) noteRetries(receipts []service.Receipt) {
	if len(receipts) < 2 {
		return
	}
	for _, receipt := range receipts {
		if receipt.RetryOf != "" && !receipt.Repeat {
			a.notes.Linef("%s is the retry of %s", receipt.ID, receipt.RetryOf)
		}
	}
}

func (a *app) noteRepeats(receipts []service.Receipt) {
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
}

func (a *app) noteEscapedShares(ctx context.Context, requests []*service.Outgoing) {
	shares := make([]string, len(requests))
	for i, req := range requests {
		shares[i] = req.Share
	}
	a.note(a.service.EscapedShares(ctx, shares)...)
}

func (a *app) printReceipts(receipts []service.Receipt) {
	for _, receipt := range receipts {
		if a.json {
			a.out.JSON(receipt)
		} else {
			a.out.Linef("%s", receipt.ID)
		}
	}
}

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
			notes := newShellNotes()
			defer func() { a.note(notes.lines...) }()
			return requestfile.Each(files, func(e requestfile.Entry) {
				req := e.Request()
				if req == nil {
					show(e.Message)
					return
				}
				notes.add(e)
				req.TaskToken = ""
				show(json.RawMessage(req.JSON()))
				for _, warning := range req.Warnings() {
					a.notes.Linef("%s: warning: %s", e.Where, warning)
				}
			})
		},
	}
}
