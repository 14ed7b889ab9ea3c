package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"ecsq/shared/internal/request"
	"ecsq/shared/internal/requestfile"
)

const (
	maxFileBytes = 256 << 20
	// maxFaults keeps a file with one mistake on every line from flooding the terminal.
	maxFaults = 50
)

// entry is a valid message and where it was written.
type entry struct {
	request.Message
	where string
}

// readFiles returns the valid messages of the files, in which "-" is standard
// input, and an error that names every problem of the others.
func readFiles(names []string) ([]entry, error) {
	var entries []entry
	var faults []error
	for _, name := range names {
		documents, err := readDocuments(name)
		if err != nil {
			faults = append(faults, err)
		}
		for _, document := range documents {
			message, err := request.Parse(document.Body)
			refusal, refused := errors.AsType[*request.Refusal](err)
			if !refused {
				entries = append(entries, entry{Message: message, where: document.Where})
				continue
			}
			for _, problem := range refusal.Problems {
				faults = append(faults, fmt.Errorf("%s: %s", document.Where, problem))
			}
		}
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], fmt.Errorf("and %d more problems", len(faults)-maxFaults))
	}
	if faults != nil {
		return entries, usage{errors.Join(faults...)}
	}
	return entries, nil
}

func readDocuments(name string) ([]requestfile.Document, error) {
	file := os.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; split it, or send an array with \"count\"", name, maxFileBytes>>20)
	}
	return requestfile.Read(name, data)
}
