package replay

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/local/localecs"
)

// The plot has one panel a resource and one of the waiting runs, on one time
// axis. Lengths are in pixels.
const (
	plotLeft, plotRight, plotTop, plotBottom = 60, 30, 40, 48
	panelWidth, panelHeight, panelHeading    = 800, 100, 36
	legendWidth, legendHeight                = 200, 20
)

// colours are Okabe and Ito's, which the colour-blind can tell apart.
var colours = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#8c959f"}

// A panel is a quantity over time, stacked by share.
type panel struct {
	title, top string
	// layers has, for each share, the mean in each pixel column of that share and those before it.
	layers [][]float64
	most   float64
}

// Plot returns an SVG picture of the room in use and the runs that wait, by share.
func Plot(title string, outcomes []Outcome, capacity localecs.Resources) string {
	shares, summary := ByShare(outcomes), Summarise(outcomes)
	if last := len(colours) - 1; len(shares) > len(colours) {
		others := Share{Name: fmt.Sprint(len(shares)-last, " others")}
		for _, share := range shares[last:] {
			others.Outcomes = append(others.Outcomes, share.Outcomes...)
		}
		shares = append(shares[:last], others)
	}
	span := max(summary.End, time.Second)
	var panels []panel
	for i, use := range summary.Utilisation(capacity, span) {
		panels = append(panels, panel{
			title: fmt.Sprintf("%s in use: %.0f%% on average", use.Resource, use.Percent), top: "100%", most: float64(resources[i].of(capacity)),
			layers: stack(shares, span, func(o Outcome) (time.Duration, time.Duration, int) {
				return o.Started, o.Finished, resources[i].of(o.Size)
			}),
		})
	}
	waiting := panel{title: "Runs waiting", most: 1, layers: stack(shares, span, func(o Outcome) (time.Duration, time.Duration, int) { return o.Arrives, o.Started, 1 })}
	for _, layer := range waiting.layers {
		waiting.most = max(waiting.most, math.Ceil(slices.Max(layer)-1e-6))
	}
	waiting.top = fmt.Sprintf("%.0f", waiting.most)
	return draw(title, shares, append(panels, waiting), span)
}

// stack adds up an amount that each placed run has for an interval. Its time
// grows with the runs, however many columns each covers.
func stack(shares []Share, span time.Duration, interval func(Outcome) (from, until time.Duration, amount int)) [][]float64 {
	changes := make([]float64, panelWidth+2)
	change := func(at time.Duration, amount int) {
		column, part := math.Modf(panelWidth * float64(at) / float64(span))
		changes[int(column)] += float64(amount) * (1 - part)
		changes[int(column)+1] += float64(amount) * part
	}
	var layers [][]float64
	for _, share := range shares {
		for _, o := range share.Outcomes {
			if from, until, amount := interval(o); o.Placed() {
				change(from, amount)
				change(until, -amount)
			}
		}
		layer := slices.Clone(changes[:panelWidth])
		for x := 1; x < panelWidth; x++ {
			layer[x] += layer[x-1]
		}
		layers = append(layers, layer)
	}
	return layers
}

func draw(title string, shares []Share, panels []panel, span time.Duration) string {
	const perRow = panelWidth / legendWidth
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	floor := plotTop + (len(shares)+perRow-1)/perRow*legendHeight
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#24292f">`,
		plotLeft+panelWidth+plotRight, floor+len(panels)*(panelHeading+panelHeight)+plotBottom)
	add(`<title>%s</title><rect width="100%%" height="100%%" fill="white"/>`, html.EscapeString(title))
	add(`<text x="%d" y="26" font-size="16" font-weight="bold">%s</text>`, plotLeft, html.EscapeString(title))
	for i, share := range shares {
		x, y, name := plotLeft+i%perRow*legendWidth, plotTop+i/perRow*legendHeight, share.Name
		if len(name) > 22 {
			name = name[:21] + "…"
		}
		add(`<rect x="%d" y="%d" width="12" height="12" fill="%s"/><text x="%d" y="%d">%s</text>`, x, y, colours[i], x+18, y+11, html.EscapeString(name))
	}
	for _, p := range panels {
		floor += panelHeading + panelHeight
		ceiling := floor - panelHeight
		add(`<text x="%d" y="%d">%s</text>`, plotLeft, ceiling-8, p.title)
		add(`<rect x="%d" y="%d" width="%d" height="%d" fill="#f0f2f4"/>`, plotLeft, ceiling, panelWidth, panelHeight)
		add(`<g text-anchor="end"><text x="%d" y="%d">%s</text><text x="%[1]d" y="%[4]d">0</text></g>`, plotLeft-6, ceiling+10, p.top, floor)
		for i, layer := range slices.Backward(p.layers) {
			var outline strings.Builder
			for _, value := range layer {
				fmt.Fprintf(&outline, "V%.1fh1", float64(floor)-panelHeight*value/p.most)
			}
			add(`<path d="M%d %d%sV%[2]dZ" fill="%[4]s"/>`, plotLeft, floor, &outline, colours[i])
		}
	}
	tick, unit, unitName := timeAxis(span)
	for at := time.Duration(0); at <= span; at += tick {
		x := plotLeft + panelWidth*float64(at)/float64(span)
		add(`<path d="M%.1f %dv5" stroke="#24292f"/><text x="%.1[1]f" y="%[3]d" text-anchor="middle">%d</text>`, x, floor, floor+20, at/unit)
	}
	add(`<text x="%d" y="%d" text-anchor="middle">%s</text></svg>`, plotLeft+panelWidth/2, floor+38, unitName)
	return svg.String()
}

// timeAxis returns a round distance between labels, and their unit.
func timeAxis(span time.Duration) (tick, unit time.Duration, unitName string) {
	const day = 24 * time.Hour
	switch {
	case span > 4*day:
		unit, unitName = day, "days"
	case span > 4*time.Hour:
		unit, unitName = time.Hour, "hours"
	case span > 4*time.Minute:
		unit, unitName = time.Minute, "minutes"
	default:
		unit, unitName = time.Second, "seconds"
	}
	for _, step := range []time.Duration{1, 2, 5, 10, 20} {
		if tick = step * unit; span <= 12*tick {
			break
		}
	}
	return tick, unit, unitName
}
