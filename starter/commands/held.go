package commands

import (
	"cmp"
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

const (
	// watcherPatience covers the wind-down of a rollout that the new template has replaced.
	watcherPatience = 5 * time.Minute
	// retryPatience covers the time that a watcher takes to notice a change of the settings.
	retryPatience  = 20 * time.Second
	heldInterval   = 500 * time.Millisecond
	longestMessage = 1000
)

// withSettings lays the request over the cluster's settings, for the checks that the command makes. The plan reports what goes wrong here.
func (c *clients) withSettings(ctx context.Context, request protocol.Request) protocol.Request {
	client, namespace, err := c.cluster()
	if err != nil || request.Undo {
		return request
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	stable, err := client.AppsV1().Deployments(cmp.Or(request.Namespace, namespace)).Get(ctx, request.Deployment, metav1.GetOptions{})
	if err != nil {
		return request
	}
	if sources, err := settings.Read(ctx, client, stable); err == nil {
		request.Rollout, _ = sources.Below(request.Rollout)
	}
	return request
}

// optedIn is nil if the Deployment has not opted in, or cannot be read: a rollout can be followed without the cluster.
func optedIn(ctx context.Context, s *session.Session, name string) *appsv1.Deployment {
	reader := s.Reader()
	if reader == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	live, err := reader.AppsV1().Deployments(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || !gitops.OptedIn(live) {
		return nil
	}
	return live
}

// warnOfHold is for `serin status`, whose latest rollout may be of an earlier template than the one that is held.
func warnOfHold(ctx context.Context, out *printer, s *session.Session, name string) {
	if stable := optedIn(ctx, s, name); stable != nil && gitops.StateOf(stable) == gitops.Waiting {
		out.say("Warning: %s holds a newer template, which no rollout has taken yet", name)
	}
}

// awaitHeld lets `serin watch` follow an apply. It returns once the held template has its rollout, or the time is up.
func awaitHeld(ctx context.Context, out *printer, s *session.Session, stable *appsv1.Deployment, timeout time.Duration) *appsv1.Deployment {
	first, patience := stable, cmp.Or(timeout, watcherPatience)
	switch gitops.StateOf(stable) {
	case gitops.Waiting:
		out.say("A new template of %s is held: waiting for its rollout to start", stable.Name)
	case gitops.Refused: // the settings may just have been put right
		patience = min(patience, retryPatience)
	default:
		return stable
	}
	_ = wait.PollUntilContextTimeout(ctx, heldInterval, patience, false, func(ctx context.Context) (bool, error) { // the state tells
		stable = cmp.Or(optedIn(ctx, s, stable.Name), stable)
		state := gitops.StateOf(stable)
		return state != gitops.Waiting && (state != gitops.Refused || stable.Generation != first.Generation), nil
	})
	return stable
}

// answerFromHold says what the Deployment does, where its latest rollout may be of another template.
func answerFromHold(ctx context.Context, out *printer, s *session.Session, name string, timeout time.Duration) (answered bool, _ error) {
	stable := optedIn(ctx, s, name)
	if stable == nil {
		return false, nil
	}
	stable = awaitHeld(ctx, out, s, stable, timeout)
	state := gitops.StateOf(stable)
	if state == gitops.Waiting {
		return true, verdict.New(spec.Running, "", "no rollout has taken the held template of %s: see that a watcher runs and that the "+
			"Deployment has pods, or run `serin rollout %[1]s -n %[2]s`", name, s.Namespace)
	}
	if stable.Annotations[gitops.StatusKey] == string(gitops.Unprotected) {
		return true, verdict.New(spec.Refused, spec.CauseUnsafe, "%s", gitops.PolicyMissing)
	}
	if state == gitops.Refused {
		return true, verdict.New(spec.Refused, spec.CauseUnsafe, "%s", words.Line(stable.Annotations[gitops.MessageKey], longestMessage))
	}
	if stable.Spec.Paused && !gitops.IsHeld(stable) {
		return true, verdict.New(spec.Refused, spec.CauseUnsafe, "someone has paused %s, so no template goes out until they resume it", name)
	}
	if gitops.HoldsTemplate(stable) {
		return false, nil
	}
	if running, err := remote.Find(ctx, s.Reader(), s.Namespace, name); running != nil || err != nil {
		return false, nil
	}
	ended, _ := remote.Ended(ctx, s.Reader(), remote.Filter{Namespace: s.Namespace, Deployment: name}) // the right to list Events is optional
	if len(ended) > 0 && ended[0].Outcome == spec.Promoted {
		return false, nil
	}
	return true, out.finish(spec.Status{
		Namespace: s.Namespace, Deployment: name, Phase: spec.PhaseEnded, Outcome: spec.Unchanged, Cause: spec.CauseNoChange,
		Reason: name + " holds no template, so there is no canary to follow", Warnings: []string{}, Steps: []spec.StepStatus{},
	}, false)
}
