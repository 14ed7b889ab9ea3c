package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// refuseEmptyFlags keeps an unset shell variable from widening a cancel or a
// pause, dropping an id, or picking another account.
func refuseEmptyFlags(command *cobra.Command) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.Contains(values, "") {
			err = cmp.Or(err, service.Usagef("--%s is empty; give it a value, or leave it out", flag.Name))
		}
	})
	return err
}

// addScopeFlags adds --cluster and --share, with a help text that has a %s for those words.
func addScopeFlags(flags *pflag.FlagSet, scope *run.Scope, help string) {
	flags.StringVar(&scope.Cluster, "cluster", "", fmt.Sprintf(help, "ECS cluster"))
	flags.StringVar(&scope.Share, "share", "", fmt.Sprintf(help, "share"))
}

// checkScope also turns a cluster's ARN into its name.
func checkScope(scope *run.Scope) error {
	if err := request.CheckCluster(scope.Cluster); err != nil && scope.Cluster != "" {
		return service.Usagef("--cluster %w", err)
	}
	if err := request.CheckShare(scope.Share); err != nil && scope.Share != "" {
		return service.Usagef("--share %w", err)
	}
	scope.Cluster = request.ClusterName(scope.Cluster)
	return nil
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

func words[T ~string](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

func oneOf[T ~string](flag string, given []string, allowed []T) ([]T, error) {
	var chosen []T
	for _, word := range given {
		at := slices.IndexFunc(allowed, func(value T) bool { return strings.EqualFold(string(value), strings.TrimSpace(word)) })
		if at < 0 {
			return nil, service.Usagef("%s: %q is not one of %s", flag, word, strings.Join(words(allowed), ", "))
		}
		chosen = append(chosen, allowed[at])
	}
	return chosen, nil
}

// pairs reads KEY=VALUE flags. Its errors leave values out, which may be secret.
func pairs(flag string, given []string) (map[string]string, error) {
	values := map[string]string{}
	for i, pair := range given {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, service.Usagef("%s takes KEY=VALUE, and number %d is not of that form", flag, i+1)
		}
		if _, twice := values[key]; twice {
			return nil, service.Usagef("%s: %q is given twice", flag, key)
		}
		values[key] = value
	}
	return values, nil
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	// A bare number may be meant as a year or as Unix time.
	if span, err := request.ParseDuration(text); err == nil && !isNumber(text) {
		return now.Add(-span), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, service.Usagef("--since: %q is neither a duration such as 90m or 2d, nor a time such as 2027-01-04 or 2027-01-04T09:00:00Z", text)
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}

func atLeastOne(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("give %s", what)
		}
		return nil
	}
}
