package requestfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/service"
)

// Items reads the file of --items, in which "-" is standard input, and tells notice of likely slips.
func Items(name string, notice func(format string, args ...any)) ([]string, error) {
	file := os.Stdin
	if name != "-" {
		opened, err := os.Open(name)
		if err != nil {
			return nil, service.Usagef("--items: %w", err)
		}
		defer opened.Close()
		file = opened
	}
	items, err := readItems(file)
	if err != nil {
		return nil, service.Usagef("--items %s: %w", name, err)
	}
	isTrimmed := func(item string) bool { return item == strings.TrimSpace(item) }
	spaced := slices.DeleteFunc(slices.Clone(items), isTrimmed)
	if len(spaced) > 0 {
		notice("--items: the spaces at the start or end of %d of %d items are kept, as in %s", len(spaced), len(items), request.Quote(spaced[0]))
	}
	if startsWithHeader(items) {
		notice("--items: the first line, %s, looks like a header, and is run as an item; if it is one, remove it", request.Quote(items[0]))
	}
	return items, nil
}

// readItems returns a file's lines as they are written, less the blank ones.
func readItems(file io.Reader) ([]string, error) {
	var items []string
	size := 0
	lines := bufio.NewScanner(newTextReader(file))
	lines.Split(scanLine)
	number := 1
	for ; lines.Scan(); number++ {
		// Files that were joined have a byte-order mark on later lines too.
		item := strings.TrimPrefix(lines.Text(), "\ufeff")
		if strings.TrimSpace(item) == "" {
			continue
		}
		if err := request.CheckItem(item); err != nil {
			return nil, fmt.Errorf("line %d %w", number, err)
		}
		items = append(items, item)
		size += len(item)
		if len(items) > request.MaxCount || size > request.MaxItemsBytes {
			return nil, fmt.Errorf("line %d is past an array's limit of %d items and %d MiB; split the file", number, request.MaxCount, request.MaxItemsBytes>>20)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d has more than %d bytes; give one item a line", number, request.MaxItemBytes)
	case errors.Is(err, errFileTooLarge):
		return nil, fmt.Errorf("the file is past an array's limit of %d MiB; split it", request.MaxItemsBytes>>20)
	case err != nil:
		return nil, err
	case items == nil:
		return nil, errors.New("the file has no item, so there is nothing to run")
	}
	return items, nil
}

// scanLine is bufio.ScanLines that also ends a line at a lone carriage return.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	isReturn := end >= 0 && data[end] == '\r'
	if isReturn && end+1 < len(data) && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}
