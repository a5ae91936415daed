package checks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

// Clients that try a refused request again add to the only pod's requests, just as a scanner does.
func TestOnlyAScannersStatusesAreExcusedOnASinglePod(t *testing.T) {
	traffic, start := &judge.Traffic{}, time.Now()
	traffic.NextStep()
	for second := range int64(30) {
		at := start.Add(time.Duration(second) * time.Second)
		split := judge.Split{Share: 0.5, CanaryPods: 1, StablePods: 1}
		traffic.Observe(judge.Rules{}, judge.Reading{At: at, Split: split, Samples: []judge.Sample{
			{Pod: "canary", Canary: true, ReadySince: start, At: at, Errors: judge.Tally{Requests: 45 * second}, ClientErrors: 15 * second},
			{Pod: "stable", At: at, Errors: judge.Tally{Requests: 30 * second}},
		}})
	}
	for status, excused := range map[string]bool{"404": true, "401": false} {
		r, state := result{status: &spec.CheckStatus{}, failures: new(int32), memory: &Memory{}}, &State{}
		failures := []spec.FailedRequests{{Status: status}}
		judgeClientErrors(requestStats{Traffic: traffic, env: &env{goal: Goal{Last: true}, state: state}, failures: failures}, r)
		assert.Equal(t, excused, r.status.State == spec.CheckPassing, status)
		assert.Equal(t, excused, len(state.Warnings) > 0, status)
		assert.Equal(t, !excused, r.memory.InDoubt, status)
	}
}
