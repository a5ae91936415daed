// Package golden lets tests hold what earlier releases stored against today's types.
package golden

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var add = flag.Bool("add-golden", false, "save the payloads that are new or have gained keys in a further file; no file is ever rewritten")

// Place is where a payload is stored.
type Place struct {
	// Owner is such as an activity, and Part such as "argument 2" or "result".
	Owner string `json:"owner"`
	Part  string `json:"part"`
	// Name is an argument's. It may change, and only serves to notice that two of one type have changed places.
	Name string `json:"name,omitempty"`
}

func (p Place) String() string { return p.Owner + "'s " + p.Part }

// Payload is a place with the type that it has today.
type Payload struct {
	Place
	Type reflect.Type
}

// sample is one line of a file. Most types are used in many places, and are saved once.
type sample struct {
	Places []Place         `json:"places"`
	Value  json.RawMessage `json:"value"`
}

// Check fails unless every payload has been saved in the package's testdata, and all that was saved there still opens whole.
func Check(t *testing.T, payloads []Payload) {
	t.Helper()
	paths, err := filepath.Glob("testdata/payloads-*.jsonl")
	require.NoError(t, err)
	var saved []sample
	for _, path := range paths {
		saved = append(saved, readSamples(t, path)...)
	}
	if *add {
		saved = append(saved, addSamples(t, fmt.Sprintf("testdata/payloads-%d.jsonl", len(paths)+1), saved, payloads)...)
	}
	for _, problem := range problems(saved, payloads) {
		assert.Fail(t, problem)
	}
}

func problems(saved []sample, payloads []Payload) (found []string) {
	for _, old := range saved {
		for _, place := range old.Places {
			for _, problem := range reopen(place, old.Value, payloads) {
				found = append(found, fmt.Sprintf("%s, which running workflows have stored: %s", place, problem))
			}
		}
	}
	for _, payload := range payloads {
		if !slices.ContainsFunc(saved, func(old sample) bool { return slices.ContainsFunc(old.Places, payload.is) }) {
			found = append(found, fmt.Sprintf("%s has no golden payload: run this package's tests with -add-golden", payload.Place))
		}
	}
	return found
}

func (p Payload) is(place Place) bool { return p.Owner == place.Owner && p.Part == place.Part }

func reopen(place Place, value json.RawMessage, payloads []Payload) (problems []string) {
	index := slices.IndexFunc(payloads, func(payload Payload) bool { return payload.is(place) })
	if index < 0 {
		return []string{"it is gone"}
	}
	for _, other := range payloads {
		if place.Name != "" && other.Owner == place.Owner && other.Name == place.Name && other.Part != place.Part {
			return []string{fmt.Sprintf("%s has become %s", place.Name, other.Part)}
		}
	}
	again, err := Recode(value, payloads[index].Type)
	if err != nil {
		return []string{err.Error()}
	}
	return Losses(value, again)
}

// Recode decodes the JSON into a type, and encodes that.
func Recode(data []byte, through reflect.Type) ([]byte, error) {
	decoded := reflect.New(through).Interface()
	if err := json.Unmarshal(data, decoded); err != nil {
		return nil, fmt.Errorf("it does not decode into %s: %w", through, err)
	}
	return json.Marshal(decoded)
}

func readSamples(t *testing.T, path string) (samples []sample) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range bytes.Lines(data) {
		var one sample
		require.NoError(t, json.Unmarshal(line, &one), path)
		samples = append(samples, one)
	}
	return samples
}

func addSamples(t *testing.T, path string, saved []sample, payloads []Payload) (added []sample) {
	for _, payload := range payloads {
		value, err := json.Marshal(filled(payload.Type).Interface())
		require.NoError(t, err, payload.Place)
		same := func(other sample) bool { return bytes.Equal(other.Value, value) }
		if slices.ContainsFunc(saved, func(old sample) bool { return same(old) && slices.ContainsFunc(old.Places, payload.is) }) {
			continue
		}
		if index := slices.IndexFunc(added, same); index >= 0 {
			added[index].Places = append(added[index].Places, payload.Place)
		} else {
			added = append(added, sample{Places: []Place{payload.Place}, Value: value})
		}
	}
	if len(added) == 0 {
		return nil
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	require.NoError(t, err)
	for _, one := range added {
		require.NoError(t, json.NewEncoder(file).Encode(one))
	}
	require.NoError(t, file.Close())
	return added
}
