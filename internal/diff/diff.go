// Package diff lists the fields in which two objects differ.
package diff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
)

// Hidden stands for a value that may be a password.
const Hidden = "(hidden)"

// Between compares the JSON of two values. List items go by name where they have one.
// The values of env, command lines and HTTP headers are hidden.
func Between[T any](before, after T) (changes []spec.Change, _ error) {
	from, err := flatten(before)
	if err != nil {
		return nil, err
	}
	to, err := flatten(after)
	if err != nil {
		return nil, err
	}
	fields := maps.Clone(from)
	maps.Copy(fields, to)
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if from[field] != to[field] {
			changes = append(changes, spec.Change{Field: field, From: shown(field, from[field]), To: shown(field, to[field])})
		}
	}
	return changes, nil
}

func shown(field, value string) string {
	inNamedValues := strings.Contains(field, "].env[") || strings.Contains(field, ".httpHeaders[")
	if value != "" && inNamedValues && strings.HasSuffix(field, "].value") {
		return Hidden
	}
	key := field[strings.LastIndex(field, ".")+1:]
	if value == "" || !isCommandLine(key) {
		return value
	}
	var words []any
	if json.Unmarshal([]byte(value), &words) != nil {
		return Hidden
	}
	text, _ := json.Marshal(hideArguments(key, words)) // strings always encode
	return string(text)
}

func treeOf(object any) (tree any, _ error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&tree)
	return tree, err
}

func flatten(object any) (map[string]string, error) {
	leaves := map[string]string{}
	tree, err := treeOf(object)
	if err != nil {
		return nil, err
	}
	return leaves, collect(leaves, "", tree)
}

func collect(leaves map[string]string, path string, node any) error {
	children := map[string]any{}
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			children[strings.TrimPrefix(path+"."+key, ".")] = child
		}
	case []any:
		children = namedItems(path, node)
	case string:
		leaves[path] = cmp.Or(node, `""`)
		return nil
	}
	if len(children) == 0 && path != "" {
		text, err := json.Marshal(node)
		leaves[path] = string(text)
		return err
	}
	for childPath, child := range children {
		if err := collect(leaves, childPath, child); err != nil {
			return err
		}
	}
	return nil
}

// namedItems numbers objects that have no names. It is empty for a list of plain values, which is shown whole.
func namedItems(path string, items []any) map[string]any {
	named := map[string]any{}
	for i, item := range items {
		fields, isObject := item.(map[string]any)
		if !isObject {
			return nil
		}
		name, ok := fields["name"].(string)
		if !ok {
			name = fmt.Sprint(i)
		}
		key := fmt.Sprintf("%s[%s]", path, name)
		for repeat := 2; named[key] != nil; repeat++ {
			key = fmt.Sprintf("%s[%s#%d]", path, name, repeat)
		}
		delete(fields, "name")
		named[key] = fields
	}
	return named
}

// WithoutEnvValues is an object's JSON with the values of env, command lines and HTTP headers hidden, wherever its pod template is.
func WithoutEnvValues(object any) (json.RawMessage, error) {
	tree, err := treeOf(object)
	if err != nil {
		return nil, err
	}
	hideValues(tree, false)
	return json.Marshal(tree)
}

func hideValues(node any, inNamedValues bool) {
	switch node := node.(type) {
	case map[string]any:
		if _, has := node["value"]; has && inNamedValues {
			node["value"] = Hidden
		}
		for key, child := range node {
			if isCommandLine(key) {
				node[key] = hideArguments(key, child)
				continue
			}
			hideValues(child, key == "env" || key == "httpHeaders")
		}
	case []any:
		for _, child := range node {
			hideValues(child, inNamedValues)
		}
	}
}
