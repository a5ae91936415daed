// Package gitops is for Deployments that have opted in to rollouts which Git starts. A new template of such a Deployment is held
// by a pause, and this package reads and writes that hold. The policies in deploy/gitops repeat its names.
package gitops

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/template"
)

// The label that opts a Deployment in, and its values. With Skip, whatever is held goes out with no canary.
const (
	Label = "serin.dev/canary"
	Auto  = "auto"
	Skip  = "skip"
)

// The annotations of a hold. TemplateKey has the digest of the template that the other two are about.
const (
	StatusKey   = "serin.dev/status"
	MessageKey  = "serin.dev/message"
	TemplateKey = "serin.dev/template"
)

var markKeys = []string{StatusKey, MessageKey, TemplateKey}

// State is the one word in StatusKey.
type State string

// The states. In all but the last two, the pause is Serin's.
const (
	// Waiting is a template that no rollout has taken yet.
	Waiting State = "waiting"
	Running State = "running"
	// Refused is tried again, since its cause may pass. Failed and Verified wait for a person.
	Refused  State = "refused"
	Failed   State = "failed"
	Verified State = "verified"
	// Idle is the pause between releases, where the cluster cannot pause a Deployment as its template changes.
	Idle State = "idle"
	// PausedByPerson is a template that waits behind someone's own pause.
	PausedByPerson State = "paused"
	// Unprotected says that no policy holds the Deployment's templates.
	Unprotected State = "unprotected"
)

// OptedIn reports whether new templates are to be held.
func OptedIn(deployment *appsv1.Deployment) bool { return deployment.Labels[Label] == Auto }

// IsHeld reports whether the Deployment is paused, and that pause is Serin's.
func IsHeld(deployment *appsv1.Deployment) bool {
	word := State(deployment.Annotations[StatusKey])
	return deployment.Spec.Paused && word != "" && word != PausedByPerson && word != Unprotected
}

// StateOf is empty unless the Deployment is held. What was written about an earlier template does not count.
func StateOf(deployment *appsv1.Deployment) State {
	switch {
	case !IsHeld(deployment):
		return ""
	case deployment.Annotations[TemplateKey] != template.Digest(deployment.Spec.Template):
		return Waiting
	default:
		return State(deployment.Annotations[StatusKey])
	}
}

// HoldsTemplate reports whether a pause of Serin's keeps the Deployment's template from its pods.
func HoldsTemplate(deployment *appsv1.Deployment) bool {
	return IsHeld(deployment) && StateOf(deployment) != Idle
}

// WantsRollout reports whether a watcher may start a rollout in this state. One that is Running may have lost its worker.
func (s State) WantsRollout() bool { return s == Waiting || s == Running || s == Refused }

// IsMarked reports whether the object has any annotation of a hold.
func IsMarked(object metav1.Object) bool { return len(Unmarking(object)) > 0 }

// Settled reports whether every pod has the Deployment's template, so that a pause freezes no update.
func Settled(deployment *appsv1.Deployment) bool {
	status := deployment.Status
	return status.ObservedGeneration >= deployment.Generation && status.UpdatedReplicas == status.Replicas &&
		status.UpdatedReplicas >= health.Desired(deployment)
}

// withPods lists the Deployment's ReplicaSets that want any, by rising revision.
func withPods(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) (active []*appsv1.ReplicaSet) {
	for i := range sets {
		if set := &sets[i]; metav1.IsControlledBy(set, deployment) && *set.Spec.Replicas > 0 {
			active = append(active, set)
		}
	}
	slices.SortFunc(active, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(RevisionOf(a), RevisionOf(b)) })
	return active
}

// RevisionOf is the last that the ReplicaSet had.
func RevisionOf(set *appsv1.ReplicaSet) int64 { return slices.Max(append(template.NumbersOf(set), 0)) }

// RunningSet is stable for a held Deployment, and nil if that has no pods. If a pause has frozen an update, it is the
// latest ReplicaSet with pods that does not have the held template.
func RunningSet(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) *appsv1.ReplicaSet {
	active := withPods(deployment, sets)
	for _, set := range slices.Backward(active) {
		if len(active) == 1 || !template.IsCurrent(deployment, set) {
			return set
		}
	}
	return nil
}

// NeedsNoCanary reports whether the held template is what the pods ran before it came, but for the stamp of a restart.
func NeedsNoCanary(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) bool {
	active := withPods(deployment, sets)
	if len(active) == 0 { // with no pod, only the template that the controller has last rolled out is known to be no news
		all := template.Revisions(deployment, sets)
		return len(all) == 1 && template.IsCurrent(deployment, all[0].Set)
	}
	oldest := slices.MinFunc(active, func(a, b *appsv1.ReplicaSet) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return template.SameButForRestart(template.Of(oldest), deployment.Spec.Template)
}

// AsItRuns is the Deployment as it would be had the held template never come.
func AsItRuns(deployment *appsv1.Deployment, running *appsv1.ReplicaSet) *appsv1.Deployment {
	view := deployment.DeepCopy()
	view.Spec.Paused, view.Status.UpdatedReplicas = false, view.Status.Replicas
	for _, key := range markKeys {
		delete(view.Annotations, key)
	}
	if running != nil {
		view.Spec.Template = template.Of(running)
		template.SetRevision(view, RevisionOf(running))
	}
	return view
}
