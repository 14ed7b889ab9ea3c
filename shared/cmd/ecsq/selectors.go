package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// selectors are the flags that pick runs.
type selectors struct {
	statuses, reasons, tags []string
	since, array            string
	// These two pick no run by themselves.
	members, requireMatch bool
}

func (s *selectors) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&s.statuses, "status", nil, "select runs with one of these statuses")
	flags.StringSliceVar(&s.reasons, "reason", nil, "select runs that wait or failed for one of these reasons")
	flags.StringVar(&s.since, "since", "", "select runs sent since then: 90m, 2d, 2027-01-04 or an RFC 3339 time")
	flags.StringArrayVar(&s.tags, "tag", nil, "select runs with this `KEY=VALUE` tag; repeat to require several")
	flags.StringVar(&s.array, "array", "", "select among the members of the array with this `ID`")
	flags.BoolVar(&s.members, "members", false, "select among the members of arrays too")
	flags.BoolVar(&s.requireMatch, "require-match", false, "exit 1 if the selectors pick no run")
	// These fail only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(words(service.Statuses), cobra.ShellCompDirectiveNoFileComp))
	_ = command.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(words(service.Reasons), cobra.ShellCompDirectiveNoFileComp))
	command.ValidArgsFunction = cobra.NoFileCompletions
}

func (s *selectors) given() bool {
	return len(s.statuses)+len(s.reasons)+len(s.tags) > 0 || s.since != "" || s.array != ""
}

func (s *selectors) parse(now time.Time) (selector service.Selector, err error) {
	selector.Array, selector.Members = s.array, s.members
	if selector.Statuses, err = oneOf("--status", s.statuses, service.Statuses); err != nil {
		return selector, err
	}
	if selector.Reasons, err = oneOf("--reason", s.reasons, service.Reasons); err != nil {
		return selector, err
	}
	if selector.Tags, err = pairs("--tag", s.tags); err != nil {
		return selector, err
	}
	since, err := parseSince(s.since, now)
	selector.Since = max(run.At(since), 0)
	return selector, err
}

// valid is the cobra.PositionalArgs of a command that takes only selectors.
func (s *selectors) valid(command *cobra.Command, args []string) error {
	if _, err := s.parse(time.Now()); err != nil {
		return err
	}
	return cobra.NoArgs(command, args)
}

// orIDs is the cobra.PositionalArgs of a command that takes ids or selectors.
func (s *selectors) orIDs(command *cobra.Command, ids []string) error {
	if s.given() == (len(ids) > 0) {
		return usagef("give either run ids or selectors: --status, --reason, --since, --tag, --array")
	}
	if s.members && len(ids) > 0 {
		return usagef("--members goes with selectors; for the members of one array, use --array ID")
	}
	if err := runIDs(command, ids); err != nil {
		return err
	}
	return s.valid(command, nil)
}

// runIDs is the cobra.PositionalArgs that refuses what could be no run's id.
func runIDs(_ *cobra.Command, ids []string) error {
	for _, id := range ids {
		if err := request.CheckRunReference(id); err != nil {
			return fmt.Errorf("the id %q %w", id, err)
		}
	}
	return nil
}

// each calls a function with the selected runs, until it says stop.
func (s *selectors) each(ctx context.Context, o *service.Service, live bool, each func(run.Report) (more bool)) error {
	selector, err := s.parse(time.Now())
	if selector.Live = live; err != nil {
		return err
	}
	return o.Select(ctx, selector, each)
}

// ids returns the ids that were given, or else those of the selected runs.
func (a *app) ids(ctx context.Context, o *service.Service, ids []string, s *selectors, live bool) ([]string, error) {
	if len(ids) > 0 {
		seen := map[string]bool{}
		return slices.DeleteFunc(ids, func(id string) (again bool) {
			again, seen[id] = seen[id], true
			return again
		}), nil
	}
	err := s.each(ctx, o, live, func(report run.Report) bool {
		ids = append(ids, report.ID)
		return true
	})
	if err == nil && len(ids) == 0 {
		err = a.noMatch(s)
	}
	return ids, err
}

// noMatch says that the selectors picked nothing, and which flags bear on that.
func (a *app) noMatch(s *selectors) error {
	a.notes.Linef("No run matches.")
	if !s.members && s.array == "" {
		a.notes.Linef("The members of arrays were left out; --members includes them.")
	}
	if s.requireMatch {
		return exitFailed
	}
	a.notes.Linef("With --require-match, finding none exits 1.")
	return nil
}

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
			return nil, usagef("%s: %q is not one of %s", flag, word, strings.Join(words(allowed), ", "))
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
			return nil, usagef("%s takes KEY=VALUE, and number %d is not of that form", flag, i+1)
		}
		if _, twice := values[key]; twice {
			return nil, usagef("%s: %q is given twice", flag, key)
		}
		values[key] = value
	}
	return values, nil
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	_, notNumber := strconv.ParseFloat(text, 64) // a bare number may be meant as a year or as Unix time
	if span, err := request.ParseDuration(text); err == nil && notNumber != nil {
		return now.Add(-span), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, usagef("--since: %q is neither a duration such as 90m or 2d, nor a time such as 2027-01-04 or 2027-01-04T09:00:00Z", text)
}

func atLeastOne(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("give %s", what)
		}
		return nil
	}
}
