package request

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxProblems   = 100
	maxErrorBytes = 2000
	maxShownRunes = 64
)

// Problem is one thing that the sender must change. It never holds an
// environment value, a command argument or a token.
type Problem struct {
	// Path leads to the key at fault, as in roles[1].memory. It is empty for the
	// message as a whole.
	Path string `json:"path"`
	Text string `json:"text"`
}

func (p Problem) String() string {
	if p.Path == "" {
		return printable(p.Text)
	}
	return printable(p.Path + ": " + p.Text)
}

// Refusal is the error for a message that can never be accepted as it is.
type Refusal struct {
	// ID and TaskToken are the message's, where they are readable and valid.
	ID        string
	TaskToken string
	Problems  []Problem
}

// Error lists the problems on one line of at most 2,000 bytes.
func (r *Refusal) Error() string {
	const roomForRest = len("; and 100 more")
	var line strings.Builder
	for i, problem := range r.Problems {
		text := problem.String()
		room := maxErrorBytes - roomForRest - line.Len()
		if i > 0 {
			text = "; " + text
			if len(text) > room {
				fmt.Fprintf(&line, "; and %d more", len(r.Problems)-i)
				break
			}
		}
		text = text[:min(len(text), room)]
		line.WriteString(strings.ToValidUTF8(text, "")) // the cut may split a character
	}
	return line.String()
}

// Problems collects distinct problems, up to a bound.
type Problems []Problem

// Add records a problem, unless it is known: roles that inherit one mistake
// report it once.
func (ps *Problems) Add(path, format string, args ...any) {
	if ps.full() {
		return
	}
	problem := Problem{Path: path, Text: fmt.Sprintf(format, args...)}
	if !slices.Contains(*ps, problem) {
		*ps = append(*ps, problem)
	}
}

func (ps *Problems) full() bool { return len(*ps) >= maxProblems }

// parser holds what has been found wrong with one message.
type parser struct {
	// items, if set, stand for the body's.
	items    []string
	problems Problems
	// reopening is set by ReopenRequest and ParseBase.
	reopening bool
	// faults counts problems, including those that were not recorded.
	faults int
	// broken holds the keys that could not be read, at any level. Checks that
	// depend on one are skipped, since they would only mislead.
	broken map[string]bool
}

func (p *parser) add(path, format string, args ...any) {
	p.faults++
	p.problems.Add(path, format, args...)
}

func (p *parser) failed() bool { return len(p.problems) > 0 }

func (p *parser) refusal() *Refusal { return &Refusal{Problems: p.problems} }

func (p *parser) markBroken(key string) {
	if p.broken == nil {
		p.broken = map[string]bool{}
	}
	p.broken[key] = true
}

func (p *parser) anyBroken(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return p.broken[key] })
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

// Quote returns a sender's text in a form that is safe and short enough to
// stand in a Problem.
func Quote(text string) string { return strconv.Quote(shorten(text, 4*maxShownRunes)) }

func shorten(text string, limit int) string {
	kept := 0
	for offset := range text {
		if kept >= limit {
			return text[:offset] + "…"
		}
		kept++
	}
	return text
}

// childPath returns the path of a key that the sender chose.
func childPath(parent, key string) string {
	// What follows "=" is likely a value: {"env": {"PASSWORD=secret": ""}}.
	if name, _, found := strings.Cut(key, "="); found {
		key = name + "=…"
	}
	key = shorten(key, maxShownRunes)
	odd := func(r rune) bool { return !isNameRune(r) && r != '$' }
	if key == "" || strings.ContainsFunc(key, odd) {
		return parent + "[" + strconv.Quote(key) + "]"
	}
	return join(parent, key)
}

func join(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}

func itemPath(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }
