package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
)

// killAtEachWrite runs a release once to count its writes, and then once for each, with the server killed as that write lands.
// The release calls arm just before it starts its command.
func killAtEachWrite(t *testing.T, release func(t *testing.T, arm func(*shop))) {
	if *chaosRuns > 0 {
		t.Skip("it takes minutes: run it with -chaos 0")
	}
	t.Parallel()
	run := func(t *testing.T, fatal int32) int32 {
		var writes atomic.Int32
		release(t, func(s *shop) {
			s.proxyAPIAs(cluster.Config).landed = func(r *http.Request) bool {
				if isOwnWrite(r) && writes.Add(1) == fatal {
					s.killServer()
				}
				return false
			}
		})
		assert.GreaterOrEqual(t, writes.Load(), fatal, "the fault has struck")
		return writes.Load()
	}
	var writes int32
	t.Run("counting", func(t *testing.T) { // a test waits for its own parallel subtests only
		t.Run("its writes", func(t *testing.T) { writes = run(t, 0) })
	})
	for write := int32(1); write <= writes; write++ {
		t.Run(fmt.Sprint("SIGKILL at write ", write), func(t *testing.T) { run(t, write) })
	}
}

func TestChaosOfAWholeRelease(t *testing.T) {
	killAtEachWrite(t, func(t *testing.T, arm func(*shop)) {
		h := installChart(t, "--set", "password=g00d-password")
		onlyOnSandbox(t, "it runs any image")
		h.set("image="+image("v2"), "password=later-password", "verbs={get}", "migration="+migrationImage).ownHome()
		jobs := record[*batchv1.Job](h.shop, cluster.BatchV1().Jobs(h.namespace))
		arm(h.shop)

		h.canary("--secrets", "release", "--hooks", "run").isPromoted()

		assert.Equal(t, 1, countJobs(jobs()))
		assert.Equal(t, "later-password", h.password())
		assert.Subset(t, h.brought(), addedByTheChart)
		h.assertRuns("v2")
		h.assertNoPodRestartsAt(h.upgrade)
	})
}

func TestChaosOfAHeldTemplate(t *testing.T) {
	killAtEachWrite(t, func(t *testing.T, arm func(*shop)) {
		h := openHeldShop(t, gitops.Hold)
		h.merge("v2")
		arm(h.shop)

		h.steer("rollout").isPromoted()

		h.awaitRest("v2")
	})
}
