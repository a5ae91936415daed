package input_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/starter/internal/input"
)

func TestOnlyPreUpgradeHooksNeedAChoice(t *testing.T) {
	for events, refused := range map[string]bool{"pre-upgrade": true, "pre-install, Pre-Upgrade": true, "post-upgrade,test": false} {
		job := "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: '" + events + "'}}}"
		rollout := valid(t, deployment("shop", "")+job)

		assert.Equal(t, refused, len(rollout.HookProblems("")) > 0, events)
		assert.Empty(t, rollout.HookProblems(input.SkipHooks), events)
		assert.Len(t, rollout.Request.Origin.Warnings, 1, events)
	}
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
