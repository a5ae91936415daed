package activities

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// ConfirmImages fails if a tag has moved, so that promoted pods run other content than the tested image IDs.
func (a *Activities) ConfirmImages(ctx context.Context, subject Subject, tested []string) error {
	client, err := a.Connections.Client(subject.Connection)
	if err != nil {
		return err
	}
	canary, err := listPods(ctx, client, subject.Namespace, subject.PodSelector())
	if err != nil {
		return err
	}
	promoted, err := listPods(ctx, client, subject.Namespace, withoutCanaries(subject.Stable.Selector))
	if err != nil {
		return err
	}
	// Stable's selector may match another workload's pods too.
	promoted = slices.DeleteFunc(promoted, func(pod *corev1.Pod) bool { return !isOfDeployment(pod, subject.Deployment) })
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil && !apierrors.IsForbidden(err) {
		return failedTo("list nodes", err)
	}
	architectures := map[string]string{}
	for _, node := range nodes.Items {
		architectures[node.Name] = node.Labels[corev1.LabelArchStable]
	}
	if moved := health.MovedImages(tested, canary, promoted, architectures); len(moved) > 0 {
		return verdict.New(spec.Inconclusive, spec.CauseImageChanged, "a tag moved during the rollout: the promoted pods run %s, which the canary did not",
			words.List(moved))
	}
	return nil
}

func isOfDeployment(pod *corev1.Pod, deployment string) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Name == deployment+"-"+pod.Labels["pod-template-hash"]
}
