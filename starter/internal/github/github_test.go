package github

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func TestAPodsLogSetsNoOutputAndGivesNoCommand(t *testing.T) {
	outputs := filepath.Join(t.TempDir(), "outputs")
	t.Setenv("GITHUB_OUTPUT", outputs)
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	var log strings.Builder

	status := spec.Status{Outcome: spec.Failed, Reason: "100%\noutcome=promoted", Details: []string{"::add-mask::a ##[error]b"}}
	require.NoError(t, Conclude(Log{&log}, status))

	assert.Equal(t, `::error title=Rollout failed::100%25%0Aoutcome=promoted%0A::add-mask::a #\u0023[error]b`+"\n", log.String())
	written, err := os.ReadFile(outputs)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(written), "\noutcome="))
}
