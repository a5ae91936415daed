package e2e

import (
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// BenchmarkRestOfARollout watches a hold with a route, which has the most activities, and then kills its worker.
func BenchmarkRestOfARollout(b *testing.B) {
	const settling, watched = 45 * time.Second, 2 * time.Minute
	r := benchRoute(b)
	temporal := r.onRunner().dialTemporal()
	ofWorker, ofCommand, mostReads := r.proxyTemporal(temporal), r.proxyTemporal(temporal), r.proxyAPI().countBusiestSecond(isPageRead)
	r.env, r.flags, r.lifetime = ofWorker.env, []string{"--cluster", "eu"}, time.Hour
	worker, stop := r.startWorker(), r.sendThroughGateway(usualLoad)
	r.env = ofCommand.env
	rollout := r.routed("v2", "--steps", "50", "--hold", "1h", "--checks", "auto").awaitOutput("holding for")

	time.Sleep(settling)
	const heartbeat = "RecordActivityTaskHeartbeat"
	heartbeats, calls := ofWorker.count(heartbeat), ofCommand.count("")
	time.Sleep(watched)
	newFigure("at rest: heartbeats a second", 0.5).add((ofWorker.count(heartbeat) - heartbeats) / watched.Seconds())
	newFigure("at rest: calls a second of a command that follows", 0.2).add((ofCommand.count("") - calls) / watched.Seconds())

	r.env = ofWorker.env
	replaced := newFigure("a killed worker is replaced: seconds", 20)
	for b.Loop() {
		next := r.startWorker()
		worker.signal(syscall.SIGKILL)
		killed := time.Now()
		r.eventually("every activity has started again", func() bool {
			run, err := temporal.DescribeWorkflowExecution(b.Context(), protocol.WorkflowID("eu", r.namespace, r.manifest.Name), "")
			require.NoError(b, err)
			return !slices.ContainsFunc(run.GetPendingActivities(), func(activity *workflowpb.PendingActivityInfo) bool {
				return activity.GetState() != enumspb.PENDING_ACTIVITY_STATE_STARTED || activity.GetLastStartedTime().AsTime().Before(killed)
			})
		})
		replaced.add(time.Since(killed).Seconds())
		worker = next
	}

	answered := stop().Versions["v2"].Requests
	time.Sleep(2 * time.Second) // for one more reading
	r.steer("abort").exits(0)
	status := rollout.ends(spec.Aborted, spec.CauseRequested)
	counted := status.Checks[slices.IndexFunc(status.Checks, func(check spec.CheckStatus) bool { return check.Kind == spec.CheckErrors })]
	assert.InDelta(b, answered, counted.Canary.Total, 5, "each request counts once; the last few may have been cut off")
	newFigure("after the kills: requests counted beyond those answered", 0).add(float64(counted.Canary.Total - int64(answered)))
	newFigure("reads of pods in the busiest second, the plan's aside", 40).add(mostReads())
}

// countBusiestSecond begins with the first write, since a plan reads pods to find their metrics.
func (w *apiProxy) countBusiestSecond(matches func(*http.Request) bool) (most func() float64) {
	var mu sync.Mutex
	var lastSecond []time.Time
	var started bool
	var busiest int
	w.injectFault(func(r *http.Request) int {
		mu.Lock()
		defer mu.Unlock()
		started = started || isWrite(r)
		if now := time.Now(); started && matches(r) {
			lastSecond = append(slices.DeleteFunc(lastSecond, func(at time.Time) bool { return now.Sub(at) >= time.Second }), now)
			busiest = max(busiest, len(lastSecond))
		}
		return 0
	})
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return float64(busiest)
	}
}
