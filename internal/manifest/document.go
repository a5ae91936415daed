package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/serin-rollouts/serin/internal/words"
)

const maxProblemsShown, maxProblemLength = 50, 400

// Document is one object of a file.
type Document struct {
	File                              string
	APIVersion, Kind, Name, Namespace string
	root                              *yaml.Node
}

// Problem is something wrong at one place. Line is 0 for the file as a whole.
type Problem struct {
	File string
	Line int
	Text string
	// UnknownKey is set where the rest can be used without it.
	UnknownKey bool
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + words.Line(p.Text, maxProblemLength)
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, words.Line(p.Text, maxProblemLength))
}

// Problems are all that were found.
type Problems []Problem

// Lines gives them in the order of their lines.
func (p Problems) Lines() (lines []string) {
	sorted := slices.SortedStableFunc(slices.Values(p), func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	for _, problem := range sorted[:min(len(p), maxProblemsShown)] {
		lines = append(lines, problem.String())
	}
	if len(p) > maxProblemsShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(p)-maxProblemsShown))
	}
	return slices.Compact(lines)
}

func (p Problems) Error() string { return strings.Join(p.Lines(), "\n") }

func (d Document) String() string { return strings.TrimSpace(d.Kind + " " + d.Name) }

// Group is empty for the core API.
func (d Document) Group() string { return d.APIVersion[:max(strings.Index(d.APIVersion, "/"), 0)] }

// Problem is about a path such as "spec.steps.0.weight", and has the line of as much of it as is there.
func (d Document) Problem(path, format string, args ...any) Problem {
	node, line := d.root, d.root.Line
	for name := range strings.SplitSeq(path, ".") {
		next, at := child(node, name)
		if next == nil {
			break
		}
		node, line = next, at
	}
	return Problem{File: d.File, Line: line, Text: fmt.Sprintf(format, args...)}
}

// Place is the file and line at which it begins.
func (d Document) Place() string { return fmt.Sprintf("%s:%d", d.File, d.root.Line) }

// Repeats finds the keys that are given twice in these top-level sections, and with "" among the sections themselves.
func (d Document) Repeats(sections ...string) (problems Problems) {
	for _, section := range sections {
		if node := d.find(strings.Fields(section)...); node != nil {
			problems = append(problems, Document{File: d.File, root: node}.Decode(new(map[string]Unread))...)
		}
	}
	return problems
}

// Has reports whether the path has a value.
func (d Document) Has(path ...string) bool {
	node := d.find(path...)
	return node != nil && !isNull(node)
}

// Text is empty unless the path has a plain value.
func (d Document) Text(path ...string) string {
	if !d.Has(path...) {
		return ""
	}
	return d.find(path...).Value
}

func (d Document) find(path ...string) *yaml.Node {
	node := d.root
	for _, name := range path {
		node, _ = child(node, name)
		if node == nil {
			return nil
		}
	}
	return node
}

func child(node *yaml.Node, name string) (_ *yaml.Node, line int) {
	if i, err := strconv.Atoi(name); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
		return resolve(node.Content[i]), node.Content[i].Line
	}
	for _, e := range slices.Backward(entries(node)) {
		if e.key.Value == name {
			return e.value, e.key.Line
		}
	}
	return nil, 0
}

type entry struct {
	key, value *yaml.Node
	// merged entries come from <<, and may be overridden.
	merged bool
}

// entries lists a mapping's keys and values, in an order in which a later one overrides an earlier.
func entries(node *yaml.Node) []entry {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	merged, own := []entry{}, make([]entry, 0, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if key.ShortTag() != "!!merge" {
			own = append(own, entry{key: key, value: value})
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range slices.Backward(sources) {
			for _, e := range entries(resolve(source)) {
				merged = append(merged, entry{e.key, e.value, true})
			}
		}
	}
	return slices.Insert(own, 0, merged...)
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
