package home_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/protocol"
)

func TestOnlyOneServerClaimsAHome(t *testing.T) {
	h := home.Home(t.TempDir())
	release, _, err := h.Claim(t.Context())
	require.NoError(t, err)

	_, _, err = h.Claim(t.Context())
	require.ErrorContains(t, err, "already running")
	running, err := h.Running()
	require.NoError(t, err)
	assert.Equal(t, os.Getpid(), running.PID)

	require.NoError(t, release())
	running, err = h.Running()
	require.NoError(t, err)
	assert.Nil(t, running)
}

func TestRolloutKeepsTheDefaultConnectionThatItStartedWith(t *testing.T) {
	connections := home.Home(t.TempDir()).Connections()
	_, err := connections.Pin(protocol.Connection{Key: ""})
	require.ErrorContains(t, err, "serin server env")
	require.NoError(t, connections.Save(home.DefaultKey, []byte("staging")))

	key, err := connections.Pin(protocol.Connection{Key: ""})
	require.NoError(t, err)
	require.NoError(t, connections.Save(home.DefaultKey, []byte("production")))

	pinned, err := connections.Read(key)
	require.NoError(t, err)
	assert.Equal(t, "staging", string(pinned))
}

func TestKeyFromAWorkflowInputIsNotAPath(t *testing.T) {
	_, err := home.Home(t.TempDir()).Connections().Pin(protocol.Connection{Key: "../server.json"})
	assert.ErrorContains(t, err, "is not the key of a saved connection")
}

func TestSweepRemovesOnlyOldConnectionsOfRollouts(t *testing.T) {
	connections := home.Home(t.TempDir()).Connections()
	exists := func(key string) bool {
		_, err := connections.Read(key)
		return err == nil
	}
	require.NoError(t, connections.Save(home.DefaultKey, nil))
	require.NoError(t, connections.Save("left", nil))

	require.NoError(t, connections.Sweep(time.Now().Add(-time.Hour)))
	assert.True(t, exists("left"))
	require.NoError(t, connections.Sweep(time.Now().Add(time.Hour)))
	assert.False(t, exists("left"))
	assert.True(t, exists(home.DefaultKey))
}
