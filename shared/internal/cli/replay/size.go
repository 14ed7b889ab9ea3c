package replay

import (
	"fmt"
	"regexp"
	"strconv"

	"ecsq/shared/internal/core/request"
)

// A sizeColumn is cpu or memory.
type sizeColumn struct {
	name  string
	least float64
	// parse reads an amount with a unit, as a request spells it.
	parse func(string) (int, error)
	// plainUnit is that of a bare number, and largeUnit the one that is mistaken for it.
	plainUnit, largeUnit string
	advice               string
}

var (
	cpuColumn = sizeColumn{
		name: "cpu", parse: request.ParseTotalCPU, plainUnit: "CPU units, 1024 to a vCPU", largeUnit: "vCPU",
		advice: `must be whole CPU units, 1024 to a vCPU, or text such as "0.5 vCPU"`,
	}
	memoryColumn = sizeColumn{
		name: "memory", least: 6, parse: request.ParseTotalMemory, plainUnit: "MiB", largeUnit: "GB",
		advice: `must be whole MiB, at least 6, or text such as "4 GB"`,
	}
	withUnit = regexp.MustCompile(`^(.*\d)\pZ*([A-Za-z]+)$`)
)

func (c *cellReader) size(column sizeColumn) int {
	parts := withUnit.FindStringSubmatch(c.cell(column.name))
	if parts == nil {
		return c.whole(column.name, column.least, column.advice)
	}
	amount, err := column.parse(c.plain(parts[1]) + parts[2])
	if err != nil || float64(amount) < column.least || amount > maxAmount {
		c.refuse(column.name, column.advice)
	}
	return amount
}

// leastLikely is the least CPU that ECS gives a task, and as little memory.
const leastLikely = 128

// doubt returns a note if some of a column's bare numbers look like cores or GB.
func (s *sheet) doubt(column sizeColumn, amounts []int) (note string, found bool) {
	var small []int
	for i, amount := range amounts {
		if amount > 0 && amount < leastLikely && !withUnit.MatchString(s.rows[i].cell(column.name)) {
			small = append(small, i)
		}
	}
	if len(small) == 0 {
		return "", false
	}
	first := small[0]
	meant := strconv.Itoa(amounts[first]) + " " + column.largeUnit
	problem := fmt.Sprintf("is read as %s; if you mean %s, write %q. The %s is below %d in %d of %d runs.",
		column.plainUnit, column.largeUnit, meant, column.name, leastLikely, len(small), len(amounts))
	return s.fault(s.rows[first], column.name, problem).Error(), true
}

// sizeDoubts returns at most one note for cpu, and one for memory.
func (s *sheet) sizeDoubts(runs []Run) []string {
	var cpu, memory []int
	for _, r := range runs {
		cpu = append(cpu, r.Size.CPU)
		memory = append(memory, r.Size.Memory)
	}
	var notes []string
	if note, found := s.doubt(cpuColumn, cpu); found {
		notes = append(notes, note)
	}
	if note, found := s.doubt(memoryColumn, memory); found {
		notes = append(notes, note)
	}
	return notes
}
