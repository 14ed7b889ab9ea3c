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

// The fills of held room.
const (
	idleColour = "#24292f"
	hatched    = "url(#hatch)"
)

type legend struct{ name, fill string }

// A panel is a quantity over time, stacked by share.
type panel struct {
	title, top string
	// layers has, for each share, the mean in each pixel column of that share and those before it.
	layers [][]float64
	most   float64
	// held is the room that is held for waiting runs, and idle the part of it that is
	// free. Both are nil if no room ever was.
	held, idle []float64
}

// Plot returns an SVG picture of the room in use and the runs that wait, by share, and
// of the room that is held for them.
func Plot(title string, result Result, capacity localecs.Resources) string {
	shares := oneForEachColour(ByShare(result.Outcomes))
	summary := Summarise(result.Outcomes)
	span := max(summary.End, time.Second)
	var panels []panel
	for i, use := range summary.Utilisation(capacity, span) {
		amountOf := resources[i].of
		running := func(o Outcome) (time.Duration, time.Duration, int) { return o.Started, o.Finished, amountOf(o.Room()) }
		p := panel{
			title:  fmt.Sprintf("%s in use: %.0f%% on average", use.Resource, use.Percent),
			top:    "100%",
			most:   float64(amountOf(capacity)),
			layers: stack(shares, span, running),
		}
		if len(result.Holds) > 0 {
			p.held = heldOver(result.Holds, span, func(h Hold) int { return amountOf(h.Size) })
			p.idle = heldOver(result.Holds, span, func(h Hold) int { return amountOf(h.Idle) })
			p.title += fmt.Sprintf(". Held: %.0f%%, and idle for that: %.0f%%", 100*mean(p.held)/p.most, 100*mean(p.idle)/p.most)
		}
		panels = append(panels, p)
	}
	panels = append(panels, waitingPanel(shares, span))
	return draw(title, shares, panels, span)
}

func heldOver(holds []Hold, span time.Duration, amountOf func(Hold) int) []float64 {
	total := newSeries(span)
	for _, hold := range holds {
		total.add(hold.From, hold.Until, amountOf(hold))
	}
	return total.columns()
}

func mean(values []float64) float64 {
	total := 0.0
	for _, value := range values {
		total += value
	}
	return total / float64(len(values))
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

// stack adds up an amount that each placed run has for an interval.
func stack(shares []Share, span time.Duration, interval func(Outcome) (from, until time.Duration, amount int)) [][]float64 {
	total := newSeries(span)
	var layers [][]float64
	for _, share := range shares {
		for _, o := range share.Outcomes {
			if o.Placed() {
				total.add(interval(o))
			}
		}
		layers = append(layers, total.columns())
	}
	return layers
}

// A series is a sum over time. It keeps only the changes from one pixel column to the
// next, so that a long interval takes no longer to add than a short one.
type series struct {
	span    time.Duration
	changes []float64
}

func newSeries(span time.Duration) *series {
	return &series{span: span, changes: make([]float64, panelWidth+2)}
}

func (s *series) add(from, until time.Duration, amount int) {
	s.change(from, amount)
	s.change(until, -amount)
}

func (s *series) change(at time.Duration, amount int) {
	column, part := math.Modf(panelWidth * float64(min(at, s.span)) / float64(s.span))
	s.changes[int(column)] += float64(amount) * (1 - part)
	s.changes[int(column)+1] += float64(amount) * part
}

// columns returns the mean in each pixel column.
func (s *series) columns() []float64 {
	values := slices.Clone(s.changes[:panelWidth])
	for x := 1; x < panelWidth; x++ {
		values[x] += values[x-1]
	}
	return values
}

func draw(title string, shares []Share, panels []panel, span time.Duration) string {
	var legends []legend
	for i, share := range shares {
		legends = append(legends, legend{name: share.Name, fill: colours[i]})
	}
	if panels[0].held != nil {
		legends = append(legends, legend{name: "held, still in use", fill: hatched}, legend{name: "held, and idle", fill: idleColour})
	}
	legendRows := (len(legends) + legendsPerRow - 1) / legendsPerRow
	floor := plotTop + legendRows*legendHeight
	width := plotLeft + panelWidth + plotRight
	height := floor + len(panels)*(panelHeading+panelHeight) + plotBottom

	svg := &picture{}
	svg.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#24292f">`, width, height)
	svg.add(`<title>%s</title><rect width="100%%" height="100%%" fill="white"/>`, html.EscapeString(title))
	svg.add(`<text x="%d" y="26" font-size="16" font-weight="bold">%s</text>`, plotLeft, html.EscapeString(title))
	svg.add(`<pattern id="hatch" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="2" height="5" fill="%s"/></pattern>`, idleColour)
	for i, l := range legends {
		svg.addLegend(i, l.name, l.fill)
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
		svg.addArea(layer, floor, -panelHeight/p.most, colours[i])
	}
	// Held room hangs from the top, where the free room is.
	if p.held != nil {
		svg.addArea(p.held, ceiling, panelHeight/p.most, hatched)
		svg.addArea(p.idle, ceiling, panelHeight/p.most, idleColour)
	}
}

// addArea fills each column from a base to its value. The scale is in pixels downwards.
func (svg *picture) addArea(values []float64, base int, scale float64, fill string) {
	var outline strings.Builder
	for _, value := range values {
		fmt.Fprintf(&outline, "V%.1fh1", float64(base)+scale*value)
	}
	svg.add(`<path d="M%d %d%sV%[2]dZ" fill="%[4]s"/>`, plotLeft, base, &outline, fill)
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
