package localecs

import (
	"strconv"
	"strings"
)

// Resources is what an instance has or a task takes: CPU units, MiB and GPUs.
type Resources struct{ CPU, Memory, GPU int }

func (r Resources) plus(other Resources) Resources {
	return Resources{r.CPU + other.CPU, r.Memory + other.Memory, r.GPU + other.GPU}
}

func (r Resources) minus(other Resources) Resources {
	return Resources{r.CPU - other.CPU, r.Memory - other.Memory, r.GPU - other.GPU}
}

// shortage returns ECS's reason why need does not fit, or "" if it does.
func (r Resources) shortage(need Resources) string {
	switch {
	case need.GPU > r.GPU:
		return shortOfGPU
	case need.Memory > r.Memory:
		return shortOfMemory
	case need.CPU > r.CPU:
		return shortOfCPU
	}
	return ""
}

// fargateSizes is kept apart from the table that requests are validated with,
// so that each checks the other.
var fargateSizes = []struct {
	cpu, least, most, step int
	windows                bool
}{
	{256, 512, 512, 1, false},
	{256, 1024, 2048, 1024, false},
	{512, 1024, 4096, 1024, false},
	{1024, 2048, 8192, 1024, true},
	{2048, 4096, 16384, 1024, true},
	{4096, 8192, 30720, 1024, true},
	{8192, 16384, 61440, 4096, false},
	{16384, 32768, 122880, 8192, false},
	{32768, 61440, 122880, 61440, false},
	{32768, 249856, 249856, 1, false},
}

func checkFargateSize(size Resources, windows bool) error {
	if size.GPU > 0 {
		return clientError("Tasks using the Fargate launch type do not support GPU resource requirements.")
	}
	for _, row := range fargateSizes {
		inRange := row.least <= size.Memory && size.Memory <= row.most && (size.Memory-row.least)%row.step == 0
		if row.cpu == size.CPU && inRange && (row.windows || !windows) {
			return nil
		}
	}
	return clientError("No Fargate configuration exists for given values.")
}

type ephemeralStorage struct {
	SizeInGiB int `json:"sizeInGiB"`
}

func (e *ephemeralStorage) check() error {
	if e != nil && (e.SizeInGiB < 21 || e.SizeInGiB > 200) {
		return invalidParameter("EphemeralStorage size should be between 21 and 200 GiB.")
	}
	return nil
}

// parseSize reads a task's cpu and memory, such as "1024" or "1 vCPU" and
// "2048" or "2 GB". What is absent is 0.
func parseSize(cpu, memory string) (Resources, error) {
	units, ok := parseAmount(cpu, "vcpu")
	if !ok {
		return Resources{}, clientError("Invalid 'cpu' setting for task.")
	}
	mebibytes, ok := parseAmount(memory, "gb")
	if !ok {
		return Resources{}, clientError("Invalid 'memory' setting for task.")
	}
	return Resources{CPU: units, Memory: mebibytes}, nil
}

func parseAmount(text, unit string) (amount int, ok bool) {
	if text == "" {
		return 0, true
	}
	if number, scaled := strings.CutSuffix(strings.ToLower(text), unit); scaled {
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		return int(value * 1024), err == nil && value > 0 && value < 1<<20
	}
	amount, err := strconv.Atoi(text)
	return amount, err == nil && amount > 0
}

func formatAmount(amount int) string {
	if amount == 0 {
		return ""
	}
	return strconv.Itoa(amount)
}
