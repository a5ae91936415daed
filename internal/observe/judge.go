package observe

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/lock"
)

// recordChecksEvery is how old the numbers in a resting rollout's status may be. A worker that takes over reads on from them.
const recordChecksEvery = 8 * time.Second

// Judge runs the checks from a state until they have a verdict or meet the goal, and returns their new state.
// When it is cancelled, that state is the error's details.
func Judge(
	ctx context.Context, access checks.Access, rollout RolloutRef, plan checks.Plan, goal checks.Goal, state checks.State,
) (checks.State, error) {
	s := startWatches(access.Client, rollout)
	defer s.set.Close()
	planned, err := labels.Parse(plan.StablePods)
	if err != nil {
		return state, err
	}
	stablePods := s.set.Pods(canary.WithoutCanaries(s.Stable.Selector)) // the promotion shares this watch
	if activity.HasHeartbeatDetails(ctx) {
		state = checks.State{} // await fills it in from the heartbeat, and must not mix two states
	}
	access, err = hidingSecrets(ctx, access, rollout)
	if err != nil {
		return state, err
	}
	runner, err := checks.Open(plan, goal, &state, access, s.set.Wake)
	if err != nil {
		return state, err
	}
	defer runner.Close()
	// The workflow cancels this activity to give it a new goal, and writes its progress on the Lease in the same moment.
	lease := s.set.Lease(s.LockName())
	options := await.Options{
		Headline: state.Headline, HeartbeatEvery: recordChecksEvery, CancelHint: func() string { return lock.ProgressOn(lease.One()) },
	}
	err = await.With(ctx, s.set, &state, options, func(now time.Time) (bool, time.Time, error) {
		if ctx.Err() != nil { // a reading that the cancellation cut short must not count against its source
			return false, now, ctx.Err()
		}
		stable := slices.DeleteFunc(stablePods.All(), func(pod *corev1.Pod) bool { return !planned.Matches(labels.Set(pod.Labels)) })
		done, again := runner.Poll(ctx, now, checks.View{Deployment: s.ourCanary(), Canary: s.canaryPods.All(), Stable: stable})
		return done, again, nil
	})
	if err != nil && temporal.IsCanceledError(context.Cause(ctx)) {
		return state, temporal.NewCanceledError(state)
	}
	return state, err
}

// hidingSecrets adds the values of the release's Secrets to what the checks hide.
func hidingSecrets(ctx context.Context, access checks.Access, rollout RolloutRef) (checks.Access, error) {
	hide, err := secretHider(ctx, access.Client, rollout.Namespace, rollout.Secrets)
	if apierrors.IsForbidden(err) {
		hide, err = hideWhole, nil
	}
	hideEnv := access.Redact
	access.Redact = func(text string) string { return hideEnv(hide(text)) }
	return access, err
}
