package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ecsq/shared/internal/cli/localserver"
	"ecsq/shared/internal/cli/replay"
	"ecsq/shared/internal/cli/term"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service"
)

func (a *app) replayCommand() *cobra.Command {
	var local localserver.Options
	var parameters []string
	var plot string
	command := &cobra.Command{
		Use:     "replay FILE.csv",
		Short:   "Play a workload on an embedded AWS, to see how long its runs would wait",
		Long:    replayHelp,
		Example: `  ecsq replay week.csv --instances 8 --instance-cpu 16384 --instance-memory 65536 --plot week.svg`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options, err := replayOptions(local, parameters)
			if err != nil {
				return err
			}
			options.Shares, err = replayShares(command.Flags())
			if err != nil {
				return err
			}
			return a.replay(command.Context(), args[0], options, plot)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	instanceFlags(flags, &local, &parameters)
	for _, f := range shareFlags {
		flags.StringArray(f.name, nil, "as `SHARE=N`, repeatable: "+f.help)
	}
	flags.StringVar(&plot, "plot", "", "draw the room in use, the room held and the runs waiting in `FILE.svg`")
	return command
}

func replayOptions(local localserver.Options, parameterFlags []string) (replay.Options, error) {
	if err := local.CheckScaling(); err != nil {
		return replay.Options{}, err
	}
	parameters, err := pairs("--parameter", parameterFlags)
	if err != nil {
		return replay.Options{}, err
	}
	return replay.Options{
		Instances:      int(local.Instances),
		Instance:       local.InstanceSize(),
		ManagedScaling: local.ManagedScaling,
		MaxInstances:   int(local.MaxInstances),
		Parameters:     parameters,
	}, nil
}

func (a *app) replay(ctx context.Context, workloadFile string, options replay.Options, plotFile string) error {
	if err := checkPlotFile(plotFile); err != nil {
		return err
	}
	runs, err := a.readWorkload(workloadFile)
	if err != nil {
		return service.Usagef("%w", err)
	}
	if err := checkSharesAreUsed(options.Shares, runs); err != nil {
		return err
	}
	progress := a.notes.Progress("Runs ended", len(runs))
	result, err := replay.Replay(ctx, runs, options, func() { progress.Add(1) })
	progress.Clear()
	if err != nil {
		return err
	}
	title := replayTitle(options, result)
	capacity := options.Capacity(result.Instances)
	if a.json {
		a.printReplayJSON(result)
	} else {
		a.printReplay(title, result, capacity)
	}
	a.noteFailures(result.Outcomes)
	if plotFile == "" {
		return nil
	}
	svg := replay.Plot(title, result, capacity)
	return os.WriteFile(plotFile, []byte(svg), 0o666)
}

func replayTitle(options replay.Options, result replay.Result) string {
	cluster := countOf(result.Instances, "instance") + " of " + formatSize(options.Instance)
	if result.Instances > options.Instances {
		cluster += fmt.Sprint(", grown from ", options.Instances)
	}
	return fmt.Sprintf("%s on %s (simulated)", countOf(len(result.Outcomes), "run"), cluster)
}

// replayShares reads the flags of `ecsq share set`, which here take SHARE=N.
func replayShares(flags *pflag.FlagSet) (run.Shares, error) {
	shares := run.Shares{}
	for _, f := range shareFlags {
		given, _ := flags.GetStringArray(f.name) // replayCommand has defined it so
		texts, err := pairs("--"+f.name, given)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(texts)) {
			amount, err := f.parse(strings.TrimSpace(texts[name]))
			if err != nil {
				return nil, service.Usagef("--%s: that of %q %w", f.name, name, err)
			}
			if amount == 0 {
				return nil, service.Usagef("--%s: that of %q can't be 0; give a number from 1, or leave it out", f.name, name)
			}
			share := shares[name]
			*f.field(&share) = amount
			shares[name] = share
		}
	}
	return shares, nil
}

// checkSharesAreUsed finds a misspelt share, whose setting would silently do nothing.
func checkSharesAreUsed(shares run.Shares, runs []replay.Run) error {
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		if slices.ContainsFunc(runs, func(r replay.Run) bool { return r.ShareName() == name }) {
			continue
		}
		share := shares[name]
		for _, f := range shareFlags {
			if *f.field(&share) != 0 {
				return service.Usagef("--%s: no run has the share %q", f.name, name)
			}
		}
	}
	return nil
}

// checkPlotFile finds a slip before the replay has taken its time, or the plot has replaced the workload.
func checkPlotFile(name string) error {
	if name != "" && !strings.EqualFold(filepath.Ext(name), ".svg") {
		return service.Usagef("--plot takes a name that ends in .svg")
	}
	if _, err := os.Stat(filepath.Dir(name)); err != nil {
		return service.Usagef("--plot: %w", err)
	}
	return nil
}

func (a *app) readWorkload(name string) ([]replay.Run, error) {
	if name == "-" {
		return a.parseWorkload("standard input", os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return a.parseWorkload(name, file)
}

func (a *app) parseWorkload(name string, file io.Reader) ([]replay.Run, error) {
	runs, notes, err := replay.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, doubt := range notes.Doubts {
		a.notes.Linef("%s: %s", name, doubt)
	}
	if notes.Unstarted > 0 {
		a.notes.Linef("Leaving out %s that never started, and so held no room.", countOf(notes.Unstarted, "run"))
	}
	return runs, nil
}

func (a *app) printReplayJSON(result replay.Result) {
	seconds := func(d time.Duration) float64 { return float64(d.Round(time.Millisecond).Milliseconds()) / 1000 }
	type runLine struct {
		ID        string     `json:"id"`
		Status    run.Status `json:"status"`
		Reason    run.Reason `json:"reason,omitempty"`
		Arrived   float64    `json:"arrived"`
		Started   *float64   `json:"started"`
		Finished  *float64   `json:"finished"`
		Instance  *string    `json:"instance"`
		Instances []string   `json:"instances"`
	}
	for _, o := range result.Outcomes {
		line := runLine{ID: o.ID, Status: o.Status, Reason: o.Reason, Arrived: seconds(o.Arrives)}
		if o.Placed() {
			line.Started = new(seconds(o.Started))
			line.Finished = new(seconds(o.Finished))
			line.Instance = &o.Instances[0]
			line.Instances = o.Instances
		}
		a.out.JSON(line)
	}
	type summaryLine struct {
		Runs         int     `json:"runs"`
		MeanWait     float64 `json:"meanWait"`
		LongestWait  float64 `json:"longestWait"`
		End          float64 `json:"end"`
		RunTaskCalls int     `json:"runTaskCalls"`
		AWSCalls     int     `json:"awsCalls"`
		Instances    int     `json:"instances"`
	}
	all := replay.Summarise(result.Outcomes)
	summary := summaryLine{
		Runs:         all.Runs,
		MeanWait:     seconds(all.MeanWait),
		LongestWait:  seconds(all.LongestWait),
		End:          seconds(all.End),
		RunTaskCalls: result.RunTaskCalls,
		AWSCalls:     result.AWSCalls,
		Instances:    result.Instances,
	}
	a.out.JSON(map[string]summaryLine{"summary": summary})
}

func (a *app) printReplay(title string, result replay.Result, capacity localecs.Resources) {
	all := replay.Summarise(result.Outcomes)
	header := []string{"SHARE", "RUNS", "STARTED", "MEAN WAIT", "MEDIAN", "P95", "LONGEST"}
	for _, use := range all.Utilisation(capacity, all.End) {
		header = append(header, strings.ToUpper(use.Resource))
	}
	row := func(name string, s replay.Summary) []term.Cell {
		cells := []string{name, strconv.Itoa(s.Runs), strconv.Itoa(s.Placed)}
		for _, wait := range []time.Duration{s.MeanWait, s.MedianWait, s.P95Wait, s.LongestWait} {
			if s.Placed > 0 {
				cells = append(cells, formatSpan(wait))
			} else {
				cells = append(cells, "-")
			}
		}
		for _, use := range s.Utilisation(capacity, all.End) {
			cells = append(cells, fmt.Sprintf("%.0f%%", use.Percent))
		}
		return term.Cells("", cells...)
	}
	table := [][]term.Cell{term.Cells(term.Bold, header...), row("(all)", all)}
	if shares := replay.ByShare(result.Outcomes); len(shares) > 1 {
		for _, share := range shares {
			table = append(table, row(share.Name, replay.Summarise(share.Outcomes)))
		}
	}
	a.out.Linef("%s", title)
	a.out.Linef("")
	a.out.Table(table)
	a.out.Linef("")
	a.out.Linef("The last run ended at %s. A run took %.2f RunTask calls, and %.1f AWS calls in all.",
		formatSpan(all.End), float64(result.RunTaskCalls)/float64(all.Runs), float64(result.AWSCalls)/float64(all.Runs))
}

// noteFailures prints a line for each reason why runs failed.
func (a *app) noteFailures(outcomes []replay.Outcome) {
	var firsts []replay.Outcome
	counts := map[run.Reason]int{}
	for _, o := range outcomes {
		counts[o.Reason]++
		if counts[o.Reason] == 1 && o.Status != run.Succeeded {
			firsts = append(firsts, o)
		}
	}
	for _, o := range firsts {
		a.notes.Linef("%s failed with %s. The first is %q, of %s: %s", countOf(counts[o.Reason], "run"), o.Reason, o.ID, formatSize(o.Size), o.Message)
	}
}

func formatSize(size localecs.Resources) string {
	in1024s := func(amount int) float64 { return math.Round(float64(amount)/1024*100) / 100 }
	text := fmt.Sprintf("%g vCPU, %g GiB", in1024s(size.CPU), in1024s(size.Memory))
	if size.GPU > 0 {
		text += ", " + countOf(size.GPU, "GPU")
	}
	return text
}

const replayHelp = `Plays a workload through the real handlers on an embedded AWS, in virtual time, to ask what more
instances, a weight or a cap would do. It prints the waits, from arrival to placement, and the part
of the cluster in use. It is a simulation, with the benchmark's latencies: the same file and flags
always give the same result. It exits 0 whatever became of the runs.

The file has a run a line, in any order, and "-" is standard input. "ecsq list --csv" writes one.

  id       any text, different for each run
  arrives  seconds from 0, or a duration; or dates or epoch times, which count from the earliest
  holds    from placement to stop: seconds, or a duration such as 1h30m
  cpu      CPU units, 1024 to a vCPU, or text such as "4 vCPU"
  memory   MiB, or text such as "16 GB"

and optionally gpu, priority, share, timeout and tasks.

With tasks, from 1 to 100, the run is so many equal tasks that start together: a leader and its
workers. Its cpu, memory and gpu are for all of them, and each gets its part, rounded up. It has
started, and its holds count, once the last of them is placed.

There is one cluster, with no Fargate, limits or dependencies. Every run has a maxWait of 14 days.
One that the cluster or its share's cap could never take is reported as FAILED TooLarge, and left
out of the waits; so are the rows of "list --csv" that never got room. With --max-instances, an
instance takes one to two minutes to join, steps are five minutes apart, and use is of the cluster
at its largest.

--json prints a line a run, then {"summary": ...}. A run has id, status, reason and arrived; and
started, finished, instance (its leader's) and instances (one for each task), which are null if it
was never placed. Times are seconds from 0.

The file may be as a spreadsheet saves it:
  Text     UTF-8, or UTF-16 with a byte-order mark; separated by comma, semicolon, tab or |
  Header   in any case and order, within the first 100 lines; other columns and empty rows are skipped
  Cells    spaces around one, and an apostrophe before it, are dropped
  Numbers  a decimal point or comma throughout, with or without thousands separators. If nothing
           settles 1,250, a comma-separated file has decimal points and any other is refused.
  Dates    2027-01-31T09:30:00Z, 31.01.2027 09:30, 1/31/27 9:30 AM, 31 Jan 2027 and the like, in UTC
           unless they have an offset. If nothing settles 01/02/2027, the file is refused.
  Limits   100,000 runs, 64 MiB, 1 MiB a line, and 60 days for arrives and for holds`
