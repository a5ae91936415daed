package workflows

import (
	"fmt"
	"slices"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// advice is what to do next, given how the rollout has ended.
func advice(ending *verdict.Verdict, request protocol.Request, unsaved bool) string {
	switch ending.Cause {
	case spec.CauseSuperseded:
		return "Follow the newer template: serin watch " + commandTarget(request)
	case spec.CauseNoData:
		return "Give the last step more traffic or time (--steps, --hold, --evidence-timeout). For a quiet service, " +
			"--checks health waits for no proof"
	case spec.CauseInDoubt:
		return "Look at the evidence. If the release is not the cause, run the rollout again with more --steps or canary pods, " +
			"or make that check advisory"
	case spec.CauseExpired:
		return "The release was not judged: run the rollout again on a machine that stays up, or on shared workers"
	case spec.CauseCredentialsExpiring:
		return "Log in for longer, and run the rollout again. While it runs, any command such as `serin status` passes on a new login"
	case spec.CauseHook:
		return "No pod has got the release. Put right what holds the hook up, and run the rollout again: " +
			"a hook that has succeeded is not repeated"
	case spec.CauseNotDelivered:
		return "The release was not judged: run the rollout again, and let the command run until the canary is created"
	case spec.CauseImageChanged:
		return "Release the image by digest, as IMAGE@sha256:…"
	case spec.CauseOutOfDisk:
		return "Raise the pod's ephemeral-storage limit or the volume's sizeLimit, or fix what writes more, and run the rollout again"
	case spec.CauseSourceError:
		if ending.Outcome == spec.Inconclusive {
			return "The release was not judged: run the rollout again once that source works"
		}
	case spec.CauseOutOfMemory:
		return "Raise the container's memory limit or fix what uses more, and run the rollout again"
	case spec.CauseImagePull:
		return "Check the image's name, that it was pushed, and the pull secrets"
	case spec.CauseNotReady:
		return "Check the readiness probe. If the pods are only slow to start, raise --ready-timeout"
	case spec.CauseNoRoom:
		return "Make room, use lower --steps, or raise --ready-timeout if a node was on its way"
	case spec.CausePullThrottled, spec.CauseDisrupted, spec.CauseClusterError:
		return "The release was not judged: run the rollout again once the cluster is well"
	case spec.CauseStableChanged, spec.CauseCanaryChanged, spec.CauseHPAConflict, spec.CauseLockLost, spec.CauseTerminated:
		return "If the release is still wanted, run the rollout again"
	case spec.CauseRouteChanged:
		return "If the release is still wanted, keep others from changing the route meanwhile (see Serin's docs/routes.md), " +
			"and run the rollout again"
	case spec.CauseRouteRejected:
		return "The release was not judged: see the route's status and the gateway's log, and run the rollout again"
	case spec.CauseUnreachable:
		return "Check the kubeconfig's context and the network: `kubectl cluster-info` should answer"
	default:
	}
	if ending.Outcome == spec.Failed && request.Undo {
		return "Put right what keeps that revision from running and undo again, or name another with --to-revision"
	}
	if ending.Outcome == spec.Failed && request.Waiting {
		return "Apply a fix, or the template that runs. To try this one again: serin rollout " + commandTarget(request)
	}
	if ending.Outcome == spec.Promoted && request.Waiting {
		return "To go back, revert the change where it was made"
	}
	if ending.Outcome == spec.Failed {
		return "Fix the release, and run the rollout again"
	}
	if ending.Outcome != spec.Promoted || request.Undo || ending.Cause == spec.CauseCreated {
		return ""
	}
	next, back := "Make the same change in your manifests, or their next apply reverts it", "serin undo "+commandTarget(request)
	if overridden := request.Image != "" || len(request.Images) > 0 || len(request.Env) > 0; request.Origin.Manifest && !overridden {
		next = adviceToApply(request.Origin.NotApplied)
	}
	if unsaved {
		back = "release the earlier manifests, as `serin undo` restores no ConfigMap"
	}
	return next + ". To go back: " + back
}

// adviceToApply promises that no pod restarts only if it knows so.
func adviceToApply(others []spec.Unapplied) string {
	const apply = "Apply the same manifests with your own tool"
	var updated []string
	var release string
	known := true
	for _, other := range others {
		if other.ReplacesPods {
			updated = append(updated, other.Kind+" "+other.Name)
		}
		if other.ReplacesPods && other.Kind == "Deployment" && release == "" {
			release = fmt.Sprintf(": to test that first, give them to `serin rollout %s -f`", other.Name)
		}
		isWorkload := slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, other.Kind)
		// A Secret's checksum was held back, and the apply brings it.
		known = known && other.Kind != "Secret" && (!isWorkload || other.State == "new" || other.State == "differs")
	}
	switch {
	case len(updated) > 0:
		return "Applying the same manifests with your own tool updates " + words.List(updated) + " with no canary" + release
	case known:
		return apply + ", which restarts no pod"
	default:
		return apply
	}
}
