package localecs

import (
	"slices"
	"strconv"
)

type resourceRequirement struct {
	Type, Value     string
	SharingStrategy *struct{ NvidiaMps struct{ Memory int } }
}

// gpuNeed is what a task asks of GPUs, beyond their number.
type gpuNeed struct {
	all bool
	// fraction is the part of a card that its instance must have.
	fraction float64
	// sharedMemory is the MiB that its containers take of one GPU, through MPS.
	sharedMemory int
}

func gpuRequirements(containers []container) []resourceRequirement {
	var requirements []resourceRequirement
	for _, c := range containers {
		for _, r := range c.ResourceRequirements {
			if r.Type == "GPU" {
				requirements = append(requirements, r)
			}
		}
	}
	return requirements
}

// gpusOf returns how many GPUs some containers need at least, and what else they ask.
func gpusOf(containers []container) (count int, need gpuNeed) {
	for _, r := range gpuRequirements(containers) {
		number, _ := strconv.ParseFloat(r.Value, 64)
		switch {
		case r.SharingStrategy != nil:
			need.sharedMemory += r.SharingStrategy.NvidiaMps.Memory
		case r.Value == "ALL":
			need.all = true
		case number < 1:
			need.fraction = number
		default:
			count += int(number)
		}
	}
	if need != (gpuNeed{}) {
		count = 1
	}
	return count, need
}

// checkGPUs follows AWS's documented rules. The wording is ours.
func checkGPUs(containers []container) error {
	var whole, fractions, shared int
	for _, r := range gpuRequirements(containers) {
		_, notWhole := strconv.ParseUint(r.Value, 10, 16)
		switch {
		case (r.SharingStrategy != nil) == (r.Value != ""):
			return invalidParameter("A GPU requirement takes either a value or a sharingStrategy.")
		case r.SharingStrategy != nil:
			shared++
		case slices.Contains([]string{"0.125", "0.25", "0.5"}, r.Value):
			fractions++
		case r.Value == "ALL" || notWhole == nil:
			whole++
		default:
			return invalidParameter("A GPU value must be a whole number, 0.125, 0.25, 0.5 or ALL.")
		}
	}
	sharedAndWhole := shared > 0 && whole > 0
	fractionNotAlone := fractions > 0 && whole+fractions+shared > 1
	if sharedAndWhole || fractionNotAlone {
		return invalidParameter("The containers of a task must ask for GPUs in the same way, and only one for a fraction.")
	}
	return nil
}

// suits reports whether the instance has the kind of GPU that a task asks for.
func (host *instance) suits(l *launch) bool {
	if l.need.GPU == 0 {
		return true
	}
	return l.gpus.fraction == host.GPUFraction && l.gpus.sharedMemory <= host.GPUMemory
}

// gpuToShare returns the place in host.sharedGPUs of one with enough memory left, or -1.
func (host *instance) gpuToShare(l *launch) int {
	if l.gpus.sharedMemory == 0 {
		return -1
	}
	return slices.IndexFunc(host.sharedGPUs, func(users []*launch) bool {
		left := host.GPUMemory
		for _, user := range users {
			left -= user.gpus.sharedMemory
		}
		return left >= l.gpus.sharedMemory
	})
}

// needOf returns what a task would take of the instance now.
func (host *instance) needOf(l *launch) Resources {
	need := l.need
	switch {
	case l.gpus.all:
		need.GPU = max(host.Size.GPU, 1)
	case host.gpuToShare(l) >= 0:
		need.GPU = 0
	}
	return need
}

// take returns what a task takes of the instance, and puts it on a shared GPU if it asks for one.
func (host *instance) take(l *launch) Resources {
	need := host.needOf(l)
	if at := host.gpuToShare(l); at >= 0 {
		host.sharedGPUs[at] = append(host.sharedGPUs[at], l)
	} else if l.gpus.sharedMemory > 0 {
		host.sharedGPUs = append(host.sharedGPUs, []*launch{l})
	}
	return need
}

// giveBack undoes take. A shared GPU is free once its last task has gone.
func (host *instance) giveBack(l *launch) Resources {
	at := slices.IndexFunc(host.sharedGPUs, func(users []*launch) bool { return slices.Contains(users, l) })
	if at < 0 {
		return host.needOf(l)
	}
	freed := l.need
	host.sharedGPUs[at] = without(host.sharedGPUs[at], l)
	if len(host.sharedGPUs[at]) > 0 {
		freed.GPU = 0
	} else {
		host.sharedGPUs = slices.Delete(host.sharedGPUs, at, at+1)
	}
	return freed
}
