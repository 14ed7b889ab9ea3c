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
	plotLeft   = 60
	plotRight  = 30
	plotTop    = 40
	plotBottom = 48

	panelWidth   = 800
	panelHeight  = 100
	panelHeading = 36

	legendWidth   = 200
	legendHeight  = 20
	legendsPerRow = panelWidth / legendWidth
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
	shares := oneForEachColour(ByShare(outcomes))
	summary := Summarise(outcomes)
	span := max(summary.End, time.Second)
	var panels []panel
	for i, use := range summary.Utilisation(capacity, span) {
		amountOf := resources[i].of
		running := func(o Outcome) (time.Duration, time.Duration, int) { return o.Started, o.Finished, amountOf(o.Room()) }
		panels = append(panels, panel{
			title:  fmt.Sprintf("%s in use: %.0f%% on average", use.Resource, use.Percent),
			top:    "100%",
			most:   float64(amountOf(capacity)),
			layers: stack(shares, span, running),
		})
	}
	panels = append(panels, waitingPanel(shares, span))
	return draw(title, shares, panels, span)
}

// oneForEachColour makes one share of those that are too many to tell apart.
func oneForEachColour(shares []Share) []Share {
	if len(shares) <= len(colours) {
		return shares
	}
	last := len(colours) - 1
	others := Share{Name: fmt.Sprint(len(shares)-last, " others")}
	for _, share := range shares[last:] {
		others.Outcomes = append(others.Outcomes, share.Outcomes...)
	}
	return append(shares[:last], others)
}

func waitingPanel(shares []Share, span time.Duration) panel {
	waiting := func(o Outcome) (time.Duration, time.Duration, int) { return o.Arrives, o.Started, 1 }
	layers := stack(shares, span, waiting)
	most := 1.0
	for _, layer := range layers {
		const roundingError = 1e-6
		most = max(most, math.Ceil(slices.Max(layer)-roundingError))
	}
	return panel{title: "Runs waiting", top: fmt.Sprintf("%.0f", most), most: most, layers: layers}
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
			if !o.Placed() {
				continue
			}
			from, until, amount := interval(o)
			change(from, amount)
			change(until, -amount)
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
	legendRows := (len(shares) + legendsPerRow - 1) / legendsPerRow
	floor := plotTop + legendRows*legendHeight
	width := plotLeft + panelWidth + plotRight
	height := floor + len(panels)*(panelHeading+panelHeight) + plotBottom

	svg := &picture{}
	svg.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#24292f">`, width, height)
	svg.add(`<title>%s</title><rect width="100%%" height="100%%" fill="white"/>`, html.EscapeString(title))
	svg.add(`<text x="%d" y="26" font-size="16" font-weight="bold">%s</text>`, plotLeft, html.EscapeString(title))
	for i, share := range shares {
		svg.addLegend(i, share.Name, colours[i])
	}
	for _, p := range panels {
		floor += panelHeading + panelHeight
		svg.addPanel(p, floor)
	}
	svg.addTimeAxis(span, floor)
	svg.add(`</svg>`)
	return svg.text.String()
}

// picture is the text of an SVG file.
type picture struct{ text strings.Builder }

func (svg *picture) add(format string, args ...any) { fmt.Fprintf(&svg.text, format+"\n", args...) }

func (svg *picture) addLegend(position int, name, colour string) {
	x := plotLeft + position%legendsPerRow*legendWidth
	y := plotTop + position/legendsPerRow*legendHeight
	if len(name) > 22 {
		name = name[:21] + "…"
	}
	svg.add(`<rect x="%d" y="%d" width="12" height="12" fill="%s"/><text x="%d" y="%d">%s</text>`, x, y, colour, x+18, y+11, html.EscapeString(name))
}

func (svg *picture) addPanel(p panel, floor int) {
	ceiling := floor - panelHeight
	svg.add(`<text x="%d" y="%d">%s</text>`, plotLeft, ceiling-8, p.title)
	svg.add(`<rect x="%d" y="%d" width="%d" height="%d" fill="#f0f2f4"/>`, plotLeft, ceiling, panelWidth, panelHeight)
	svg.add(`<g text-anchor="end"><text x="%d" y="%d">%s</text><text x="%[1]d" y="%[4]d">0</text></g>`, plotLeft-6, ceiling+10, p.top, floor)
	for i, layer := range slices.Backward(p.layers) {
		svg.addArea(layer, p.most, floor, colours[i])
	}
}

// addArea fills a panel from its floor up to a value in each column.
func (svg *picture) addArea(values []float64, most float64, floor int, colour string) {
	var outline strings.Builder
	for _, value := range values {
		fmt.Fprintf(&outline, "V%.1fh1", float64(floor)-panelHeight*value/most)
	}
	svg.add(`<path d="M%d %d%sV%[2]dZ" fill="%[4]s"/>`, plotLeft, floor, &outline, colour)
}

func (svg *picture) addTimeAxis(span time.Duration, floor int) {
	unit, unitName := timeUnit(span)
	tick := tickFor(span, unit)
	for at := time.Duration(0); at <= span; at += tick {
		x := plotLeft + panelWidth*float64(at)/float64(span)
		svg.add(`<path d="M%.1f %dv5" stroke="#24292f"/><text x="%.1[1]f" y="%[3]d" text-anchor="middle">%d</text>`, x, floor, floor+20, at/unit)
	}
	svg.add(`<text x="%d" y="%d" text-anchor="middle">%s</text>`, plotLeft+panelWidth/2, floor+38, unitName)
}

// timeUnit returns the unit of the labels on the time axis, and its name.
func timeUnit(span time.Duration) (time.Duration, string) {
	const day = 24 * time.Hour
	switch {
	case span > 4*day:
		return day, "days"
	case span > 4*time.Hour:
		return time.Hour, "hours"
	case span > 4*time.Minute:
		return time.Minute, "minutes"
	}
	return time.Second, "seconds"
}

// tickFor returns a round distance between labels.
func tickFor(span, unit time.Duration) time.Duration {
	const mostLabels = 12
	for _, step := range []time.Duration{1, 2, 5, 10} {
		if span <= mostLabels*step*unit {
			return step * unit
		}
	}
	return 20 * unit
}
