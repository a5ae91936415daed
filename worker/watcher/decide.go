package watcher

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
)

// An action is what the watcher does next about a Deployment.
type action string

const (
	leave action = "leave"
	// release ends the hold, or removes what is left of one.
	release action = "release"
	// pause holds it between releases.
	pause action = "pause"
	// warn says that no policy applies.
	warn action = "warn"
	// examine needs its Lease and its ReplicaSets to say more.
	examine action = "examine"
	// await is for a template that cannot be tested while there is no pod.
	await action = "await"
	// reject is for a template that has failed its bake.
	reject action = "reject"
	start  action = "start"
)

// decide needs nothing but the Deployment, so that one at rest costs no call. The policy counts only if it is opted in.
func decide(deployment *appsv1.Deployment, policy gitops.Policy, now time.Time) action {
	state := gitops.StateOf(deployment)
	switch {
	case deployment.DeletionTimestamp != nil:
		return leave
	case !gitops.OptedIn(deployment):
		return decideOptedOut(deployment)
	case state.WantsRollout():
		return examine
	case state == gitops.Idle && policy == gitops.Hold:
		return release
	case state != "", deployment.Spec.Paused:
		return leave
	case policy == gitops.NoPolicy:
		return warn
	case policy == gitops.Guard && gitops.Settled(deployment) && isOver(deployment, now):
		return pause
	case gitops.IsMarked(deployment):
		return release
	default:
		return leave
	}
}

// isOver keeps a pause from hiding the end of an update from a tool that waits for it, as `helm install --wait` does.
// An update that is stuck counts as over, or the guard would keep its fix out.
func isOver(deployment *appsv1.Deployment, now time.Time) bool {
	const stuckAfter = 2 * time.Minute
	return !slices.ContainsFunc(deployment.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Reason != "NewReplicaSetAvailable" && now.Sub(c.LastUpdateTime.Time) < stuckAfter
	})
}

// decideOptedOut releases an untested template only when asked to. Taking the label off is not that.
func decideOptedOut(deployment *appsv1.Deployment) action {
	asked := deployment.Labels[gitops.Label] == gitops.Skip
	if gitops.IsMarked(deployment) && (asked || !gitops.HoldsTemplate(deployment)) {
		return release
	}
	return leave
}

// decideHeld is for a held template that no rollout has.
func decideHeld(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet, policy gitops.Policy) action {
	switch known := gitops.NeedsNoCanary(deployment, sets); {
	case gitops.IsRejected(deployment, sets):
		return reject
	case known && policy == gitops.Guard && gitops.Settled(deployment):
		return pause
	case known:
		return release
	case gitops.RunningSet(deployment, sets) == nil:
		return await
	default:
		return start
	}
}
