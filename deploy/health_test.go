package deploy_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	"sigs.k8s.io/yaml"
)

// object is a Deployment as both tools give it to a rule.
type object = map[string]any

func readInto[T any](t *testing.T, path string) (value T) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &value))
	return value
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case object:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case float64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LString(fmt.Sprint(value))
	}
	return table
}

func argoHealth(t *testing.T, deployment object) string {
	patch := readInto[struct{ Data map[string]string }](t, "gitops/argocd-health.yaml")
	state := lua.NewState(lua.Options{SkipOpenLibs: true}) // Argo CD gives a rule no string library
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, deployment))
	require.NoError(t, state.DoString(patch.Data["resource.customizations.health.apps_Deployment"]))
	return state.GetField(state.Get(-1), "status").String()
}

func fluxHealth(t *testing.T, deployment object) string {
	type rule struct{ Failed, Current string }
	patch := readInto[struct {
		Spec struct{ HealthCheckExprs []rule }
	}](t, "gitops/flux-health.yaml")
	holds := func(expression string) bool {
		env, err := cel.NewEnv()
		require.NoError(t, err)
		parsed, issues := env.Parse(expression)
		require.NoError(t, issues.Err())
		program, err := env.Program(parsed)
		require.NoError(t, err)
		value, _, err := program.Eval(deployment)
		require.NoError(t, err)
		return value.Value() == true
	}
	switch rule := patch.Spec.HealthCheckExprs[0]; {
	case holds(rule.Failed):
		return "Degraded"
	case holds(rule.Current):
		return "Healthy"
	default:
		return "Progressing"
	}
}

func TestHealthRulesFollowAHold(t *testing.T) {
	const (
		old      = "observedGeneration: 2, replicas: 2, availableReplicas: 2"
		settled  = old + ", updatedReplicas: 2"
		timedOut = old + ", conditions: [{type: Available}, {type: Progressing, reason: ProgressDeadlineExceeded}]"
	)
	for _, c := range []struct{ word, status, argo, flux string }{
		{"", settled, "Healthy", "Healthy"},
		{"", "", "Progressing", "Progressing"},
		{"", old + ", updatedReplicas: 1", "Progressing", "Progressing"},
		{"", timedOut, "Degraded", "Degraded"},
		{"waiting", settled, "Progressing", "Progressing"},
		{"running", old, "Progressing", "Progressing"},
		{"failed", old, "Degraded", "Degraded"},
		{"refused", old, "Degraded", "Degraded"},
		{"verified", old, "Suspended", "Progressing"},
		{"paused", old, "Suspended", "Progressing"},
		{"idle", settled, "Healthy", "Healthy"},
		{"idle", old, "Progressing", "Progressing"},
	} {
		marks, paused := "", ""
		if c.word != "" {
			marks, paused = "annotations: {serin.dev/status: "+c.word+"}", "paused: true"
		}
		var deployment object
		text := fmt.Appendf(nil, "{metadata: {generation: 2, %s}, spec: {replicas: 2, %s}, status: {%s}}", marks, paused, c.status)
		require.NoError(t, yaml.Unmarshal(text, &deployment))

		assert.Equal(t, c.argo, argoHealth(t, deployment), c)
		assert.Equal(t, c.flux, fluxHealth(t, deployment), c)
	}
}
