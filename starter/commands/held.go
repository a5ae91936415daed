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
	heldInterval    = 500 * time.Millisecond
	longestMessage  = 1000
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

// awaitHeld lets `serin watch` follow an apply: it returns once the template that is held has its rollout.
// It returns the Deployment if that has opted in, and else nil.
func awaitHeld(ctx context.Context, out *printer, s *session.Session, name string, timeout time.Duration) (*appsv1.Deployment, error) {
	reader := s.Reader()
	if reader == nil {
		return nil, nil
	}
	var stable *appsv1.Deployment
	patience, announced := cmp.Or(timeout, watcherPatience), false
	err := wait.PollUntilContextTimeout(ctx, heldInterval, patience, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, completionTimeout)
		defer cancel()
		live, err := reader.AppsV1().Deployments(s.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil || !gitops.OptedIn(live) { // a rollout can be followed without the cluster
			return !announced || err == nil, nil
		}
		stable = live
		waits := gitops.StateOf(live) == gitops.Waiting
		if waits && !announced {
			announced = true
			out.say("A new template of %s is held: waiting for its rollout to start", name)
		}
		return !waits, nil
	})
	if wait.Interrupted(err) {
		return nil, verdict.New("", spec.CauseUnreachable, "no rollout took the held template of %s within %s: see that `serin worker --watch` "+
			"runs and that the Deployment has pods, or run `serin rollout %[1]s -n %[3]s`", name, spec.Duration(patience), s.Namespace)
	}
	return stable, err
}

// answerFromHold says what the Deployment does, where its latest rollout may be of another template.
func answerFromHold(ctx context.Context, out *printer, s *session.Session, name string, timeout time.Duration) (answered bool, _ error) {
	stable, err := awaitHeld(ctx, out, s, name, timeout)
	if err != nil || stable == nil {
		return false, err
	}
	state := gitops.StateOf(stable)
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
