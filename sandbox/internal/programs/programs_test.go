package programs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestStampedVersionIsThePinnedOne(t *testing.T) {
	pins, err := os.ReadFile("../../programs/go.mod")
	require.NoError(t, err)
	require.Contains(t, string(pins), "k8s.io/kubernetes "+kubernetesVersion)
}

func TestInterruptedInstallationIsRedoneOnce(t *testing.T) {
	i := installation{dir: filepath.Join(t.TempDir(), "programs")}
	leftover := filepath.Join(i.dir, "half-written")
	i.fill = func(context.Context, string, io.Writer) error {
		return errors.Join(os.MkdirAll(leftover, 0o755), context.Canceled)
	}
	require.ErrorIs(t, i.ensure(t.Context(), io.Discard), context.Canceled)
	require.False(t, i.complete())

	var fills atomic.Int32
	i.fill = func(_ context.Context, dir string, _ io.Writer) error {
		fills.Add(1)
		return os.Mkdir(dir, 0o755)
	}
	var rivals errgroup.Group
	for range 4 {
		rivals.Go(func() error { return i.ensure(t.Context(), io.Discard) })
	}
	require.NoError(t, rivals.Wait())
	require.EqualValues(t, 1, fills.Load())
	require.True(t, i.complete())
	require.NoDirExists(t, leftover)
}
