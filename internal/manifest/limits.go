package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits are in docs/files.md.
const (
	maxBytes     = 16 << 20
	maxItems     = 250_000
	maxDocuments = 10_000
	// maxList is for what is read into a type. maxProblems only ends the search.
	maxList, maxProblems = 5000, 200
	maxDepth             = 100
	// These two count what aliases stand for.
	maxExpandedNodes, maxExpandedBytes = 1_000_000, 2 * maxBytes
)

const giveLess = "give only the documents that matter, as with `helm template --show-only`"

var errTooDeep = fmt.Errorf(
	"it nests more than %d levels deep, or an alias is inside its own anchor: check that this is the right file", maxDepth)

// checkItems comes before the parser, which spends some 200 bytes on each item.
func checkItems(text []byte) error {
	items := 0
	for _, mark := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{", ": ", "- ", "? ", "-\t", "?\t"} {
		items += bytes.Count(text, []byte(mark))
	}
	if items > maxItems {
		return fmt.Errorf("it has more than %d lines, keys and list items: %s", maxItems, giveLess)
	}
	return nil
}

type size struct{ nodes, bytes, depth int }

// checkLimits does not expand the document's aliases. It also adds the offset to each node's line.
func (r *reader) checkLimits(root *yaml.Node, offset int) error {
	r.seen++
	if r.seen > maxDocuments {
		return fmt.Errorf("it has more than %d documents: %s", maxDocuments, giveLess)
	}
	whole, err := r.measure(root, 0, offset)
	r.total.nodes, r.total.bytes = r.total.nodes+whole.nodes, r.total.bytes+whole.bytes
	return cmp.Or(err, r.total.check())
}

func (r *reader) measure(node *yaml.Node, depth, offset int) (size, error) {
	node.Line += offset
	if depth > maxDepth {
		return size{}, errTooDeep
	}
	if node.Kind == yaml.AliasNode {
		if anchored, measured := r.sizes[node.Alias]; measured {
			return anchored, nil
		}
		return size{}, errTooDeep
	}
	whole := size{nodes: 1, bytes: len(node.Value)}
	for _, child := range node.Content {
		inner, err := r.measure(child, depth+1, offset)
		if err != nil {
			return whole, err
		}
		whole = size{whole.nodes + inner.nodes, whole.bytes + inner.bytes, max(whole.depth, inner.depth+1)}
		if err := whole.check(); err != nil {
			return whole, err
		}
	}
	if node.Anchor != "" {
		r.sizes[node] = whole
	}
	return whole, nil
}

func (s size) check() error {
	switch {
	case s.depth > maxDepth:
		return errTooDeep
	case s.nodes > maxExpandedNodes, s.bytes > maxExpandedBytes:
		return errors.New("its aliases expand to more than a million values or 32 MiB: repeat less")
	default:
		return nil
	}
}
