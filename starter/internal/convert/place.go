package convert

import (
	"strconv"
	"strings"

	"github.com/serin-rollouts/serin/internal/manifest"
)

// Place is a key or an item of a document. It gives a note or a refusal its line.
type Place struct {
	document manifest.Document
	path     string
}

// In is the place of a whole document.
func In(document manifest.Document) Place { return Place{document: document} }

// Key goes down by a path such as "strategy.canary".
func (p Place) Key(path string) Place {
	return Place{p.document, strings.TrimPrefix(p.path+"."+path, ".")}
}

// Item goes down into the list at this key.
func (p Place) Item(key string, index int) Place { return p.Key(key).Key(strconv.Itoa(index)) }

// HasKeys also counts the keys that the converter does not know.
func (p Place) HasKeys() bool {
	var keys map[string]manifest.Unread
	_ = p.document.Decode(&keys, strings.Split(p.path, ".")...) // decoding the whole document has reported these problems
	return len(keys) > 0
}

// isOff reports whether the key is null or false, as in an object that was exported with its defaults.
func (p Place) isOff() bool {
	path := strings.Split(p.path, ".")
	return !p.document.Has(path...) || p.document.Text(path...) == "false"
}

func (p Place) problem(format string, args ...any) manifest.Problem {
	return p.document.Problem(p.path, format, args...)
}
