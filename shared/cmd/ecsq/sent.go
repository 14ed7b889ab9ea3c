package main

import (
	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// sentRequests are the flags that name messages which were sent to the queue
// directly. The message id leads to a refusal, and the request tells a repeat,
// which leaves no trace, from a change that is yet to be refused.
type sentRequests struct {
	file       string
	messageIDs []string
	requests   []*request.Request
}

func (s *sentRequests) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.file, "request", "", "`FILE` with the requests that you sent to the queue yourself; - is standard input")
	flags.StringSliceVar(&s.messageIDs, "message-id", nil, "the MessageId that SQS gave each of those requests, in their order")
}

func (s *sentRequests) read() (err error) {
	if s.file == "" {
		return usagef("--message-id needs --request, with what was sent")
	}
	for _, id := range s.messageIDs {
		if err := request.CheckRunReference(id); err != nil {
			return usagef("--message-id %q %w", id, err)
		}
	}
	if s.requests, err = readRequests([]string{s.file}); err == nil && len(s.requests) != len(s.messageIDs) {
		return usagef("give one --message-id for each request: there are %d for %d", len(s.messageIDs), len(s.requests))
	}
	return err
}

func (s *sentRequests) receipts(now run.Instant) []service.Receipt {
	receipts := make([]service.Receipt, len(s.requests))
	for i, req := range s.requests {
		receipts[i] = service.ReceiptOf(req, s.messageIDs[i], now)
	}
	return receipts
}
