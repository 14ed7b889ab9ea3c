package localecs

import (
	"strconv"
	"strings"
)

// Resources is what an instance has or a task takes: CPU units, MiB and GPUs.
type Resources struct{ CPU, Memory, GPU int }

func (r Resources) plus(other Resources) Resources {
	return Resources{CPU: r.CPU + other.CPU, Memory: r.Memory + other.Memory, GPU: r.GPU + other.GPU}
}

func (r Resources) minus(other Resources) Resources {
	return Resources{CPU: r.CPU - other.CPU, Memory: r.Memory - other.Memory, GPU: r.GPU - other.GPU}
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
var fargateSizes = []fargateSize{
	{cpu: 256, least: 512, most: 512, step: 1},
	{cpu: 256, least: 1024, most: 2048, step: 1024},
	{cpu: 512, least: 1024, most: 4096, step: 1024},
	{
		cpu:     1024,
		least:   2048,
		most:    8192,
		step:    1024,
		windows: true,
	},
	{
		cpu:     2048,
		least:   4096,
		most:    16384,
		step:    1024,
		windows: true,
	},
	{
		cpu:     4096,
		least:   8192,
		most:    30720,
		step:    1024,
		windows: true,
	},
	{cpu: 8192, least: 16384, most: 61440, step: 4096},
	{cpu: 16384, least: 32768, most: 122880, step: 8192},
	{cpu: 32768, least: 61440, most: 122880, step: 61440},
	{cpu: 32768, least: 249856, most: 249856, step: 1},
}

// A fargateSize is an amount of CPU and the amounts of memory that go with it.
type fargateSize struct {
	cpu, least, most, step int
	// windows says whether Windows tasks can have it too.
	windows bool
}

func (f fargateSize) allows(size Resources) bool {
	inRange := f.least <= size.Memory && size.Memory <= f.most
	onStep := (size.Memory-f.least)%f.step == 0
	return f.cpu == size.CPU && inRange && onStep
}

func checkFargateSize(size Resources, windows bool) error {
	if size.GPU > 0 {
		return clientError("Tasks using the Fargate launch type do not support GPU resource requirements.")
	}
	for _, row := range fargateSizes {
		if row.allows(size) && (row.windows || !windows) {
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
