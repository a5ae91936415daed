package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/serin-rollouts/serin/internal/words"
)

// Unread stands for a part of a document that is allowed, and of no interest.
type Unread struct{}

// UnmarshalJSON takes anything.
func (*Unread) UnmarshalJSON([]byte) error { return nil }

// Decode fills in a value, by its JSON tags, from the path. It leaves out what is wrong, and reports all of it.
// A field tagged `manifest:"bare"` is switched on by its key alone.
func (d Document) Decode(into any, path ...string) Problems {
	return d.decode(walker{file: d.File}, into, path)
}

// DecodeAsKubectl is for a manifest that the team applies too. It also reports a value that kubectl would read as another type.
func (d Document) DecodeAsKubectl(into any, path ...string) Problems {
	return d.decode(walker{file: d.File, asKubectl: true}, into, path)
}

func (d Document) decode(w walker, into any, path []string) Problems {
	node := d.find(path...)
	if node == nil {
		return nil
	}
	data, err := json.Marshal(w.convert(node, reflect.TypeOf(into), strings.Join(path, ".")))
	if len(w.problems) > maxProblems {
		w.addProblem(node, "", "there are too many problems to read on: check that this is the right file")
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		w.addProblem(node, "", "%v", err)
	}
	return w.problems
}

// JSON is the document as kubectl would send it.
func (d Document) JSON() json.RawMessage {
	data, _ := json.Marshal(untyped(d.root)) // it holds only what JSON can
	return data
}

// walker turns nodes into a JSON tree that fits a type.
type walker struct {
	file      string
	asKubectl bool
	problems  Problems
}

func (w *walker) addProblem(node *yaml.Node, path, format string, args ...any) {
	text := strings.TrimPrefix(path+": ", ": ") + fmt.Sprintf(format, args...)
	w.problems = append(w.problems, Problem{File: w.file, Line: node.Line, Text: text})
}

func (w *walker) convert(node *yaml.Node, kind reflect.Type, path string) any {
	for kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	node = resolve(node)
	if isNull(node) {
		return nil
	}
	if target, ok := reflect.New(kind).Interface().(json.Unmarshaler); ok {
		value := untyped(node)
		data, _ := json.Marshal(value) // it holds only what JSON can
		if err := target.UnmarshalJSON(data); err != nil {
			w.addProblem(node, path, "%s", strings.TrimPrefix(err.Error(), "json: "))
			return nil
		}
		return value
	}
	switch {
	case kind.Kind() == reflect.Struct, kind.Kind() == reflect.Map:
		return w.object(node, kind, path)
	case kind.Kind() == reflect.Slice && kind.Elem().Kind() != reflect.Uint8:
		return w.list(node, kind.Elem(), path)
	}
	value, wanted := scalar(node, kind, path)
	if wanted != "" {
		w.addProblem(node, path, "write %s here", wanted)
	} else if fix := fixForKubectl(node, value); fix != "" && w.asKubectl {
		w.addProblem(node, path, "%s, or your next apply of this file is rejected", fix)
	}
	return value
}

func (w *walker) list(node *yaml.Node, item reflect.Type, path string) any {
	if node.Kind != yaml.SequenceNode {
		w.addProblem(node, path, "write a list here, with - before each item")
		return nil
	}
	if len(node.Content) > maxList {
		w.addProblem(node, path, "this list has %d items: use at most %d, and far fewer for steps and checks", len(node.Content), maxList)
		return nil
	}
	items := []any{}
	for i, child := range node.Content {
		items = append(items, w.convert(child, item, fmt.Sprintf("%s[%d]", path, i)))
	}
	return items
}

func (w *walker) object(node *yaml.Node, kind reflect.Type, path string) any {
	fields := fieldsOf(kind)
	if node.Kind != yaml.MappingNode {
		w.addProblem(node, path, "write keys and values here%s", suchAs(fields))
		return nil
	}
	object, first := map[string]any{}, map[string]entry{}
	for _, e := range entries(node) {
		if len(w.problems) > maxProblems {
			return nil
		}
		name := e.key.Value
		// Charts often repeat a label, which is harmless while the value is the same.
		mayRepeat := kind.Kind() == reflect.Map && e.value.Kind == yaml.ScalarNode
		if earlier, repeated := first[name]; repeated && (!mayRepeat || earlier.value.Value != e.value.Value) {
			w.addProblem(e.key, path, "%s is repeated from line %d: keep one, or put --- between two documents", name, earlier.key.Line)
		} else if !e.merged {
			first[name] = e
		}
		field, known := fields[name]
		switch {
		case kind.Kind() == reflect.Map:
			field.Type = kind.Elem()
		case !known:
			w.addProblem(e.key, path, "unknown key %s: %s", name, likelyFix(name, fields))
			w.problems[len(w.problems)-1].UnknownKey = true
			continue
		case field.Tag.Get("manifest") == "bare" && isNull(e.value):
			object[name] = struct{}{}
			continue
		}
		object[name] = w.convert(e.value, field.Type, strings.TrimPrefix(path+"."+name, "."))
		if object[name] == nil && kind.Kind() == reflect.Struct {
			delete(object, name)
		}
	}
	return object
}

// fieldsOf is empty for a map.
func fieldsOf(kind reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	if kind.Kind() != reflect.Struct {
		return fields
	}
	for field := range kind.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "" && name != "-":
			fields[name] = field
		}
	}
	return fields
}

const keysListed = 8

func suchAs(fields map[string]reflect.StructField) string {
	if len(fields) == 0 || len(fields) > keysListed {
		return ""
	}
	return ", out of " + words.List(slices.Sorted(maps.Keys(fields)))
}

func likelyFix(key string, fields map[string]reflect.StructField) string {
	const maxKeyLength = 60
	nearest, distance := "", len(key)/3+2
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if len(key) > maxKeyLength {
			break
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(name)); d < distance {
			nearest, distance = name, d
		}
	}
	if nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "check its indentation, or use a key that is known" + suchAs(fields)
}
