package golden

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type Size struct {
	Min int `json:"min,omitempty"`
}

func TestChangesThatWouldStrandAWorkflowAreFound(t *testing.T) {
	type released struct{ Size }
	type grown struct {
		Size
		Max int `json:"max"`
	}
	type named struct {
		Size Size `json:"size"`
	}
	argument := func(part, name string, of reflect.Type) Payload { return Payload{Place{"Move", part, name}, of} }
	size := reflect.TypeFor[released]()
	from, to := argument("argument 1", "from", size), argument("argument 2", "to", size)
	saved := []sample{{Places: []Place{from.Place, to.Place}, Value: json.RawMessage(`{"min":3}`)}}

	assert.Empty(t, problems(saved, []Payload{from, argument("argument 2", "renamed", reflect.TypeFor[grown]())}))
	for want, today := range map[string][]Payload{
		"it is gone":                 {from},
		"from has become argument 2": {argument("argument 1", "to", size), argument("argument 2", "from", size)},
		"$.min was 3, and is lost":   {from, argument("argument 2", "to", reflect.TypeFor[named]())},
		"does not decode into int":   {from, argument("argument 2", "to", reflect.TypeFor[int]())},
		"has no golden payload":      {from, to, argument("argument 3", "pace", size)},
	} {
		found := problems(saved, today)
		require.NotEmpty(t, found, want)
		assert.Contains(t, found[0], want)
	}
}

func TestOnlyDifferencesCountWhatWasAdded(t *testing.T) {
	old, present := []byte(`{"n": 9007199254740993, "gate": {}, "none": null}`), []byte(`{"n": 9007199254740992, "new": 1, "empty": []}`)
	losses := []string{"$.gate was an object, and is lost", "$.n was 9007199254740993, and is 9007199254740992"}

	assert.Equal(t, losses, Losses(old, present))
	assert.Equal(t, append(losses, "$.new was absent, and is 1"), Differences(old, present))
}
