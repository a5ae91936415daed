package observe

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// ConfirmImages fails if a tag has moved, so that promoted pods run other content than the tested image IDs.
func ConfirmImages(ctx context.Context, client *kube.Client, rollout RolloutRef, tested []string) error {
	ofCanary, err := kube.ListPods(ctx, client, rollout.Namespace, rollout.PodSelector())
	if err != nil {
		return err
	}
	promoted, err := kube.ListPods(ctx, client, rollout.Namespace, canary.WithoutCanaries(rollout.Stable.Selector))
	if err != nil {
		return err
	}
	// Stable's selector may match another workload's pods too.
	promoted = slices.DeleteFunc(promoted, func(pod *corev1.Pod) bool { return !health.IsOfDeployment(pod, rollout.Deployment) })
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil && !apierrors.IsForbidden(err) {
		return kube.FailedTo("list nodes", err)
	}
	architectures := map[string]string{}
	for _, node := range nodes.Items {
		architectures[node.Name] = node.Labels[corev1.LabelArchStable]
	}
	if moved := health.MovedImages(tested, ofCanary, promoted, architectures); len(moved) > 0 {
		return verdict.New(spec.Inconclusive, spec.CauseImageChanged,
			"a tag moved during the rollout: the promoted pods run %s, which the canary did not",
			words.List(moved))
	}
	return nil
}
