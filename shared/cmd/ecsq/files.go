package main

import (
	"errors"
	"fmt"
	"os"

	"ecsq/shared/internal/cli/requestfile"
	"ecsq/shared/internal/core/request"
)

// Reading stops after a page of problems, or sooner if the refused requests are
// large, since those are slow to check.
const (
	maxFaults       = 50
	maxRefusedBytes = 1 << 20
)

// entry is a valid message and where it was written.
type entry struct {
	request.Message
	where string
}

// readFiles returns the entries that eachEntry finds, and its error.
func readFiles(names []string) ([]entry, error) {
	var entries []entry
	err := eachEntry(names, func(e entry) { entries = append(entries, e) })
	return entries, err
}

// eachEntry visits the valid messages of the files, in which "-" is standard
// input, and returns an error that names the problems of the others.
func eachEntry(names []string, visit func(entry)) error {
	var faults []error
	refusedBytes := 0
	enough := func() bool { return len(faults) > maxFaults || refusedBytes > maxRefusedBytes }
	parse := func(document requestfile.Document) bool {
		message, err := request.Parse(document.Body)
		if refusal, refused := errors.AsType[*request.Refusal](err); refused {
			refusedBytes += len(document.Body)
			for _, problem := range refusal.Problems {
				faults = append(faults, fmt.Errorf("%s: %s", document.Where, problem))
			}
		} else {
			visit(entry{Message: message, where: document.Where})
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
	if faults != nil {
		return usage{errors.Join(faults...)}
	}
	return nil
}

func readFile(name string, visit func(requestfile.Document) bool) error {
	if name == "-" {
		return requestfile.Read("standard input", os.Stdin, visit)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return requestfile.Read(name, file, visit)
}
