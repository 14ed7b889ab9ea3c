package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// The plot has one panel a policy, on one time axis. Lengths are in pixels.
const (
	plotWidth    = 860
	plotLeft     = 44
	plotRight    = 24
	plotTop      = 44
	plotBottom   = 44
	panelHeight  = 84
	panelHeading = 36
)

func (b *bench) writePlot(path string) error {
	const (
		runs  = 200
		slots = 20
	)
	jobs := drawJobs(b.seed, runs)
	var outcomes []outcome
	for _, plain := range append([]*plainPolicy{nil}, plainPolicies...) {
		o, err := b.drain(plain, jobs, slots)
		if err != nil {
			return err
		}
		outcomes = append(outcomes, o)
	}
	title := fmt.Sprintf("Slots in use: %d runs of 30–90 s on %d slots (simulated)", runs, slots)
	return os.WriteFile(path, []byte(plot(title, outcomes, slots, bestPossible(jobs, slots))), 0o644)
}

// A step is the number of slots in use from a moment on.
type step struct {
	at    time.Duration
	inUse int
}

func slotsInUse(launches, stops []time.Duration) []step {
	steps := slices.Concat(
		mapped(stops, func(at time.Duration) step { return step{at: at, inUse: -1} }),
		mapped(launches, func(at time.Duration) step { return step{at: at, inUse: +1} }))
	slices.SortStableFunc(steps, func(a, b step) int { return int(a.at - b.at) })
	for i := 1; i < len(steps); i++ {
		steps[i].inUse += steps[i-1].inUse
	}
	return steps
}

func plot(title string, outcomes []outcome, slots int, best time.Duration) string {
	const tick = 2 * time.Minute
	span := slices.Max(mapped(outcomes, outcome.took)).Truncate(tick) + tick
	x := func(at time.Duration) float64 {
		return plotLeft + (plotWidth-plotLeft-plotRight)*at.Seconds()/span.Seconds()
	}
	axis := plotTop + len(outcomes)*(panelHeading+panelHeight)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#24292f">`,
		plotWidth, axis+plotBottom)
	draw(`<title>%s</title>`, title)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="%d" y="26" font-size="16" font-weight="bold">%s</text>`, plotLeft, title)
	draw(`<text x="%d" y="26" text-anchor="end" fill="#b3261e">dashed: best possible finish</text>`, plotWidth-plotRight)
	for i, o := range outcomes {
		floor := plotTop + (i+1)*(panelHeading+panelHeight)
		ceiling := floor - panelHeight
		colour := "#8c959f"
		if i == 0 {
			colour = "#0969da"
		}
		result := fmt.Sprintf("%.2f × best possible", o.took().Seconds()/best.Seconds())
		if o.lost > 0 {
			result = fmt.Sprintf("%d runs lost", o.lost)
		}
		draw(`<text x="%d" y="%d"><tspan font-weight="bold">%s:</tspan> %s, %.2f RunTask calls a run</text>`, plotLeft, ceiling-8, o.policy, result, o.callsPerRun)
		draw(`<rect x="%d" y="%d" width="%d" height="%d" fill="#f0f2f4"/>`, plotLeft, ceiling, plotWidth-plotLeft-plotRight, panelHeight)
		draw(`<g text-anchor="end"><text x="%d" y="%d">%d</text><text x="%[1]d" y="%[4]d">0</text></g>`, plotLeft-6, ceiling+10, slots, floor)
		outline := mapped(slotsInUse(o.launches, o.stops), func(s step) string {
			return fmt.Sprintf("H%.1fV%.1f", x(s.at), float64(floor)-panelHeight*per(s.inUse, slots))
		})
		draw(`<path d="M%d %d%sZ" fill="%s"/>`, plotLeft, floor, strings.Join(outline, ""), colour)
		draw(`<path d="M%.1f %dV%d" stroke="#b3261e" stroke-width="1.5" stroke-dasharray="4 3"/>`, x(best), ceiling, floor)
	}
	for at := time.Duration(0); at <= span; at += tick {
		draw(`<text x="%.1f" y="%d" text-anchor="middle">%.0f</text>`, x(at), axis+18, at.Minutes())
	}
	draw(`<text x="%.1f" y="%d" text-anchor="middle">minutes since the runs were sent</text>`, x(span/2), axis+36)
	draw(`</svg>`)
	return svg.String()
}
