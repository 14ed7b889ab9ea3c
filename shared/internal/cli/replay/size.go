package replay

import (
	"cmp"
	"regexp"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/local/localecs"
)

// A sizeColumn is cpu or memory.
type sizeColumn struct {
	name  string
	of    func(localecs.Resources) int
	least float64
	// parse reads an amount with a unit, as a request spells it.
	parse func(string) (int, error)
	// plainUnit is that of a bare number, and largeUnit the one that is mistaken for it.
	plainUnit, largeUnit string
	advice               string
}

var (
	cpuColumn = sizeColumn{
		name:      "cpu",
		of:        func(size localecs.Resources) int { return size.CPU },
		parse:     request.ParseTotalCPU,
		plainUnit: "CPU units, 1024 to a vCPU",
		largeUnit: "vCPU",
		advice:    `must be whole CPU units, 1024 to a vCPU, or text such as "0.5 vCPU"`,
	}
	memoryColumn = sizeColumn{
		name:      "memory",
		of:        func(size localecs.Resources) int { return size.Memory },
		least:     6,
		parse:     request.ParseTotalMemory,
		plainUnit: "MiB",
		largeUnit: "GB",
		advice:    `must be whole MiB, at least 6, or text such as "4 GB"`,
	}
	withUnit = regexp.MustCompile(`^(.*\d)\pZ*([A-Za-z]+)$`)
)

func (c *cellReader) size(column sizeColumn) int {
	parts := withUnit.FindStringSubmatch(c.row.cell(column.name))
	if parts == nil {
		return c.whole(column.name, column.least, column.advice)
	}
	// A spreadsheet leaves text alone, so it may have a point where the numbers have commas.
	number := cmp.Or(c.notation.plain(parts[1]), parts[1])
	unit := parts[2]
	amount, err := column.parse(number + unit)
	if err != nil || float64(amount) < column.least || amount > maxAmount {
		c.refuse(column.name, column.advice)
	}
	return amount
}
