package gitops

import (
	"context"
	"encoding/json"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

// manager keeps a hold's fields apart from a promotion's, which are handed to the team. Their next apply would then lift the pause.
const manager = "serin-hold"

const maxMessageLength = 1000

// Mark is what Serin says of one held template.
type Mark struct {
	// Template is its digest.
	Template string `json:"template"`
	State    State  `json:"state"`
	Message  string `json:"message,omitempty"`
	// Warnings are posted as Events.
	Warnings []string `json:"warnings,omitempty"`
}

type holdPatch struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Paused bool `json:"paused,omitempty"`
	} `json:"spec"`
}

func (p holdPatch) send(
	ctx context.Context, client *kube.Client, to *appsv1.Deployment, options metav1.PatchOptions,
) (*appsv1.Deployment, error) {
	data, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	return client.AppsV1().Deployments(to.Namespace).Patch(ctx, to.Name, types.MergePatchType, data, options)
}

// Write gives the Deployment's present template a state, and pauses it if the state is a hold. It fails as a Conflict if the
// Deployment has changed since it was read. It reports whether that said anything new.
func Write(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment, state State, message string) (isNews bool, _ error) {
	var patch holdPatch
	patch.Metadata.ResourceVersion, patch.Spec.Paused = deployment.ResourceVersion, state != Unprotected
	patch.Metadata.Annotations = map[string]string{StatusKey: string(state), MessageKey: words.Line(message, maxMessageLength)}
	if patch.Spec.Paused {
		patch.Metadata.Annotations[TemplateKey] = template.Digest(deployment.Spec.Template)
	}
	after := maps.Clone(deployment.Annotations)
	if after != nil {
		maps.Copy(after, patch.Metadata.Annotations)
	}
	if after != nil && maps.Equal(after, deployment.Annotations) && (deployment.Spec.Paused || !patch.Spec.Paused) {
		return false, nil
	}
	_, err := patch.send(ctx, client, deployment, metav1.PatchOptions{FieldManager: manager})
	return err == nil, err
}

// Tell writes the mark if the Deployment still holds that template, and reports whether it does.
func Tell(ctx context.Context, client *kube.Client, namespace, name string, mark Mark) (holds bool, _ error) {
	var deployment *appsv1.Deployment
	var isNews bool
	err := kube.OnFreshRead(func() (err error) {
		deployment, err = kube.GetIfThere(ctx, client.AppsV1().Deployments(namespace), name)
		holds = err == nil && deployment != nil && HoldsTemplate(deployment) && template.Digest(deployment.Spec.Template) == mark.Template
		if holds {
			isNews, err = Write(ctx, client, deployment, mark.State, mark.Message)
		}
		return err
	})
	if isNews && mark.State == Refused {
		Warn(ctx, client, deployment, "CanaryRefused", mark.Message)
	}
	for _, warning := range mark.Warnings {
		if isNews {
			Warn(ctx, client, deployment, "CanaryWarning", warning)
		}
	}
	return holds, kube.FailedTo("write the status of "+name, err)
}

// Warn posts an Event on the Deployment. The right to do so is optional, and nothing depends on it.
func Warn(ctx context.Context, client *kube.Client, on *appsv1.Deployment, reason, text string) {
	_, _ = client.CoreV1().Events(on.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "serin-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: on.Namespace, Name: on.Name, UID: on.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: words.Line(text, maxMessageLength),
		Source: corev1.EventSource{Component: ownership.Manager}, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}, metav1.CreateOptions{})
}

// Unmarking is the patch that takes a hold's annotations off an object.
func Unmarking(object metav1.Object) (operations []kube.Operation) {
	for _, key := range markKeys {
		if _, has := object.GetAnnotations()[key]; has {
			operations = append(operations, kube.Remove("metadata", "annotations", key))
		}
	}
	return operations
}

// Resuming is the patch that ends a hold. It is empty if there is none.
func Resuming(deployment *appsv1.Deployment) []kube.Operation {
	if !IsHeld(deployment) {
		return nil
	}
	return append(Unmarking(deployment), kube.Remove("spec", "paused"))
}

// Release removes the annotations, and the pause if it is Serin's. It fails as a Conflict if the Deployment has changed since it was read.
func Release(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) error {
	operations := Unmarking(deployment)
	if IsHeld(deployment) {
		operations = Resuming(deployment)
	}
	deployments := client.AppsV1().Deployments(deployment.Namespace)
	if _, err := kube.Patch(ctx, deployments, deployment.Name, append(operations, kube.Unchanged(deployment))...); err != nil {
		return err
	}
	return UnmarkReplicaSets(ctx, client, deployment)
}

// ReplicaSets lists those that the Deployment's selector matches.
func ReplicaSets(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) ([]appsv1.ReplicaSet, error) {
	matching := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)}
	sets, err := client.AppsV1().ReplicaSets(deployment.Namespace).List(ctx, matching)
	return sets.Items, kube.FailedTo("list ReplicaSets", err)
}

// UnmarkReplicaSets removes the copies that the controller has made, which `kubectl rollout undo` would bring back.
func UnmarkReplicaSets(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) error {
	sets, err := ReplicaSets(ctx, client, deployment)
	for _, set := range sets {
		operations := Unmarking(&set)
		if set.Annotations[template.FailedBakeKey] != "" && template.IsCurrent(deployment, &set) { // it is going out again
			operations = append(operations, kube.Remove("metadata", "annotations", template.FailedBakeKey))
		}
		if err == nil && metav1.IsControlledBy(&set, deployment) && len(operations) > 0 {
			_, err = kube.Patch(ctx, client.AppsV1().ReplicaSets(set.Namespace), set.Name, operations...)
		}
		if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) { // someone else has been faster
			err = nil
		}
	}
	return kube.FailedTo("remove the status from the ReplicaSets of "+deployment.Name, err)
}
