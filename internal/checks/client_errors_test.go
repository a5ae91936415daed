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
		traffic.Observe(judge.Rules{}, judge.Reading{At: at, Split: judge.Split{Share: 0.5, CanaryPods: 1, StablePods: 1}, Samples: []judge.Sample{
			{Pod: "canary", Canary: true, ReadySince: start, At: at, Errors: judge.Tally{Requests: 45 * second}, ClientErrors: 15 * second},
			{Pod: "stable", At: at, Errors: judge.Tally{Requests: 30 * second}},
		}})
	}
	for status, excused := range map[string]bool{"404": true, "401": false} {
		r, warned := result{status: &spec.CheckStatus{}, failures: new(int32), memory: &Memory{}}, false
		failures := []spec.FailedRequests{{Status: status}}
		weighClientErrors(counted{Traffic: traffic, goal: Goal{Last: true}, failures: failures, warn: func(string) { warned = true }}, r)
		assert.Equal(t, excused, r.status.State == spec.CheckPassing, status)
		assert.Equal(t, excused, warned, status)
		assert.Equal(t, !excused, r.memory.InDoubt, status)
	}
}
