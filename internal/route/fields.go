package route

import (
	"encoding/json"
	"maps"
	"reflect"
)

// fields is a JSON object of which Serin reads a few fields, and keeps all, also those of a newer version of the router.
type fields map[string]json.RawMessage

// read gives the zero value for a field that is absent. The API server has checked the types.
func read[T any](object fields, name string) T { return decode[T](object[name]) }

func decode[T any](data json.RawMessage) (value T) {
	_ = json.Unmarshal(data, &value)
	return value
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // these are all plain values, or JSON already
	return data
}

func with[T any](object fields, name string, value T) fields {
	changed := fields{}
	maps.Copy(changed, object)
	changed[name] = encode(value)
	return changed
}

func without(object fields, names ...string) fields {
	changed := maps.Clone(object)
	for _, name := range names {
		delete(changed, name)
	}
	return changed
}

// withList leaves an empty list out, as the user's manifest did.
func withList(object fields, name string, list []fields) fields {
	if len(list) == 0 {
		return without(object, name)
	}
	return with(object, name, list)
}

// SameJSON ignores spacing and the order of fields.
func SameJSON(a, b json.RawMessage) bool {
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}
