package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// acts names activities for Temporal. Its methods are never called here.
var acts *activities.Activities

const (
	callTimeout = 20 * time.Second
	// heartbeatTimeout is how soon another worker takes over a wait. Activities pace their heartbeats by it.
	heartbeatTimeout = 18 * time.Second
	// guardHeartbeatTimeout can be longer: it only matters if a rollout is terminated while the guard's worker is dead.
	guardHeartbeatTimeout = time.Minute
	// longestWait only restarts an attempt. Each wait has its own deadline.
	longestWait = 30 * 24 * time.Hour

	// Retries are counted, not timed, so that time in which no worker runs uses none of them.
	planAttempts    = 3
	forwardAttempts = 30  // about 2 minutes
	cleanupAttempts = 120 // about 10 minutes
)

func retries(attempts int32) *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 5 * time.Second, MaximumAttempts: attempts}
}

// calling gives a context the options for one kind of activity.
type calling func(_ workflow.Context, summary string) workflow.Context

// reading is for calls that change nothing. It retries only briefly, as someone is waiting for the answer.
func reading(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: protocol.Plain(summary), StartToCloseTimeout: 3 * callTimeout, RetryPolicy: retries(planAttempts),
	})
}

// planning may wait long for other plans. The activity limits the time of its own calls.
func planning(ctx workflow.Context, summary string) workflow.Context {
	const longest = 30 * time.Minute
	return workflow.WithHeartbeatTimeout(workflow.WithStartToCloseTimeout(reading(ctx, summary), longest), heartbeatTimeout)
}

// writing waits for a cancelled call to end, so that it cannot land after the rollback.
func writing(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: protocol.Plain(summary), StartToCloseTimeout: callTimeout, RetryPolicy: retries(forwardAttempts), WaitForCancellation: true,
	})
}

// waiting retries without limit: KeepLock ends the rollout if the cluster stays down.
func waiting(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: protocol.Plain(summary), StartToCloseTimeout: longestWait, HeartbeatTimeout: heartbeatTimeout, RetryPolicy: retries(0),
	})
}

// waitingFor ends soon after the timeout, also if the cluster is down.
func waitingFor(ctx workflow.Context, timeout spec.Duration, summary string) workflow.Context {
	return workflow.WithScheduleToCloseTimeout(waiting(ctx, summary), time.Duration(timeout)+callTimeout)
}

func cleaning(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithRetryPolicy(writing(ctx, summary), *retries(cleanupAttempts))
}

func waitingToClean(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithRetryPolicy(waiting(ctx, summary), *retries(cleanupAttempts))
}

// call runs an activity that has no result.
func call(ctx workflow.Context, activity any, args ...any) error {
	return workflow.ExecuteActivity(ctx, activity, args...).Get(ctx, nil)
}

// get runs an activity and returns its result.
func get[Result any](ctx workflow.Context, activity any, args ...any) (result Result, err error) {
	err = workflow.ExecuteActivity(ctx, activity, args...).Get(ctx, &result)
	return result, err
}

// awaitFor reports whether done came to hold in time.
func awaitFor(ctx workflow.Context, timeout time.Duration, what string, done func() bool) (inTime bool, _ error) {
	timed, cancel := workflow.WithCancel(ctx)
	defer cancel()
	return workflow.AwaitWithOptions(timed,
		workflow.AwaitOptions{Timeout: timeout, TimerOptions: workflow.TimerOptions{Summary: "Wait for " + what}}, done)
}

// hasChange is false on the replay of a history that was written before the named change to the code.
func hasChange(ctx workflow.Context, name string) bool {
	return workflow.GetVersion(ctx, name, workflow.DefaultVersion, 1) == 1
}
