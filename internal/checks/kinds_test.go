package checks

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/spec"
)

func TestEveryKindInSpecIsRegisteredAndCanRun(t *testing.T) {
	declared := 0
	for field := range reflect.TypeFor[spec.Check]().Fields() {
		if field.Type.Kind() != reflect.Pointer {
			continue
		}
		declared++
		var check spec.Check
		reflect.ValueOf(&check).Elem().FieldByIndex(field.Index).Set(reflect.New(field.Type.Elem()))
		kind := kindOf(check)

		assert.NotEmpty(t, check.Kind(), "spec.Check.%s needs a `check` tag", field.Name)
		assert.Equal(t, check.Kind(), kind.name, "spec.Check.%s needs a line in kinds.go", field.Name)
		assert.True(t, check.Kind().BuiltIn() || kind.open != nil || kind.judgeView != nil || kind.judgeRequests != nil ||
			kind.inWorkflow, "nothing runs %s", kind.name)
	}
	assert.Len(t, kinds, declared)
}
