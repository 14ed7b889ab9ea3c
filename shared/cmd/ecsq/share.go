package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

// shareFlags each set one of a share's settings. "none" stands for its default.
var shareFlags = []struct {
	name, help string
	field      func(*run.Share) *int
	parse      func(string) (int, error)
}{
	{
		name:  "weight",
		help:  "its part of a busy pool, against the other shares' weights; 1 unless set",
		field: func(s *run.Share) *int { return &s.Weight },
		parse: wholeUpTo(math.MaxUint16),
	},
	{
		name:  "max-running",
		help:  "most runs at once",
		field: func(s *run.Share) *int { return &s.MaxRunning },
		parse: wholeUpTo(1_000_000),
	},
	{
		name:  "max-cpu",
		help:  `most CPU units at once, or "64 vCPU"`,
		field: func(s *run.Share) *int { return &s.MaxCPU },
		parse: request.ParseTotalCPU,
	},
	{
		name:  "max-memory",
		help:  `most MiB at once, or "256 GB"`,
		field: func(s *run.Share) *int { return &s.MaxMemory },
		parse: request.ParseTotalMemory,
	},
	{
		name:  "max-gpu",
		help:  "most GPUs at once",
		field: func(s *run.Share) *int { return &s.MaxGPU },
		parse: wholeUpTo(1_000_000),
	},
}

func wholeUpTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > most {
			return 0, fmt.Errorf("must be a whole number from 1 to %d", most)
		}
		return n, nil
	}
}

func (a *app) shareCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "share",
		Short: "Set the weights and caps of shares",
		Long: `A run is counted to the share that its "share" key names, or to "default". A share needs no
setting up: it has the weight 1 and no cap until it is set.`,
		Args: cobra.NoArgs, RunE: showHelp,
	}
	command.AddCommand(a.shareSetCommand(), &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the shares that are set or in use, with what they use",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions, RunE: a.connected(a.listShares),
	}, &cobra.Command{
		Use: "unset NAME", Short: "Give a share the weight 1 and no cap again",
		Args: oneShare, ValidArgsFunction: cobra.NoFileCompletions, RunE: a.connected(a.unsetShare),
	})
	return command
}

func oneShare(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give the name of one share")
	}
	if err := request.CheckShare(args[0]); err != nil {
		return fmt.Errorf("the name %q %w", args[0], err)
	}
	return nil
}

func (a *app) shareSetCommand() *cobra.Command {
	var amounts map[int]int // by position in shareFlags
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Change a share's weight or caps, at once",
		Long:  setShareHelp,
		Example: `  ecsq share set ml --weight 3 --max-gpu 16
  ecsq share set ml --max-gpu none`,
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: cobra.MatchAll(oneShare, func(command *cobra.Command, _ []string) (err error) {
			amounts, err = shareAmounts(command)
			return err
		}),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			names, _ := a.service.Names(ctx)
			share, err := a.service.SetShare(ctx, args[0], func(share *run.Share) {
				for i, amount := range amounts {
					*shareFlags[i].field(share) = amount
				}
			})
			if err != nil {
				return err
			}
			a.printShare(args[0], share)
			a.note(names.Twin(args[0]))
			return nil
		}),
	}
	command.Flags().SortFlags = false
	for _, f := range shareFlags {
		command.Flags().String(f.name, "", f.help)
	}
	return command
}

// shareAmounts parses the flags that were given, by their positions in shareFlags.
func shareAmounts(command *cobra.Command) (map[int]int, error) {
	amounts := map[int]int{}
	for i, f := range shareFlags {
		flag := command.Flag(f.name)
		if !flag.Changed {
			continue
		}
		amount, err := shareAmount(flag.Value.String(), f.parse)
		if err != nil {
			return nil, fmt.Errorf("--%s %w", f.name, err)
		}
		amounts[i] = amount
	}
	if len(amounts) == 0 {
		return nil, errors.New("give --weight or a cap, such as --max-running")
	}
	return amounts, nil
}

// shareAmount refuses 0, which is stored for no cap but reads as the tightest one.
func shareAmount(text string, parse func(string) (int, error)) (int, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "none") {
		return 0, nil
	}
	amount, err := parse(text)
	if err == nil && amount == 0 {
		err = errors.New(`can't be 0; "none" removes it, and ` + "`ecsq pause --share` stops a share")
	}
	return amount, err
}

func (a *app) unsetShare(ctx context.Context, args []string) error {
	wasSet, err := a.service.UnsetShare(ctx, args[0])
	if err != nil {
		return err
	}
	if !wasSet {
		a.notes.Linef("Share %s had no settings; `ecsq share list` shows those that have.", args[0])
		a.note(a.service.NearMisses(ctx, run.Scope{Share: args[0]})...)
	}
	a.printShare(args[0], run.Shares{}.Of(args[0]))
	return nil
}

func (a *app) printShare(name string, share run.Share) {
	if a.json {
		a.out.JSON(struct {
			Name string `json:"share"`
			run.Share
		}{Name: name, Share: share})
		return
	}
	var caps []string
	add := func(limit int, text string) {
		if limit > 0 {
			caps = append(caps, text)
		}
	}
	add(share.MaxRunning, countOf(share.MaxRunning, "run"))
	add(share.MaxCPU, formatRoom(run.Size{CPU: share.MaxCPU}))
	add(share.MaxMemory, formatRoom(run.Size{Memory: share.MaxMemory}))
	add(share.MaxGPU, countOf(share.MaxGPU, "GPU"))
	if caps == nil {
		a.out.Linef("Share %s has the weight %d and no cap.", name, share.Weight)
	} else {
		a.out.Linef("Share %s has the weight %d, and at most %s at once.", name, share.Weight, strings.Join(caps, ", "))
	}
}

func (a *app) listShares(ctx context.Context, _ []string) error {
	shares, err := a.service.Shares(ctx)
	if err != nil {
		return err
	}
	against := func(used, limit int, format func(int) string) string {
		if limit == 0 {
			return format(used)
		}
		return format(used) + " of " + format(limit)
	}
	rows := [][]term.Cell{term.Cells(term.Bold, "SHARE", "WEIGHT", "WAITING", "RUNNING", "vCPU", "GB", "GPU")}
	for _, s := range shares {
		rows = append(rows, term.Cells("",
			s.Name,
			strconv.Itoa(s.Weight),
			strconv.Itoa(s.Waiting),
			against(s.Running, s.MaxRunning, strconv.Itoa),
			against(s.CPU, s.MaxCPU, formatKibi),
			against(s.Memory, s.MaxMemory, formatKibi),
			against(s.GPU, s.MaxGPU, strconv.Itoa),
		))
	}
	switch {
	case a.json:
		for _, share := range shares {
			a.out.JSON(share)
		}
	case len(shares) == 0:
		a.notes.Linef("No share is set or in use. Each has the weight 1 and no cap.")
	default:
		a.out.Table(term.AlignRight(rows, 1, 7))
	}
	a.note(service.TwinShares(shares)...)
	return nil
}

const setShareHelp = `Changes the settings that are given, and keeps the others; "none" removes a cap.
Caps count the share's runs in all clusters. A lower cap stops nothing that runs already.
A cap is at least 1; to start nothing, use "ecsq pause --share".

A weight is from 1 to 65,535. Up to 500 shares can have settings, and names are case-sensitive.
In the JSON of "ecsq share list", CPU is in units and memory in MiB.`
