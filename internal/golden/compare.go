package golden

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Losses lists the values of the old JSON that the present one lacks or has changed. New keys are no loss.
func Losses(old, present []byte) []string { return compare(old, present, false) }

// Differences also lists the values that only the present JSON has.
func Differences(old, present []byte) []string { return compare(old, present, true) }

func compare(old, present []byte, withAdded bool) (found []string) {
	before, err := leavesOf(old)
	if err != nil {
		return []string{err.Error()}
	}
	after, err := leavesOf(present)
	if err != nil {
		return []string{err.Error()}
	}
	for _, path := range slices.Sorted(maps.Keys(before)) {
		switch value, kept := after[path]; {
		case !kept:
			found = append(found, fmt.Sprintf("%s was %s, and is lost", path, before[path]))
		case value != before[path]:
			found = append(found, fmt.Sprintf("%s was %s, and is %s", path, before[path], value))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(after)) {
		if _, had := before[path]; withAdded && !had {
			found = append(found, fmt.Sprintf("%s was absent, and is %s", path, after[path]))
		}
	}
	return found
}

// leaves has each plain value of a JSON document under its path. Null and empty lists have none, so they equal what is absent.
// An empty object can mean something, as a step's approval does, so every object is listed too.
type leaves map[string]string

func leavesOf(data []byte) (leaves, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a float would round large integers
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, fmt.Errorf("%q is not JSON: %w", data, err)
	}
	found := leaves{}
	found.collect("$", tree)
	return found, nil
}

func (l leaves) collect(path string, node any) {
	switch node := node.(type) {
	case nil:
	case map[string]any:
		l[path] = "an object"
		for key, child := range node {
			l.collect(path+"."+key, child)
		}
	case []any:
		for i, child := range node {
			l.collect(fmt.Sprintf("%s[%d]", path, i), child)
		}
	case string:
		l[path] = strconv.Quote(node)
	default:
		l[path] = fmt.Sprint(node)
	}
}
