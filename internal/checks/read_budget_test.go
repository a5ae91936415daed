package checks

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
)

func TestNoSecondHasMoreReadsThanARolloutMayMake(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	var recent, all podReads
	now := time.Now()
	for range 2000 {
		pods := 1 + random.IntN(2*podsRead)
		now = now.Add(time.Duration(random.IntN(100)) * time.Millisecond)
		if freeAt := recent.freeAt(pods); freeAt.After(now) {
			now = freeAt
		}
		recent, all = recent.with(now, pods), append(all, podRead{now, pods})
		var inLastSecond int
		for _, read := range all {
			if now.Sub(read.At) <= time.Second {
				inLastSecond += read.Pods
			}
		}
		require.LessOrEqual(t, inLastSecond, judge.MaxPodReads)
		require.LessOrEqual(t, len(recent), judge.MaxPodReads)
	}
}

func TestWorkersBudgetSlowsAllReadersAlikeAndIsGivenBack(t *testing.T) {
	budget := &sharedBudget{perSecond: 30}
	var calm, doubtful float64

	assert.InDelta(t, 1, budget.ask(&calm, 20), 0)
	assert.InDelta(t, 2, budget.ask(&doubtful, 40), 0)
	assert.InDelta(t, 2, budget.ask(&calm, 20), 0)

	budget.ask(&doubtful, 0)
	assert.InDelta(t, 1, budget.ask(&calm, 20), 0)
}
