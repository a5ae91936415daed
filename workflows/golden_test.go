package workflows

import (
	"reflect"
	"testing"

	"github.com/serin-rollouts/serin/internal/golden"
)

func TestSavedPayloadsBetweenRunsOpenWhole(t *testing.T) {
	golden.Check(t, []golden.Payload{
		{Place: golden.Place{Owner: "Rollout", Part: "carried state"}, Type: reflect.TypeFor[carried]()},
		{Place: golden.Place{Owner: "Clear", Part: "argument 1"}, Type: reflect.TypeOf(Clear).In(1)},
		{Place: golden.Place{Owner: "Bake", Part: "argument 1"}, Type: reflect.TypeOf(Bake).In(1)},
		{Place: golden.Place{Owner: "Guard", Part: "argument 1"}, Type: reflect.TypeOf(Guard).In(1)},
	})
}
