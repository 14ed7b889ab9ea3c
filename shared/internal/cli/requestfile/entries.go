package requestfile

import (
	"cmp"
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
	// Body is what the message was read from.
	Body []byte
}

// checkIsRequest says how to send a message that is none.
func (e Entry) checkIsRequest() error {
	switch {
	case e.Update != nil:
		return service.Usagef("%s: this is an update; send it with `ecsq update`", e.Where)
	case e.Renew != "":
		return service.Usagef("%s: this is a renewal, not a request; send it to the queue as it is", e.Where)
	case e.Request == nil:
		return service.Usagef("%s: this is a cancel; send it with `ecsq cancel`", e.Where)
	}
	return nil
}

// Each visits the valid messages of the files, in which "-" is standard
// input, and returns an error that names the problems of the others.
func Each(names []string, visit func(Entry)) error { return each(names, request.Parse, visit) }

func each(names []string, read func([]byte) (request.Message, error), visit func(Entry)) error {
	var faults []error
	var pipeline request.Pipeline
	refusedBytes := 0
	enough := func() bool { return len(faults) > maxFaults || refusedBytes > maxRefusedBytes }
	parse := func(document Document) bool {
		message, err := read(document.Body)
		if refusal, refused := errors.AsType[*request.Refusal](err); refused {
			refusedBytes += len(document.Body)
			for _, problem := range refusal.Problems {
				faults = append(faults, fmt.Errorf("%s: %s", document.Where, problem))
			}
		} else if message.ItemPage != nil {
			faults = append(faults, fmt.Errorf(`%s: itemPage: only ecsq sends these; give "items", or use --items`, document.Where))
		} else {
			if message.Request != nil {
				pipeline.Add(message.Request.ID, message.Request.DependsOn)
			}
			visit(Entry{Message: message, Where: document.Where, Body: document.Body})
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
	var requests []*request.Request
	var unfit error
	err := Each(files, func(e Entry) {
		unfit = cmp.Or(unfit, e.checkIsRequest())
		requests = append(requests, e.Request)
	})
	if err := cmp.Or(err, unfit); err != nil {
		return nil, err
	}
	return requests, nil
}

// One reads a file that holds a single request or task definition, as a base for
// changes. Only Request.With checks it fully, since a change may mend it.
func One(file string) (*request.Request, error) {
	var last Entry
	count := 0
	err := each([]string{file}, request.ParseBase, func(e Entry) {
		last = e
		count++
	})
	if err != nil {
		return nil, err
	}
	if count > 1 {
		return nil, service.Usagef("%s holds %d requests; give one, or send them all with `ecsq submit --wait`", file, count)
	}
	return last.Request, last.checkIsRequest()
}
