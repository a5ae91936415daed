package input_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/starter/internal/input"
)

func hook(name, annotations string) string {
	return "\n---\n{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + ", annotations: {" + annotations + "}}}"
}

func TestOnlyPreUpgradeHooksNeedAChoice(t *testing.T) {
	for events, want := range map[string]struct{ refused, warns bool }{
		"pre-upgrade": {true, true}, "pre-install, Pre-Upgrade": {true, true}, "post-upgrade": {false, true},
		"test": {}, "test-success": {},
	} {
		text := deployment("shop", "") + hook("migrate", "helm.sh/hook: '"+events+"'")
		skipping := valid(t, text)

		assert.Equal(t, want.refused, len(valid(t, text).ChooseHooks("")) > 0, events)
		assert.Empty(t, skipping.ChooseHooks(input.SkipHooks), events)
		assert.Equal(t, want.warns, len(skipping.Request.Origin.Warnings) == 1, events)
		assert.Empty(t, skipping.PreUpgrade, events)
	}
}

func TestHooksRunByWeightAndThenByName(t *testing.T) {
	const event = "helm.sh/hook: pre-upgrade"
	rollout := valid(t, deployment("shop", "")+hook("a", event+", helm.sh/hook-weight: '10'")+hook("c", event)+
		hook("b", event+", helm.sh/hook-weight: heavy")+hook("d", event+", helm.sh/hook-weight: '-5'")+hook("e",
		event+", helm.sh/hook-weight: '9'"))

	require.Empty(t, rollout.ChooseHooks(input.RunHooks))

	var order string
	for _, hook := range rollout.PreUpgrade {
		order += hook.Name
	}
	assert.Equal(t, "dbcea", order)
	assert.Empty(t, rollout.Request.Origin.Warnings)
}

func TestAReleaseBringsNoHookAndNoSecret(t *testing.T) {
	for _, other := range []string{
		"{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: till}}",
	} {
		text := "{apiVersion: serin.dev/v1, kind: Release, metadata: {name: all}}\n---\n" + other
		documents, err := input.Read([]string{"-"}, strings.NewReader(text))
		require.NoError(t, err)

		_, err = documents.Release(nil)

		assert.ErrorContains(t, err, "a Release comes alone")
	}
}
