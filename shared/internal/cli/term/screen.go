package term

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// Screen is a terminal's whole window, drawn again and again.
type Screen struct {
	printer *Printer
	restore func()
}

// Screen takes over the window of an Animated printer until Close. If keys is a
// terminal, q and Ctrl-C there call quit.
func (p *Printer) Screen(keys *os.File, quit func()) *Screen {
	s := &Screen{printer: p, restore: func() {}}
	if before, err := term.MakeRaw(int(keys.Fd())); err == nil {
		s.restore = func() { _ = term.Restore(int(keys.Fd()), before) } // nothing more can be done
		go func() {
			defer quit()
			awaitQuitKey(keys)
		}()
	}
	p.write("\x1b[?1049h\x1b[?25l\x1b[?7l") // the alternate screen, with no cursor and no wrapping
	return s
}

// awaitQuitKey returns at q or Ctrl-C, or when no more keys can be read.
func awaitQuitKey(keys *os.File) {
	typed := make([]byte, 64)
	for {
		n, err := keys.Read(typed)
		if err != nil || bytes.ContainsAny(typed[:n], "qQ\x03") {
			return
		}
	}
}

// Close gives the window back as it was.
func (s *Screen) Close() {
	s.printer.write("\x1b[?7h\x1b[?25h\x1b[?1049l")
	s.restore()
}

// Draw replaces the window's content with what draw prints, as far as it fits.
func (s *Screen) Draw(draw func(*Printer)) {
	var page strings.Builder
	width, height := s.printer.size()
	inner := &Printer{Coloured: s.printer.Coloured, out: &page, width: width}
	draw(inner)
	lines := strings.Split(strings.TrimSuffix(page.String(), "\n"), "\n")
	if height > 1 && len(lines) > height {
		more := fmt.Sprintf("… and %d more lines", len(lines)-height+1)
		lines = append(lines[:height-1], inner.paint(Faint, more))
	}
	// Each line is cleared before it is written: afterwards, that would take a full line's last character.
	s.printer.write("\x1b[H\x1b[K" + strings.Join(lines, "\r\n\x1b[K"))
	if len(lines) < height {
		s.printer.write("\r\n\x1b[J")
	}
}

// size is zero unless the printer writes to a terminal.
func (p *Printer) size() (width, height int) {
	if file, isFile := p.out.(*os.File); isFile {
		width, height, _ = term.GetSize(int(file.Fd()))
	}
	return width, height
}

// Width returns the columns of the terminal, or 0 if lines may be of any length.
func (p *Printer) Width() int {
	width, _ := p.size()
	return max(width, p.width)
}

// Paragraph prints a heading and a text after it, broken into lines that fit the terminal.
func (p *Printer) Paragraph(heading Cell, text string) {
	const indent = "  "
	width := p.Width()
	used := 0
	gap := ""
	for _, part := range []Cell{heading, {Text: text}} {
		for word := range strings.FieldsSeq(part.safe()) {
			wordWidth := uniseg.StringWidth(word)
			used += len(gap) + wordWidth
			overflows := width > 0 && used > width
			if overflows && gap != "" { // the first word stays on the first line
				gap = "\n" + indent
				used = len(indent) + wordWidth
			}
			p.write(gap + p.paint(part.Colour, word))
			gap = " "
		}
	}
	p.write("\n")
}
