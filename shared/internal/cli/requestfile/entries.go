package requestfile

import (
	"errors"
	"fmt"
	"os"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/service"
)

// Reading stops after a page of problems, or sooner if the refused requests are
// large, since those are slow to check.
const (
	maxFaults       = 50
	maxRefusedBytes = 1 << 20
)

// Entry is a valid message and where it was written.
type Entry struct {
	request.Message
	Where string
}

// Entries returns the entries that Each finds, and its error.
func Entries(names []string) ([]Entry, error) {
	var entries []Entry
	err := Each(names, func(e Entry) { entries = append(entries, e) })
	return entries, err
}

// Each visits the valid messages of the files, in which "-" is standard
// input, and returns an error that names the problems of the others.
func Each(names []string, visit func(Entry)) error {
	var faults []error
	var pipeline request.Pipeline
	refusedBytes := 0
	enough := func() bool { return len(faults) > maxFaults || refusedBytes > maxRefusedBytes }
	parse := func(document Document) bool {
		message, err := request.Parse(document.Body)
		if refusal, refused := errors.AsType[*request.Refusal](err); refused {
			refusedBytes += len(document.Body)
			for _, problem := range refusal.Problems {
				faults = append(faults, fmt.Errorf("%s: %s", document.Where, problem))
			}
		} else if message.ItemPage != nil {
			faults = append(faults, fmt.Errorf(`%s: itemPage: only ecsq sends these; give "items", or use --items`, document.Where))
		} else {
			if message.Request != nil {
				pipeline.Add(message.Request)
			}
			visit(Entry{Message: message, Where: document.Where})
		}
		return !enough()
	}
	for _, name := range names {
		if err := readFile(name, parse); err != nil {
			faults = append(faults, err)
		}
		if enough() {
			faults = append(faults[:min(len(faults), maxFaults)], errors.New("stopped here; fix these problems to see any others"))
			break
		}
	}
	if err := pipeline.Check(); err != nil {
		faults = append(faults, err)
	}
	if faults != nil {
		return service.Usagef("%w", errors.Join(faults...))
	}
	return nil
}

func readFile(name string, visit func(Document) bool) error {
	if name == "-" {
		return Read("standard input", os.Stdin, visit)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return Read(name, file, visit)
}

// Requests reads files that may hold only requests.
func Requests(files []string) ([]*request.Request, error) {
	entries, err := Entries(files)
	if err != nil {
		return nil, err
	}
	requests := make([]*request.Request, len(entries))
	for i, e := range entries {
		if e.Update != nil {
			return nil, service.Usagef("%s: this is an update; send it with `ecsq update`", e.Where)
		}
		if e.Renew != "" {
			return nil, service.Usagef("%s: this is a renewal, not a request; send it to the queue as it is", e.Where)
		}
		if requests[i] = e.Request; e.Request == nil {
			return nil, service.Usagef("%s: this is a cancel; send it with `ecsq cancel`", e.Where)
		}
	}
	return requests, nil
}

// One reads a file that holds a single request.
func One(file string) (*request.Request, error) {
	requests, err := Requests([]string{file})
	if err != nil {
		return nil, err
	}
	if len(requests) > 1 {
		return nil, service.Usagef("%s holds %d requests; give one, or send them all with `ecsq submit --wait`", file, len(requests))
	}
	return requests[0], nil
}
