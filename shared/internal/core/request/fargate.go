package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
)

// fargateRow is an amount of CPU and the amounts of memory that go with it.
type fargateRow struct {
	cpu     int
	memory  []int
	windows bool
}

var fargateSizes = []fargateRow{
	{cpu: 256, memory: []int{512, 1024, 2048}},
	{cpu: 512, memory: steps(1024, 4096, 1024)},
	{cpu: 1024, memory: steps(2048, 8192, 1024), windows: true},
	{cpu: 2048, memory: steps(4096, 16384, 1024), windows: true},
	{cpu: 4096, memory: steps(8192, 30720, 1024), windows: true},
	{cpu: 8192, memory: steps(16384, 61440, 4096)},
	{cpu: 16384, memory: steps(32768, 122880, 8192)},
	{cpu: 32768, memory: []int{61440, 122880, 249856}},
}

func steps(first, last, step int) []int {
	var values []int
	for value := first; value <= last; value += step {
		values = append(values, value)
	}
	return values
}

// leastMemory returns the least memory that Fargate pairs with so much CPU.
func leastMemory(cpu int) int {
	for _, row := range fargateSizes {
		if row.cpu >= cpu {
			return row.memory[0]
		}
	}
	return 2 * cpu
}

// fargateSizeFor returns Fargate's smallest size with at least so much CPU and
// memory, or else its largest.
func fargateSizeFor(cpu, memory int, windows bool) (units, mebibytes int) {
	for _, row := range fargateSizes {
		if row.cpu < cpu || (windows && !row.windows) {
			continue
		}
		at, _ := slices.BinarySearch(row.memory, memory)
		units = row.cpu
		mebibytes = row.memory[min(at, len(row.memory)-1)]
		if mebibytes >= memory {
			break
		}
	}
	return units, mebibytes
}

// CheckFargateSize returns nil if Fargate has tasks of so many CPU units and
// MiB, and otherwise an error that names the nearest sizes that it has.
func CheckFargateSize(cpu, memory int, windows bool) error {
	if cpu == 0 || memory == 0 {
		return errors.New("a task on Fargate needs both cpu and memory, for the task as a whole")
	}
	platform := "Fargate"
	rows := fargateSizes
	if windows {
		platform = "Fargate for Windows"
		rows = slices.DeleteFunc(slices.Clone(rows), func(row fargateRow) bool { return !row.windows })
	}
	var nearby []string
	suggest := func(cpu, memory int) {
		if size := fmt.Sprintf("cpu %d with memory %d", cpu, memory); !slices.Contains(nearby, size) {
			nearby = append(nearby, size)
		}
	}
	// First the sizes that keep the CPU, then the one that keeps the memory.
	for _, row := range around(rows, cpu, rowCPU) {
		amounts := around(row.memory, memory, func(amount int) int { return amount })
		if row.cpu == cpu && amounts[0] == memory {
			return nil
		}
		for _, amount := range amounts {
			suggest(row.cpu, amount)
		}
	}
	withMemory := slices.DeleteFunc(slices.Clone(rows), func(row fargateRow) bool { return !slices.Contains(row.memory, memory) })
	if len(withMemory) > 0 {
		nearest := around(withMemory, cpu, rowCPU)[0]
		suggest(nearest.cpu, memory)
	}
	return fmt.Errorf("%s has no size of cpu %d with memory %d; the nearest are %s",
		platform, cpu, memory, strings.Join(nearby, ", or "))
}

func rowCPU(row fargateRow) int { return row.cpu }

// around returns the item with the wanted key, or else its neighbours, from a
// rising list that is not empty.
func around[T any](items []T, want int, key func(T) int) []T {
	i, found := slices.BinarySearchFunc(items, want, func(item T, want int) int { return key(item) - want })
	if found {
		return items[i : i+1]
	}
	return items[max(i-1, 0):min(i+1, len(items))]
}

// IsFargate reports whether a launch type or a strategy places tasks on Fargate.
func IsFargate(launchType types.LaunchType, strategy []types.CapacityProviderStrategyItem) bool {
	other := func(item types.CapacityProviderStrategyItem) bool {
		return !isFargateProvider(aws.ToString(item.CapacityProvider))
	}
	return launchType == types.LaunchTypeFargate || (len(strategy) > 0 && !slices.ContainsFunc(strategy, other))
}

func isFargateProvider(name string) bool { return name == "FARGATE" || name == "FARGATE_SPOT" }
