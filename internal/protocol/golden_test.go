package protocol

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/golden"
)

func TestSavedMemoAndRequestsOpenWhole(t *testing.T) {
	golden.Check(t, []golden.Payload{
		{Place: golden.Place{Owner: RolloutWorkflow, Part: "memo"}, Type: reflect.TypeFor[Memo]()},
		{Place: golden.Place{Owner: RolloutWorkflow, Part: "argument 1"}, Type: reflect.TypeFor[Request]()},
		{Place: golden.Place{Owner: ReleaseWorkflow, Part: "argument 1"}, Type: reflect.TypeFor[ReleaseRequest]()},
	})
}

// A CI job that is retried after an upgrade attaches to its rollout by the digest. A new default changes that,
// and so do another order of fields and a new field that is not omitted when it is zero.
func TestDigestsOfSavedRequestsStayTheSame(t *testing.T) {
	t.Run("rollouts", func(t *testing.T) { assertDigests(t, "testdata/rollout-digests.json", NewMemo) })
	t.Run("releases", func(t *testing.T) { assertDigests(t, "testdata/release-digests.json", NewReleaseMemo) })
}

func assertDigests[Input Request | ReleaseRequest](t *testing.T, path string, memoOf func(Input) (Memo, error)) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var saved []struct {
		About   string `json:"about"`
		Digest  string `json:"digest"`
		Request Input  `json:"request"`
	}
	require.NoError(t, json.Unmarshal(data, &saved))
	require.NotEmpty(t, saved)
	for _, one := range saved {
		memo, err := memoOf(one.Request)
		require.NoError(t, err)
		assert.Equal(t, one.Digest, memo.Digest, one.About)
	}
}
