package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/seal"
	"github.com/serin-rollouts/serin/spec"
)

func TestPasswordsReachThePodsAndNoHistoryReportOrFile(t *testing.T) {
	s := newShop(t)
	s.ownHome()
	s.put("%s", settings("settings", `DB: hunter2-old-config`))
	s.useConfig("settings")
	s.setEnv("OLD", "hunter2-old-env")
	s.open()
	s.pod().Containers[0].Args = []string{"--password=hunter2-args"}
	s.pod().Containers[0].Image = image("v2")

	rollout := s.release(s.asFile(settings("settings", `DB: hunter2-new-config`)), "--env", "NEW=hunter2-new-env")
	rollout.isPromoted()

	assert.Contains(t, s.stable().Spec.Template.String(), "hunter2-new-env")
	assert.Equal(t, map[string]string{"DB": "hunter2-new-config"}, s.liveSettings())
	events := history(t, s.dialTemporal(), s.workflowID(), "").String()
	assert.Contains(t, events, image("v2"))
	shown := []string{events, rollout.stdout.String(), rollout.stderr.String(), s.serin("report", "shop").exits(0).stdout.String()}
	for _, text := range shown {
		assert.NotContains(t, text, "hunter2")
	}
	s.isUndone()
	s.serin("server", "stop").exits(0)
	require.NoError(t, filepath.WalkDir(s.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		assert.NotContains(t, string(data), "hunter2", path)
		return err
	}))
}

func TestWorkerWithoutAKeyRefusesATemporalElsewhere(t *testing.T) {
	s := newShop(t)

	refused := s.startProgram("serin", "worker", "--temporal-address", "temporal.invalid:7233").exits(2)

	assert.Contains(t, refused.stderr.String(), seal.KeyVariable)
	s.env = append(s.env, seal.KeyVariable+"=short")
	s.rollout("v2").isRefused(spec.CauseInvalid, seal.KeyVariable, "openssl rand")
}
