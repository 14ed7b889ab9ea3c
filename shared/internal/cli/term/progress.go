package term

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// Progress is a bar that is drawn only on a terminal, and leaves nothing
// behind. It is safe for concurrent use.
type Progress struct{ bar *progressbar.ProgressBar }

// Unknown is the total of steps that can't be counted beforehand.
const Unknown = -1

// Progress starts a bar for so many steps. Print nothing else until its Clear.
func (p *Printer) Progress(label string, total int) Progress {
	return Progress{progressbar.NewOptions(
		total,
		progressbar.OptionSetWriter(p.out),
		progressbar.OptionSetDescription(Text(label)),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(true),
		progressbar.OptionThrottle(50*time.Millisecond),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionSetVisibility(p.Animated && total != 0),
	)}
}

// A bar that cannot be drawn is no reason to stop, so its errors are dropped.

// Add moves the bar on.
func (p Progress) Add(steps int) { _ = p.bar.Add(steps) }

// Set redraws the bar.
func (p Progress) Set(label string, done, total int) {
	p.bar.Describe(Text(label))
	p.bar.ChangeMax(total)
	_ = p.bar.Set(done)
}

// Clear removes the bar.
func (p Progress) Clear() { _ = p.bar.Clear() }
