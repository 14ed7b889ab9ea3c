package run

// GPUKind is how a task asks for GPUs when that is not by their number. It is stored.
type GPUKind string

// The kinds. The size of a task has one GPU for the first two, and none for the last.
const (
	// AllGPUs takes every GPU of whichever instance it gets.
	AllGPUs GPUKind = "all"
	// FractionalGPU takes the one GPU of an instance that has part of a card.
	FractionalGPU GPUKind = "fractional"
	// SharedGPU takes some memory of a GPU through MPS. Only ECS knows whether that is free.
	SharedGPU GPUKind = "shared"
)

// SizeOn returns what a task of a size would take of an instance that has so much in all.
func (k GPUKind) SizeOn(size, registered Size) Size {
	switch {
	case k == AllGPUs:
		size.GPU = max(registered.GPU, 1)
	case k == SharedGPU && registered.GPU == 0:
		size.GPU = 1 // so it does not fit
	}
	return size
}

// Spell spells a task's size out for a message.
func (k GPUKind) Spell(size Size) string {
	words, known := map[GPUKind]string{
		AllGPUs:       "all of an instance's GPUs",
		FractionalGPU: "a fractional GPU",
		SharedGPU:     "a shared GPU",
	}[k]
	if !known {
		return size.Spell()
	}
	size.GPU = 0
	return size.Spell() + " with " + words
}
