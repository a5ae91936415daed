package gitops

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/kube"
)

// Policy is the one of deploy/gitops that applies to a Deployment.
type Policy string

// The policies. Under Guard the watcher keeps the Deployment paused between releases.
const (
	NoPolicy Policy = "none"
	Hold     Policy = "serin-hold"
	Guard    Policy = "serin-guard"
)

// PolicyMissing says what a Deployment without a policy risks.
const PolicyMissing = "No admission policy holds new templates, so they go out with no canary: " +
	"apply deploy/gitops/hold.yaml, or guard.yaml before Kubernetes 1.36"

// Both policies answer a dry run by this field manager. That needs no right to read them, and follows their bindings.
const probeManager, probing = "serin-probe", "probing"

var dryRun = []string{metav1.DryRunAll}

// PolicyOf asks the API server which policy applies to an opted-in Deployment.
func PolicyOf(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) (Policy, error) {
	var patch holdPatch
	patch.Metadata.Annotations = map[string]string{StatusKey: probing}
	return answerOf(patch.send(ctx, client, deployment, metav1.PatchOptions{FieldManager: probeManager, DryRun: dryRun}))
}

// PolicyIn asks which policy would apply to an opted-in Deployment in that namespace. Other admission rules may refuse the question.
func PolicyIn(ctx context.Context, client *kube.Client, namespace string) (Policy, error) {
	labels := map[string]string{Label: Auto}
	probe := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "serin-probe-", Labels: labels, Annotations: map[string]string{StatusKey: probing}},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "none"}}},
		}},
	}
	options := metav1.CreateOptions{FieldManager: probeManager, DryRun: dryRun}
	return answerOf(client.AppsV1().Deployments(namespace).Create(ctx, probe, options))
}

func answerOf(stored *appsv1.Deployment, err error) (Policy, error) {
	switch {
	case err != nil && strings.Contains(err.Error(), "'"+string(Guard)+"'"): // a denial names its policy only in its text
		return Guard, nil
	case err != nil:
		return NoPolicy, kube.FailedTo("see which admission policy applies", err)
	case stored.Annotations[StatusKey] != probing:
		return Hold, nil
	default:
		return NoPolicy, nil
	}
}
