package main

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/request"
)

// refuseEmptyFlags keeps an unset shell variable from widening a cancel or a
// pause, dropping an id, or picking another account.
func refuseEmptyFlags(command *cobra.Command) error {
	for _, flag := range collect(command.Flags().Visit) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(interface{ GetSlice() []string }); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.Contains(values, "") {
			return usagef("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	}
	return nil
}

func collect[T any](visit func(func(T))) (all []T) {
	visit(func(each T) { all = append(all, each) })
	return all
}

// durationFlag takes durations as requests spell them.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	duration, err := request.ParseDuration(text)
	*d = durationFlag(duration)
	return err
}

func (d *durationFlag) String() string { return time.Duration(*d).String() }

func (*durationFlag) Type() string { return "duration" }
