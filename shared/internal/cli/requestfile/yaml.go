package requestfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"ecsq/shared/internal/core/request"
)

// aliasAllowance is how many bytes aliases may add to a whole file.
const aliasAllowance = 32 << 20

// splitYAML reads a series of documents, of which lists stand for their items.
// The head is the start of the text.
func splitYAML(text io.Reader, head []byte, found emit) error {
	in := &yamlInput{text: bufio.NewReader(text), line: 1, startLine: 1}
	decoder := yaml.NewDecoder(in)
	w := jsonWriter{fileLine: in.fileLine}
	w.strings = json.NewEncoder(&w.out)
	w.strings.SetEscapeHTML(false)
	written := 0
	// Where the last item that was not empty starts, and how much had been read by then.
	lastLine := 1
	lastSize := 0
	for {
		// Empty items are skipped, but not without end.
		if in.size-lastSize > maxWrittenBytes {
			return tooLong(lastLine)
		}
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return explain(err, in, head)
		}
		items := document.Content
		if len(items) == 1 && items[0].Kind == yaml.SequenceNode {
			items = items[0].Content
		}
		for _, item := range items {
			if item.ShortTag() == "!!null" {
				continue
			}
			// To YAML, JSON Lines under a // comment is one long piece of text.
			if written == 0 && item.Kind == yaml.ScalarNode && likelyCause(head) != "" {
				return fmt.Errorf("not valid JSON or YAML%s", likelyCause(head))
			}
			w.out.Reset()
			w.steps = 0
			if err := w.write(item, 0); err != nil {
				return err
			}
			written += w.out.Len() + w.steps
			// Without aliases, JSON is never eight times as long as its YAML.
			if written > 8*in.size+aliasAllowance {
				return w.errorAt(item, "aliases add more than %d MiB to the file; split it", aliasAllowance>>20)
			}
			lastLine = in.fileLine(item.Line)
			lastSize = in.size
			if err := found(lastLine, bytes.Clone(w.out.Bytes())); err != nil {
				return err
			}
		}
	}
}

// explain rewrites an error of the YAML library, which is only text.
func explain(err error, in *yamlInput, head []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	var line int
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, problem, _ := strings.Cut(message, ":")
		message = fmt.Sprintf("line %d:%s", in.fileLine(line), problem)
	}
	switch {
	case in.overLimit():
		return tooLong(in.fileLine(in.startLine))
	case strings.Contains(message, "unknown anchor"):
		// The library's message would quote what may be a password.
		return errors.New("not valid YAML: an alias has no anchor; put text that starts with * in quotes")
	}
	return fmt.Errorf("not valid YAML: %s%s", message, likelyCause(head))
}

// jsonWriter writes YAML nodes as JSON. It never decodes a scalar, so 007, 1.10
// and "on" keep their spelling, and request.ParseMessage reads each as its key demands.
type jsonWriter struct {
	out     bytes.Buffer
	strings *json.Encoder
	// steps counts the nodes of one request; merges can cost time and write nothing.
	steps    int
	fileLine func(int) int
}

func (w *jsonWriter) errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", w.fileLine(n.Line), fmt.Sprintf(format, args...))
}

// enter resolves an alias and keeps a request within its limits.
func (w *jsonWriter) enter(n *yaml.Node, depth int) (*yaml.Node, error) {
	w.steps++
	if max(w.steps, w.out.Len()) > request.MaxBodyBytes {
		return nil, w.errorAt(n, "the request is larger than 256 KiB, with its aliases expanded")
	}
	if depth > request.MaxDepth {
		return nil, w.errorAt(n, "the request is more than %d levels deep, or an alias refers to itself", request.MaxDepth)
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if tag := n.ShortTag(); !strings.HasPrefix(tag, "!!") || tag == "!!binary" {
		return nil, w.errorAt(n, "YAML tags are not supported; put text that starts with ! in quotes")
	}
	return n, nil
}

func (w *jsonWriter) write(n *yaml.Node, depth int) error {
	n, err := w.enter(n, depth)
	if err != nil {
		return err
	}
	tag := n.ShortTag()
	switch {
	case n.Kind == yaml.MappingNode:
		entries, err := w.entries(n, depth)
		if err != nil {
			return err
		}
		return w.writeEntries('{', entries, '}', depth)
	case n.Kind == yaml.SequenceNode:
		entries := make([]entry, len(n.Content))
		for i, item := range n.Content {
			entries[i].value = item
		}
		return w.writeEntries('[', entries, ']', depth)
	case tag == "!!null":
		w.out.WriteString("null")
	case n.Style == 0 && tag != "!!str" && json.Valid([]byte(n.Value)):
		w.out.WriteString(n.Value)
	default:
		return w.writeString(n.Value)
	}
	return nil
}

func (w *jsonWriter) writeString(text string) error {
	if err := w.strings.Encode(text); err != nil {
		return err
	}
	w.out.Truncate(w.out.Len() - len(newline))
	return nil
}

type entry struct {
	key   string
	value *yaml.Node
}

func (w *jsonWriter) writeEntries(opening byte, entries []entry, closing byte, depth int) error {
	w.out.WriteByte(opening)
	for i, e := range entries {
		if i > 0 {
			w.out.WriteByte(',')
		}
		if opening == '{' {
			if err := w.writeString(e.key); err != nil {
				return err
			}
			w.out.WriteByte(':')
		}
		if err := w.write(e.value, depth+1); err != nil {
			return err
		}
	}
	return w.out.WriteByte(closing)
}

// entries returns a mapping's own entries, duplicates included so that they are
// refused, and then those that it merges in with << and does not override.
func (w *jsonWriter) entries(mapping *yaml.Node, depth int) ([]entry, error) {
	var entries []entry
	var sources []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, err := w.enter(mapping.Content[i], depth)
		if err != nil {
			return nil, err
		}
		value := mapping.Content[i+1]
		switch {
		case key.Kind == yaml.MappingNode && key.Column == mapping.Column+1:
			return nil, w.errorAt(key, "{{ starts a template that nothing has filled in; render the file first, or put the text in quotes")
		case key.Kind != yaml.ScalarNode:
			return nil, w.errorAt(key, "a key must be text; put text that starts with { or [ in quotes")
		case key.ShortTag() != "!!merge":
			entries = append(entries, entry{key: key.Value, value: value})
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	return w.merge(entries, sources, depth+1)
}

func (w *jsonWriter) merge(entries []entry, sources []*yaml.Node, depth int) ([]entry, error) {
	// from holds the source of each key; 0 is the mapping itself.
	from := map[string]int{}
	for _, e := range entries {
		from[e.key] = 0
	}
	for i, source := range sources {
		source, err := w.enter(source, depth)
		if err != nil {
			return nil, err
		}
		if source.Kind != yaml.MappingNode {
			return nil, w.errorAt(source, "<< takes a mapping or a list of them")
		}
		merged, err := w.entries(source, depth)
		if err != nil {
			return nil, err
		}
		for _, e := range merged {
			if earlier, taken := from[e.key]; !taken || earlier == i+1 {
				entries = append(entries, e)
				from[e.key] = i + 1
			}
		}
	}
	return entries, nil
}

// pasted are slips for which the YAML library's message does not name the cause.
var pasted = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)^ *(//|/\*)`), "is a comment that neither JSON nor YAML allows; remove it"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{A0}`), "has a no-break space; use a plain one"},
}

func likelyCause(text []byte) string {
	for _, slip := range pasted {
		if at := slip.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf(" (line %d %s)", 1+bytes.Count(text[:at[0]], newline), slip.advice)
		}
	}
	return ""
}
