package host

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/serin-rollouts/serin/internal/logs"
)

// A failure here means that an upgrade would strand a running rollout, or have it do something else than it began:
// switch the change on by a field of the plan, or put it behind workflow.GetVersion.
func TestSavedHistoriesReplay(t *testing.T) {
	kinds := map[string]bool{}
	for _, path := range historyFiles(t) {
		saved := readHistory(t, path)
		kinds[saved.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()] = true
		t.Run(filepath.Base(path), func(t *testing.T) {
			recorded := recordedCalls(saved)
			assert.Empty(t, strings.Join(callDifferences(recorded, replay(t, saved)), "\n"))
		})
	}
	assert.Len(t, kinds, len(workflowFuncs), "each workflow needs a history")
}

func replay(t *testing.T, saved *historypb.History) []replayedCall {
	recorder := &callRecorder{t: t}
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		DisableDeadlockDetection: true, Interceptors: []interceptor.WorkerInterceptor{recorder},
	})
	require.NoError(t, err)
	for _, story := range workflowFuncs {
		replayer.RegisterWorkflow(story)
	}
	start := saved.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
	require.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(logs.ForTemporal(zap.NewNop()), saved, worker.ReplayWorkflowHistoryOptions{
		OriginalExecution: workflow.Execution{ID: start.GetWorkflowId(), RunID: start.GetOriginalExecutionRunId()},
	}))
	return recorder.calls
}

func historyFiles(t *testing.T) []string {
	paths, err := filepath.Glob("testdata/*.pb.gz")
	require.NoError(t, err)
	return paths
}

func readHistory(t *testing.T, path string) *historypb.History {
	file, err := os.Open(path)
	require.NoError(t, err)
	unpacker, err := gzip.NewReader(file)
	require.NoError(t, err)
	data, err := io.ReadAll(unpacker)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	var saved historypb.History
	require.NoError(t, saved.Unmarshal(data))
	return &saved
}
