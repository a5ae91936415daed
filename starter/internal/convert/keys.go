package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/words"
)

// Keys says what becomes of the keys that a converter's types do not have. So no key can be dropped in silence.
//
// A key is written with its parent, as "canary.antiAffinity". Either of the two may be *.
type Keys struct {
	// Listed has the reason why each is left out, and Refused the reason and the fix.
	Listed, Refused map[string]string
	// Strict are the paths under which any other key is refused, since it may be a gate or a check. Elsewhere it is listed.
	Strict []string
}

// Metadata is the part of an object's metadata that every converter reads.
type Metadata struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

var (
	unknownKey = regexp.MustCompile(`(?s)^(?:(.*?): )?unknown key (.*): (.*)$`)
	listIndex  = regexp.MustCompile(`\[(\d+)]`)
)

// A leftKey is a key that was not decoded.
type leftKey struct {
	manifest.Problem
	// parent is a path such as "spec.steps[0]".
	parent, name, hint string
}

// reasonIn prefers the entry that names the key most exactly.
func (k leftKey) reasonIn(reasons map[string]string) string {
	path := listIndex.ReplaceAllString(k.parent, "")
	parent := path[strings.LastIndex(path, ".")+1:]
	return cmp.Or(reasons[parent+"."+k.name], reasons["*."+k.name], reasons[parent+".*"])
}

func (k leftKey) path() string { return strings.TrimPrefix(k.parent+"."+k.name, ".") }

// Decode reads a document into a converter's type, and lists or refuses every key that the type lacks.
func (c *Conversion) Decode(document manifest.Document, into any, keys Keys) {
	problems := document.Decode(into)
	if slices.Contains(c.read, document) {
		return
	}
	c.read = append(c.read, document)
	var listed []leftKey
	for _, problem := range problems {
		parts := unknownKey.FindStringSubmatch(problem.Text)
		if !problem.UnknownKey || parts == nil {
			c.Problems = append(c.Problems, problem)
			continue
		}
		key := leftKey{problem, parts[1], parts[2], parts[3]}
		if refusal := keys.refusalOf(key, document); refusal != "" {
			problem.Text = key.path() + " " + refusal
			c.Problems = append(c.Problems, problem)
		} else {
			listed = append(listed, key)
		}
	}
	c.noteKeys(listed, keys)
}

// refusalOf is empty for a key that is only listed.
func (keys Keys) refusalOf(key leftKey, document manifest.Document) string {
	refusal := key.reasonIn(keys.Refused)
	isStrict := slices.ContainsFunc(keys.Strict, func(path string) bool { return strings.HasPrefix(key.path(), path) })
	switch {
	case key.reasonIn(keys.Listed) != "", refusal != "" && In(document).Key(listIndex.ReplaceAllString(key.path(), ".$1")).isOff():
		return ""
	case refusal != "":
		return "cannot be converted: " + refusal
	case !isStrict:
		return ""
	case strings.HasPrefix(key.hint, "did you mean"):
		return "is not known, and may matter to the release: " + key.hint
	default:
		return "is not known, and may matter to the release: remove it if it does not"
	}
}

// noteKeys gives one note to the keys that have the same parent and the same reason.
func (c *Conversion) noteKeys(left []leftKey, keys Keys) {
	reasonOf := func(key leftKey) string {
		otherwise := "Serin has no equivalent"
		if key.reasonIn(keys.Refused) != "" {
			otherwise = "it is switched off"
		}
		return cmp.Or(key.reasonIn(keys.Listed), otherwise)
	}
	for len(left) > 0 {
		first, names := left[0], []string{}
		left = slices.DeleteFunc(left, func(key leftKey) bool {
			alike := key.parent == first.parent && reasonOf(key) == reasonOf(first)
			if alike {
				names = append(names, key.name)
			}
			return alike
		})
		names[0] = first.path()
		first.Text = words.List(names) + " left out: " + reasonOf(first)
		c.notes = append(c.notes, first.Problem)
	}
}
